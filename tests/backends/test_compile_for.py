"""Watched launches go through the real compiler for a GPU that isn't there."""

import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from backends.support import line, watched

from testgen.model.findings import Code, FindingError
from testgen.runtime.backend import Variation
from testgen.runtime.gpus import parse_target


@triton.jit
def scale(x, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) * n.to(tl.float32), mask=i < n)


@triton.jit
def square(x, K: tl.constexpr):
    rows, inner = tl.arange(0, 16), tl.arange(0, K)
    a = tl.load(x + rows[:, None] * K + inner[None, :])
    tl.store(x + rows[:, None] * 16 + rows[None, :], tl.dot(a, tl.trans(a)))


@pytest.mark.own_process
def test_each_distinct_launch_is_compiled_once(emulator, tmp_path):
    x = torch.ones(64)
    scale[(1,)](x, 3, 64)  # not watched
    for n, block in ((3, 8), (5, 8), (16, 16), (3, 8)):
        watched(emulator, lambda: scale[(1,)](x, n, block))  # noqa: B023
    for target, suffix, text in (("sm_90", "ptx", ".target sm_90"), ("gfx942", "amdgcn", "gfx942")):
        result = emulator.compile_for(target, tmp_path / "kept")
        assert (result.launches, result.findings, result.gaps) == (2, (), ())
        files = sorted((tmp_path / "kept").glob(f"*.{suffix}"))
        assert [file.name for file in files] == [f"scale.{i}.{target}.{suffix}" for i in (1, 2)]
        assert text in files[0].read_text()
    with pytest.raises(FindingError) as caught:
        emulator.compile_for("sm_90", files[0] / "folder")
    assert caught.value.finding.code == Code.CANNOT_WRITE


@pytest.mark.own_process
def test_errors_that_only_a_target_shows(emulator):
    x = torch.ones(256, dtype=torch.float16)
    for launch in (
        lambda: scale[(1,)](x, 1, 8),
        lambda: square[(1,)](x, 4),
        lambda: square[(1,)](x, 16, num_warps=3),
    ):
        assert watched(emulator, launch).findings == []
    findings = emulator.compile_for("sm_80", None).findings
    assert {finding.code for finding in findings} == {Code.COMPILE_ERROR}
    assert {finding.location for finding in findings} == {
        line(scale, "n.to("),
        line(square, "tl.dot"),
        line(square, "def"),
    }


@triton.jit
def long_dot(x, n, K: tl.constexpr):
    rows, inner, total = tl.arange(0, 32), tl.arange(0, K), tl.zeros((32, 32), tl.float32)
    for i in range(n):
        a = tl.load(x + i * 16 + rows[:, None] * K + inner[None, :])
        total += tl.dot(a, tl.load(x + i * 32 + inner[:, None] * 32 + rows[None, :]))
    tl.store(x + rows[:, None] * 32 + rows[None, :], total)


@pytest.mark.own_process
def test_shared_memory(emulator):
    x = torch.zeros(2**14, dtype=torch.float16)
    tuned = triton.autotune([triton.Config({"K": k}, num_stages=6) for k in (32, 256)], key=[])(long_dot)
    for config in range(2):
        watched(emulator, lambda: tuned[(1,)](x, 2), Variation(config=config))
    result = emulator.compile_for("sm_86", None)
    assert (result.launches, result.findings, len(result.gaps)) == (2, (), 1)
    assert "K=256" in result.gaps[0]
    watched(emulator, lambda: long_dot[(1,)](x, 2, 256, num_stages=6))
    (finding,) = emulator.compile_for("sm_86", None).findings
    assert (finding.code, finding.location) == (Code.SHARED_MEMORY, line(long_dot, "def"))
    assert finding.diagnosis == "tile-too-large"
    assert emulator.compile_for("sm_90", None).findings == ()


def test_targets():
    assert {parse_target(name).name for name in ("sm_90", "sm90", "SM_90a")} == {"sm_90"}
    assert (parse_target("gfx90a").warp_size, parse_target("gfx1100").warp_size) == (64, 32)
    for name in ("", "sm_9", "h100", "gfx", "sm_90; ls"):
        with pytest.raises(FindingError) as caught:
            parse_target(name)
        assert caught.value.finding.code == Code.USAGE


def test_checking_a_target_imports_nothing_heavy():
    script = "import sys, testgen.runtime.gpus; sys.exit(bool({'torch', 'triton', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
