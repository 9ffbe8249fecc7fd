"""Drives the real command line, and holds small operators for tests to vary. Never imports triton."""

import atexit
import functools
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from testgen import report
from testgen.cli.entry import results_of
from testgen.runner import Runner

PAIRS = Path(__file__).parent / "pairs"
EXIT_CODES = {"failed": 1, "stale": 1, "refused": 2, "not_run": 3, "error": 4}
COMMAND = [sys.executable, "-P", "-m", "testgen"]

IMPORTS = """\
import torch
import triton
import triton.language as tl
"""

KERNEL = """

@triton.jit
def blend_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    y = tl.load(y_ptr + i, mask=i < n)
    tl.store(out_ptr + i, x + 2 * y, mask=i < n)
"""

WRAPPER = """

def frob(x, y):
    assert x.shape == y.shape and x.dtype == y.dtype == torch.float32
    x, y = x.contiguous(), y.contiguous()
    out = torch.empty_like(x)
    n = x.numel()
    blend_kernel[(triton.cdiv(n, 64),)](x, y, out, n, BLOCK=64)
    return out
"""

REFERENCE = """

def frob_reference(x, y):
    return x + 2 * y
"""

# `frob` means nothing, so that no reference can be found for it by name.
BARE = IMPORTS + KERNEL + WRAPPER
CORRECT = BARE + REFERENCE
WRONG = BARE.replace("x + 2 * y", "x + 2 * x") + REFERENCE


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    document: dict
    stderr: str

    @property
    def status(self):
        return self.document["status"]

    @property
    def results(self):
        return self.document["results"]

    @property
    def result(self):
        (only,) = self.results
        return only

    @property
    def findings(self):
        return [finding for result in self.results for finding in result["findings"]]

    @property
    def codes(self):
        return {finding["code"] for finding in self.findings}

    @property
    def notices_of_cases(self):
        """Without the limits that only far larger inputs meet, which most small kernels have."""
        large = "offset-overflow", "grid-limit", "block-too-large"
        return [notice["code"] for notice in self.result["notices"] if notice["code"] not in large]

    @property
    def failed_cases(self):
        return [case["id"] for case in self.result["cases"] if case["status"] == "failed"]

    @property
    def verdict(self):
        """The status and then the findings' codes, to compare with a string such as "failed mismatch"."""
        return " ".join([self.status, *sorted(self.codes)])

    def __repr__(self):
        return "\n".join([self.status, *(f"{f['code']} at {f['location']}: {f['message']}" for f in self.findings)])


def launch(*arguments, cwd=None, env=None, file_size_limit=None):
    """The finished process, for tests of what a person sees."""
    limit = file_size_limit and (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit)))
    options = {"cwd": cwd, "env": os.environ | (env or {}), "preexec_fn": limit, "timeout": 600}
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def cli(*arguments, **options):
    """Runs `testgen ... --json`, and holds it to what every command promises."""
    process = launch(*arguments, "--json", **options)
    assert "Traceback" not in process.stderr, process.stderr
    outcome = Outcome(process.returncode, json.loads(process.stdout), process.stderr)
    assert outcome.exit_code == EXIT_CODES.get(outcome.status, 0), outcome
    return outcome


@functools.cache
def _runner():
    atexit.register((runner := Runner()).__exit__)
    return runner


def warm(*arguments):
    """Like `cli`, but the command runs in this process, so that all tests' workers are forked from one keeper."""
    results = results_of([*map(str, arguments), "--json"], _runner())
    report.as_text(results[0])
    return Outcome(report.overall_status(results).exit_code, json.loads(report.as_json(results)), "")


def gen(operator, *flags, mode="standalone"):
    return warm("gen", operator, "--mode", mode, *flags)


def run(test, operator, *flags):
    return warm("run", test, "--operator", operator, *flags)


def repair(test, operator, *flags):
    return warm("repair", test, "--operator", operator, *flags)


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(textwrap.dedent, parts)), encoding="utf-8")
    return path


def with_block(source, size):
    return re.sub(r"\b64\b", str(size), source)


def edited(source, old, new):
    """A replacement that can't silently do nothing."""
    assert old in source, old
    return source.replace(old, new, 1)


def copy_of_pair(name, side, folder):
    """The `good` or `bad` operator of a pair, away from the folder whose name gives the bug away."""
    (operator,) = (PAIRS / name / side).glob("*.py")
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(operator, folder))


def handwritten(mode, body, *, api="frob", kind="triton-wrapper", compute="compute"):
    """A test file with nothing but the five header lines that other pipelines write."""
    keys = {"test-mode": mode, "compute-kind": compute, "api-name": api, "api-kind": kind, "kernels": "none"}
    header = "".join(f"# {key}: {value}\n" for key, value in keys.items())
    return f"{header}\nimport torch\n{textwrap.dedent(body)}"


def differential_test(cases, *, api="frob", **header):
    """`cases` is the source of a dict from each id to its arguments, in which `r(*shape)` is a random tensor."""
    body = f"""
    def r(*shape):
        return torch.randn(shape).cuda()

    def build_operator_api(module):
        return module.{api}

    def build_differential_test_cases(api):
        for name, inputs in ({cases}).items():
            yield {{"id": name, "inputs": inputs, "fn": lambda inputs=inputs: api(*inputs)}}
    """
    return handwritten("differential", body, api=api.removesuffix("()"), **header)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
