"""The loads of a launch that leave masked-off lanes undefined."""

from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.execution import Execution
from testgen.runtime.machine.machine import Machine


def masked_loads(execution: Execution, machine: Machine) -> dict[Location | None, Finding]:
    """Each with the finding to report if its lanes prove to matter."""
    loads: dict[Location | None, Finding] = {}
    for source, region in machine.poison_sources.items():
        if source.buffer_name is None:
            load = f"a load of {region.label}" if region else "a load"
            message = f"{execution.name} uses the masked-off lanes of {load} that has no `other`"
            argument = region.argument if region else None
            finding = Finding(Code.MASKED_LANE_USED, message, where=source.location, argument=argument)
            loads.setdefault(source.location, finding)
    return loads
