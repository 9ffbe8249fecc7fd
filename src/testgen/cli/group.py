"""The commands and their flags. Each returns its results, for `entry` to print.

A command's function is imported only when it is called, so that a worker can load torch while libcst is loaded here.
"""

import sys
from pathlib import Path
from typing import Any

import click

from testgen.cli import flags
from testgen.cli.flags import PATH, PATH_TEXT
from testgen.cli.progress import PrintedProgress
from testgen.model.header import MODES
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.style import STYLES
from testgen.project.options import Options, check_flags
from testgen.runner import Runner


def _warm(runner: Runner, given: dict[str, Any]) -> Options:
    options = Options(**given)
    check_flags(options, click.get_current_context().command_path)  # or a refused --remote-python would be started
    runner.warm_up(options.place)
    return options


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kernel-testgen", prog_name="testgen")
@click.pass_context
def testgen(context: click.Context) -> None:
    """Write and run correctness tests for GPU and NPU operators."""
    if context.invoked_subcommand is None:
        raise click.UsageError(f"Give a command: {', '.join(testgen.commands)}.")


@testgen.command()
@flags.choosing
@click.option("--print-spec", is_flag=True, help="Print only what was inferred, as a spec to edit.")
@flags.json
def inspect(paths: tuple[Path, ...], print_spec: bool, **given: Any) -> list[Result] | int:
    """Show each file's entrypoint, kernels and inputs. Executes nothing."""
    from testgen.commands.inspect import inspect

    results = inspect(paths, Options(**given))
    specs = [result.spec or "" for result in results if result.status is not Status.SKIPPED]
    if print_spec and specs and all(specs) and not flags.asks_for_json():
        click.echo("---\n".join(specs), nl=False)
        return 0
    return results


@testgen.command()
@click.option("--mode", type=click.Choice(MODES), help="The test's format.")
@click.option("-o", "--output", type=PATH, help="Where to write it. [default: beside the operator, or in test-root]")
@flags.choosing
@click.option("--ref", type=PATH_TEXT, metavar="FILE[:NAME]", help="A plain PyTorch reference, or its importable name.")
@click.option("--device", metavar="NAME", help="The test's DEVICE. [default: cuda, or npu with torch_npu]")
@click.option("--style", type=click.Choice(STYLES), help="pytorch gives a device-generic TestCase. [default: contract]")
@click.option("--no-validate", is_flag=True, help="Write the test without running it.")
@click.option("--validate-all", is_flag=True, help="In a batch, also run the tests that have run clean before.")
@click.option("--strengthen", is_flag=True, help="Add the cases that kill mutants which the test lets through.")
@click.option("--force", is_flag=True, help="Replace a test that is edited, stronger, or not testgen's.")
@click.option("--update-baseline", is_flag=True, help="With no reference: take today's results as the baseline.")
@click.option("--check", is_flag=True, help="Only say which tests are missing or out of date.")
@click.option("--diff", is_flag=True, help="Like --check, and show what would change.")
@flags.shard
@flags.executing
@flags.json
@click.pass_obj
def gen(runner: Runner, /, paths: tuple[Path, ...], **given: Any) -> list[Result]:
    """Write a test for each operator, run it, and say whether the operator is right."""
    from testgen.commands.generate import generate

    return generate(paths, Options(**given), runner, PrintedProgress())


@testgen.command()
@click.argument("test", type=PATH)
@click.option("--operator", type=PATH, required=True, metavar="FILE", help="The operator to test.")
@click.option("--ref", type=PATH, metavar="FILE", help="Compare with this operator's results.")
@click.option("--ref-result", type=PATH, metavar="FILE.pt", help="Compare with this archive.")
@click.option("--case", metavar="ID", help="Run just this case.")
@flags.executing
@flags.json
@click.pass_obj
def run(
    runner: Runner,
    /,
    test: Path,
    operator: Path,
    ref: Path | None,
    ref_result: Path | None,
    case: str | None,
    **given: Any,
) -> list[Result]:
    """Run a generated or hand-written test on an operator."""
    options = _warm(runner, given)
    from testgen.commands.run import RunChoices, run

    return run(test, operator, options, runner, RunChoices(ref, ref_result, case))


@testgen.command()
@click.argument("test", type=PATH)
@click.option("--operator", type=PATH, required=True, metavar="FILE", help="The operator to test.")
@flags.executing
@flags.json
@click.pass_obj
def repair(runner: Runner, /, test: Path, operator: Path, **given: Any) -> list[Result]:
    """Run a test, and mend what is the test's fault. Nothing else is written."""
    options = _warm(runner, given)
    from testgen.commands.repair import repair

    return repair(test, operator, options, runner)


@testgen.command()
@click.argument("test", type=PATH)
@click.option("--operator", type=PATH, required=True, metavar="FILE", help="The operator to plant faults in.")
@click.option("--min-score", type=float, metavar="PERCENT", help="Fail if it kills less.")
@click.option("--spec", type=PATH, metavar="FILE", help="Valid inputs, for the search for witnesses.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Mutants at once. [default: the cores, up to 4]")
@flags.executing
@flags.json
@click.pass_obj
def score(runner: Runner, /, test: Path, operator: Path, **given: Any) -> list[Result]:
    """Plant faults in a copy of an operator, and count those that a test catches."""
    options = _warm(runner, given)
    from testgen.commands.score import score

    return score(test, operator, options, runner, PrintedProgress())


@testgen.command()
@click.argument("problem", type=PATH)
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1, required=True, type=PATH)
@click.option("--seed", type=int, metavar="N", help="Draw the inputs of an earlier run again. [default: a new one]")
@click.option("--sandbox", is_flag=True, help="Run the candidates in bubblewrap: no network, and no writing.")
@click.option("--api", metavar="NAME", help="The problem's entrypoint, if not the one found.")
@click.option("--spec", type=PATH, metavar="FILE", help="The problem's inputs, as a YAML spec.")
@click.option("--device", metavar="NAME", help="The device that they are written for. [default: cuda, or npu if used]")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Candidates at once.")
@flags.executing
@flags.json
@click.pass_obj
def judge(runner: Runner, /, problem: Path, candidates: tuple[Path, ...], **given: Any) -> list[Result]:
    """Grade each candidate against a problem: correct, fragile, no-kernel, wrong or broken. Writes nothing."""
    options = _warm(runner, given)
    from testgen.commands.judge import judge

    return judge(problem, candidates, options, runner, PrintedProgress())


@testgen.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why these findings may stay.")
@click.option("--code", "codes", multiple=True, metavar="CODE", help="Accept these. [default: hazards and limits]")
@click.option("--mode", type=click.Choice(MODES), help="Run only the tests of this format.")
@flags.choosing
@click.option("--ref", type=PATH_TEXT, metavar="FILE[:NAME]", help="A reference, if the test remembers none.")
@flags.executing
@flags.json
@click.pass_obj
def accept(
    runner: Runner, /, paths: tuple[Path, ...], reason: str, codes: tuple[str, ...], **given: Any
) -> list[Result]:
    """Write today's findings to testgen-accepted.toml, so that only new ones fail."""
    from testgen.commands.accept import accept

    return accept(paths, reason, codes, Options(**given), runner, PrintedProgress())


@testgen.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- pytest ARGS... | SCRIPT.py ARGS...", nargs=-1, type=click.UNPROCESSED)
@click.option("--device", metavar="NAME", help="The device that it is written for. [default: cuda, or npu if used]")
@click.option("--accept", "reason", metavar="REASON", help="Write today's findings to testgen-accepted.toml.")
@click.option("--code", "codes", multiple=True, metavar="CODE", help="Accept these. [default: hazards and limits]")
@flags.executing
@flags.json
def sanitize(words: tuple[str, ...], reason: str | None, codes: tuple[str, ...], **given: Any) -> list[Result]:
    """Run a project's own tests, or a script, and watch every kernel. --timeout is for each test."""
    from testgen.commands.sanitize import sanitize

    output = sys.stderr.fileno() if flags.asks_for_json() else None
    return sanitize(words, Options(**given), output=output, reason=reason, codes=codes)


@testgen.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- pytest ARGS... | SCRIPT.py ARGS...", nargs=-1, type=click.UNPROCESSED)
@click.option("--device", metavar="NAME", help="The device that it is written for. [default: cuda, or npu if used]")
@click.option("--force", is_flag=True, help="Replace each recording, with what other tests have added to it.")
@flags.executing
@flags.json
def record_calls(words: tuple[str, ...], **given: Any) -> list[Result]:
    """Run a project's own tests, or a script, and note each operator's inputs and reference for `gen`."""
    from testgen.commands.record import record

    return record(words, Options(**given), output=sys.stderr.fileno() if flags.asks_for_json() else None)


@testgen.command()
@click.argument("record", metavar="REPORT", type=PATH)
@flags.html
@flags.sarif
@flags.json
@click.pass_obj
def replay(runner: Runner, /, record: Path, **given: Any) -> list[Result]:
    """Work out a report's verdict again from its raw data."""
    options = _warm(runner, given)
    from testgen.commands.replay import replay

    return replay(record, options, runner)


@testgen.group(invoke_without_command=True)
@flags.json
@click.pass_context
def skills(context: click.Context) -> None:
    """Give coding agents the skills to use testgen."""
    if context.invoked_subcommand is None:
        raise click.UsageError("Give a command: install.")


@skills.command()
@click.option("--user", is_flag=True, help="Install in your home folder. [default: the current folder]")
@click.option("--dir", "folder", type=PATH, metavar="DIR", help="Install in this folder alone.")
@click.option("--force", is_flag=True, help="Replace skills that have been edited.")
@flags.json
def install(user: bool, folder: Path | None, force: bool) -> list[Result]:
    """Copy the skills to .claude/skills and .agents/skills, keeping any edits."""
    from testgen.commands.skills import install_skills

    return install_skills(folder, user=user, force=force)


@testgen.command()
@click.option("--device", metavar="NAME", help="Look at this device too. [default: that of the settings]")
@click.option("--require", metavar="DEVICE", help="Succeed only if this device works.")
@click.option("--device-module", metavar="MODULE", help="Import this to get the device. [default: torch_<device>]")
@flags.triton
@click.option("--python", type=PATH_TEXT, metavar="EXE", help="Look at this interpreter.")
@click.option("--remote", metavar="[USER@]HOST[:PORT]", help="Look at this host, through ssh.")
@click.option("--remote-python", metavar="EXE", help="The interpreter on that host. [default: python3]")
@click.option("--remote-workdir", metavar="DIR", help="Where on the host to put a temporary folder.")
@flags.json
@click.pass_obj
def doctor(runner: Runner, /, **given: Any) -> list[Result]:
    """Show versions and devices, what will be emulated, and how to get what is missing."""
    from testgen.commands.doctor import doctor

    return doctor(Options(**given), runner)


@testgen.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@flags.json
@click.pass_context
def completion(context: click.Context, shell: str) -> list[Result] | int:
    """Print the script that makes a shell complete commands, flags and paths."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind is not None
    script = kind(context.find_root().command, {}, "testgen", "_TESTGEN_COMPLETE").source()
    if flags.asks_for_json():
        return [Result(None, Status.OK, output=script)]
    click.echo(script)
    return 0
