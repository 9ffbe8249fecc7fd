"""CPU seconds that each candidate of a batch costs the judge, in all of its processes.

Usage: python benchmarks/judge_speed.py PROBLEM CANDIDATE... [--repeat N] [--sandbox] [--ray]

The first candidate also pays for starting up and for the problem's own work, and is shown apart. `--ray` runs the
batch through examples/judge/with_ray.py instead, on a cluster on this machine, and needs the package `ray`.
"""

import argparse
import contextlib
import io
import os
import runpy
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from testgen.commands.judge import judge
from testgen.model.progress import Progress
from testgen.model.result import Result
from testgen.project.options import Options
from testgen.runner import Runner

EXAMPLE = Path(__file__).parent.parent / "examples/judge/with_ray.py"


def cpu_seconds(pid: int) -> float:
    """Of a process and of all its descendants, living or not."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = [int(each) for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


class Meter(Progress):
    def __init__(self) -> None:
        self.costs: list[float] = []
        self._spent = 0.0

    def file_done(self, count: int, total: int, result: Result) -> None:
        self.costs.append(cpu_seconds(os.getpid()) - self._spent)
        self._spent += self.costs[-1]
        print(f"{self.costs[-1]:5.1f} s  {result.grade}  {result.operator}", flush=True)


def through_ray(problem: Path, candidates: list[Path]) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    started, printed = time.monotonic(), io.StringIO()
    sys.argv = [str(EXAMPLE), str(problem), *map(str, candidates)]
    with contextlib.redirect_stdout(printed):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    grades = Counter(line.split()[1] for line in printed.getvalue().splitlines()[-len(candidates) :])
    print(f"{len(candidates)} candidates in {time.monotonic() - started:.0f} s: {dict(grades)}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("problem", type=Path)
    parser.add_argument("candidates", type=Path, nargs="+")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--sandbox", action="store_true")
    parser.add_argument("--ray", action="store_true")
    arguments = parser.parse_args()
    candidates = arguments.candidates * arguments.repeat
    if arguments.ray:
        through_ray(arguments.problem, candidates)
        return
    meter = Meter()
    with Runner() as runner:
        judge(arguments.problem, candidates, Options(jobs=1, sandbox=arguments.sandbox), runner, meter)
    first, *later = meter.costs
    median = statistics.median(later)
    print(f"the first took {first:.1f} s; the others a median of {median:.1f}, and {max(later):.1f} at most")


if __name__ == "__main__":
    main()
