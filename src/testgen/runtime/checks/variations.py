"""What hardware is free to choose: the order of programs, and the autotune config."""

from collections.abc import Iterator
from dataclasses import replace

from testgen.model.findings import Code, Finding
from testgen.model.launch import Launch
from testgen.runtime.backend import Variation
from testgen.runtime.checks.cancellation import difference_beyond_rounding
from testgen.runtime.checks.probe import OutOfTime, Probe
from testgen.runtime.harness import blame


def check_program_order(probe: Probe) -> Iterator[Finding]:
    several = any(max(launch.grid) > 1 for launch in probe.baseline.watch.launches)
    if probe.bench.backend.emulated and several:
        outcome = probe.run(Variation(reverse_programs=True))
        yield from (finding for finding in outcome.watch.findings if finding.code.status == Code.MISMATCH.status)
        if not outcome.watch.findings and (difference := difference_beyond_rounding(probe, outcome, probe.baseline)):
            yield Finding(Code.ORDER_DEPENDENT, f"with the programs run last to first, {difference}")


def check_config(probe: Probe, index: int) -> Iterator[Finding]:
    try:
        outcome = probe.run(Variation(config=index))
    except OutOfTime:
        raise
    except Exception as error:
        finding = blame.explain(error, probe.bench.backend, Code.OPERATOR_ERROR)
        yield replace(finding, message=f"with autotune config {index + 1}: {finding.message}")
        return
    config = _describe(outcome.watch.launches, probe.baseline.watch.launches) or f"number {index + 1}"
    for finding in outcome.watch.findings:
        yield replace(finding, message=f"with the autotune config {config}: {finding.message}")
    # A random operator may well draw its numbers by block.
    if outcome.watch.findings or probe.is_random:
        return
    if difference := difference_beyond_rounding(probe, outcome, probe.baseline):
        first = _describe(probe.baseline.watch.launches, outcome.watch.launches) or "the first"
        yield Finding(Code.CONFIG_DEPENDENT, f"the autotune config {config} disagrees with {first}: {difference}")


def _describe(launches: list[Launch], others: list[Launch]) -> str:
    """The settings in which these launches differ from the others."""
    pairs = zip(launches, others, strict=False)
    settings = {f"{k}={v}": None for ours, theirs in pairs for k, v in ours.config.items() if theirs.config.get(k) != v}
    return ", ".join(settings)
