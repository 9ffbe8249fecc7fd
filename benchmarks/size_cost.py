"""What the check of large sizes adds to `gen`.

Usage: python benchmarks/size_cost.py OPERATOR... [-- FLAGS FOR testgen gen]

Each operator is generated twice, without the check and with it, each time with an empty cache. Time is CPU time, of the
command and all its processes. Memory is the peak of the largest of them.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WITHOUT = """
import testgen.cli, testgen.pipeline.first_run as first_run
first_run.with_large_sizes = lambda job, request, outcome, text: outcome
testgen.cli.main()
"""


def cost(start: list[str], operator: str, flags: list[str]) -> tuple[float, float]:
    """Seconds, and MB."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            *start,
            "gen",
            operator,
            "--mode",
            "standalone",
            "-o",
            f"{folder}/test_it.py",
            *flags,
        ]
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode > 1:
        sys.exit(f"{operator} gets no verdict")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    words = [*sys.argv[1:], "--"]
    operators, flags = words[: words.index("--")], words[words.index("--") + 1 : -1]
    shares, memory = [], []
    for operator in operators:
        before, after = (cost(start, operator, flags) for start in (["-c", WITHOUT], ["-m", "testgen"]))
        shares.append(after[0] / before[0] - 1)
        memory.append(after[1] - before[1])
        print(f"{Path(operator).name:32} {before[0]:6.1f} s {shares[-1]:+5.0%} {memory[-1]:+5.0f} MB", flush=True)
    print(f"time: median {statistics.median(shares):+.0%}, most {max(shares):+.0%}; memory: most {max(memory):+.0f} MB")


if __name__ == "__main__":
    main()
