"""What the machine and its watchers share during one run of a launch."""

from dataclasses import dataclass, field

from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.regions import Region


@dataclass
class LaunchState:
    kernel: str
    grid: tuple[int, int, int]
    stored_to: set[int]  # the buffers that a plain store may reach, by their starts
    program: int = 0  # the serial number of the one that is running; they count from 1
    findings: dict[tuple[Code, Location | None], Finding] = field(default_factory=dict)

    def coordinates(self, serial: int) -> tuple[int, int, int]:
        rest, x = divmod(serial - 1, self.grid[0])
        return x, rest % self.grid[1], rest // self.grid[1]

    def describe_program(self, serial: int | None = None) -> str:
        coordinates = self.coordinates(serial or self.program)
        return f"program {coordinates[0] if self.grid[1:] == (1, 1) else coordinates}"

    def report(self, code: Code, location: Location | None, deed: str, region: Region | None = None) -> None:
        """Blame the running program for `deed`, once for each code and line."""
        if (code, location) not in self.findings:
            message = f"{self.kernel}: {self.describe_program()} {deed}"
            argument = region.argument if region else None
            self.findings[code, location] = Finding(code, message, where=location, argument=argument)
