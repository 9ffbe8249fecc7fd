"""Spread the judge over a Ray cluster: python with_ray.py PROBLEM CANDIDATE...

Each task grades a share of the candidates, so that they share the problem's work and the warm workers. Sources travel
as text, since nodes needn't share a file system. Every node needs testgen, and bubblewrap for the sandbox.
"""

import secrets
import sys
import tempfile
from pathlib import Path

import ray

import testgen

REWARDS = {"correct": 1.0, "fragile": 0.5, "no-kernel": 0.0, "wrong": 0.0, "broken": 0.0}
SHARE = 16  # candidates for one task


@ray.remote(num_cpus=1)
def grades(problem: str, candidates: list[str], seed: int) -> list[str | None]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"file_{number}.py") for number in range(len(candidates) + 1)]
        for path, source in zip(paths, [problem, *candidates], strict=True):
            path.write_text(source, encoding="utf-8")
        results = testgen.judge(paths[0], paths[1:], seed=seed, sandbox=True)
    return [result.grade and str(result.grade) for result in results]


def main(problem_path: str, *candidate_paths: str) -> None:
    problem, *sources = (Path(path).read_text(encoding="utf-8") for path in (problem_path, *candidate_paths))
    seed = secrets.randbelow(2**32)  # one for all, so that their rewards can be compared
    tasks = [grades.remote(problem, sources[start : start + SHARE], seed) for start in range(0, len(sources), SHARE)]
    found = [grade for share in ray.get(tasks) for grade in share]
    for path, grade in zip(candidate_paths, found, strict=True):
        print(path, grade, REWARDS[grade] if grade else "no reward: the judge couldn't tell")


if __name__ == "__main__":
    main(*sys.argv[1:])
