"""Generated tests whose operator is gone. A file that is renamed would otherwise shed its test and baseline unseen."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.header import Header, is_generated, parse_header
from testgen.model.location import Location
from testgen.project import names
from testgen.project.entrypoints import Entrypoints
from testgen.project.paths import head_of
from testgen.project.targets import Target


@dataclass
class Orphans:
    _by_folder: dict[Path, list[tuple[Path, Path, Header]]] = field(default_factory=dict)

    def objection(self, target: Target, entrypoints: Entrypoints) -> Finding | None:
        """To a file's first test, if a file that is gone from its folder had one for an entrypoint that it defines."""
        folder = Path(os.path.abspath(target.file.path)).parent
        for test, operator, header in self._in(target.test.parent):
            if operator.parent == folder and header.api_name and entrypoints.best(header.api_name):
                message = f"this tests {header.api_name} in {operator.name}, which is gone, and may have been renamed"
                advice = f"Try it on {target.file.path} with `testgen run`. Then delete it, or give --force."
                return Finding(Code.BAD_TEST, message, where=Location.of(test), next=advice)
        return None

    def _in(self, folder: Path) -> list[tuple[Path, Path, Header]]:
        if folder not in self._by_folder:
            found = self._by_folder[folder] = []
            for test in sorted(test for opening in names.OPENINGS.values() for test in folder.glob(f"{opening}*.py")):
                with suppress(FindingError):
                    if is_generated(head := head_of(test)) and (header := parse_header(head, str(test))).operator:
                        operator = Path(os.path.abspath(folder / header.operator))
                        if not os.path.lexists(operator):
                            found.append((test, operator, header))
        return self._by_folder[folder]
