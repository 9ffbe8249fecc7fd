"""Which entrypoints an operator file has. Its parsers are imported only when asked, so that checking stays quick."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from testgen.model.findings import Code, FindingError
from testgen.model.location import Location
from testgen.model.operator import Considered

if TYPE_CHECKING:
    from testgen.source.graph import CallGraph


class Entrypoints:
    def __init__(self, operator: Path) -> None:
        self._operator = operator

    @cached_property
    def _graph(self) -> "CallGraph":
        from testgen.source.graph import CallGraph
        from testgen.source.modules import Project

        return CallGraph(Project().load(self._operator))

    def public(self) -> tuple[tuple[str, ...], tuple[Considered, ...]]:
        """The best first, and the verdict on every definition. Raises if there is none."""
        from testgen import analysis

        try:
            return analysis.resolve_all(self._graph)
        except FindingError:
            raise
        except Exception as error:  # one file mustn't lose a batch's other results
            code = Code.TOO_LARGE if isinstance(error, RecursionError) else Code.INTERNAL
            message = f"can't list the entrypoints: {error!r}"
            raise FindingError(code, message, where=Location.of(self._operator)) from None

    def best(self, api: str | None = None) -> str | None:
        """The one that `gen` would take. None if it would refuse, and then it says why."""
        from testgen import analysis

        with suppress(Exception):
            chosen = analysis.resolve(self._graph, api, init_inputs=True).chosen
            return chosen.name if chosen else None
        return None
