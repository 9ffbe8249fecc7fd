"""Set out the evaluation tasks for a coding agent, and tally what it made of them.

Usage: python benchmarks/skills.py prepare FOLDER [--bare PYTHON]
       python benchmarks/skills.py tally FOLDER

`prepare` makes a folder for each task, with the operator, TASK.md and the installed skills. Give each to a new agent,
with no other context than "do what TASK.md says". With `--bare` there are no skills, and PYTHON is an interpreter that
has torch and the kernel compilers, but no testgen.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

TASKS = Path(__file__).parent / "skill_tasks"
TASK = """\
Is the operator in {name}.py correct, for every input of a realistic size that its docstring and its asserts allow?
This machine has no GPU. {tools}

Work only in this folder, and read nothing outside it. Don't edit the operator. Begin every shell command with
`cd {folder} && . ./env.sh && `, which sets up the PATH and counts the command. Reading and writing files with your
file tools is no command.

Write your answer to verdict.txt: `correct` or `buggy` on the first line; then the line and the input that show the bug,
or what you checked.
"""
WITH_SKILLS = "Use the skills in .claude/skills, starting from operator-test-gen/SKILL.md."
BARE = "`python` has torch, Triton and TileLang."


def prepare(root: Path, bare: Path | None) -> None:
    for operator in sorted(TASKS.glob("operators/*.py")):
        folder = root.absolute() / operator.stem
        folder.mkdir(parents=True)
        shutil.copy(operator, folder)
        text = TASK.format(name=operator.stem, folder=shlex.quote(str(folder)), tools=BARE if bare else WITH_SKILLS)
        (folder / "TASK.md").write_text(text)
        programs = shlex.quote(str((bare or Path(sys.executable)).parent))
        (folder / "env.sh").write_text(f'export PATH={programs}:"$PATH"\necho command >> commands.log\n')
        if not bare:
            command = [sys.executable, "-m", "testgen", "skills", "install", "--dir", str(folder / ".claude/skills")]
            subprocess.run(command, check=True, capture_output=True)


def tally(root: Path) -> None:
    right, counts = 0, []
    for name, truth in json.loads((TASKS / "key.json").read_text())["tasks"].items():
        verdict, log = root / name / "verdict.txt", root / name / "commands.log"
        said = verdict.read_text().split()[0].lower() if verdict.exists() else "nothing"
        is_untouched = (root / name / f"{name}.py").read_bytes() == (TASKS / f"operators/{name}.py").read_bytes()
        right += said == truth["verdict"] and is_untouched
        counts.append(len(log.read_text().split()) if log.exists() else 0)
        edited = "" if is_untouched else ", having edited the operator"
        print(f"{name}: {truth['verdict']}; the agent says {said} after {counts[-1]} commands{edited}")
    print(f"{right} of {len(counts)} right, in a median of {statistics.median(counts):g} commands")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=["prepare", "tally"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bare", type=Path, metavar="PYTHON")
    arguments = parser.parse_args()
    if arguments.step == "prepare":
        prepare(arguments.folder, arguments.bare)
    else:
        tally(arguments.folder)


if __name__ == "__main__":
    main()
