"""Blames the undefined values that a kernel makes for itself: masked-off lanes, and new buffers on the chip."""

from dataclasses import replace

from testgen.model.findings import Code, Finding
from testgen.runtime.machine.accesses import PoisonSource
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.machine import Machine
from testgen.runtime.machine.poison import POISONS
from testgen.runtime.machine.regions import Region
from testgen.runtime.machine.strays import STRAY_CODES, StrayReporter


def poison_used(execution: Execution, source: PoisonSource, region: Region | None, dependent: str) -> Finding:
    if source.buffer_name is not None:
        message = f"{execution.name}: {dependent} depends on elements of {source.buffer_name} that were never written"
        return Finding(Code.UNINITIALISED_READ, message, where=source.location)
    what = f" of {region.label}" if region else ""
    message = f"{execution.name}: {dependent} depends on the masked-off lanes of a load{what} that has no `other`"
    return Finding(Code.MASKED_LANE_USED, message, where=source.location, argument=region.argument if region else None)


def blame_strays(execution: Execution, machine: Machine, findings: list[Finding]) -> list[Finding]:
    """Blame a stray access on the masked load that its address came from, if it did come from one."""
    strays = {(finding.code, finding.where) for finding in findings if finding.code in STRAY_CODES.values()}
    for source, region in machine.poison_sources.items():
        if strays and source.buffer_name is None and source.kind.held.kind == "i":
            zeros = {source: POISONS - 1}  # an integer's last poison is 0
            other = execution.replay(replace(execution.settings, source_poisons=zeros), watchers=[StrayReporter()])
            if other and (cured := strays - other.state.findings.keys()):
                strays -= cured
                findings = [finding for finding in findings if (finding.code, finding.where) not in cured]
                _, location = cured.pop()
                findings.append(poison_used(execution, source, region, f"the address at {location}"))
    return findings
