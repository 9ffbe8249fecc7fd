"""Calls as a generated differential test makes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from testgen.model.case import Case
from testgen.model.judging import OTHER_WEIGHTS, Assignment
from testgen.model.production import with_constants
from testgen.model.run import RunRequest
from testgen.runtime.harness import importer
from testgen.runtime.harness.session import row_of
from testgen.runtime.judging.calls import named

_MOST_KEPT = 16
_tests: dict[tuple[str, bool], ModuleType] = {}  # a search asks for one case at a time


class _UnderOneName:
    """An operator's module, in which the test finds the entrypoint by the name that it knows, and nothing else."""

    def __init__(self, module: ModuleType, theirs: str, ours: str) -> None:
        api = named(module, ours)
        root, _, attribute = theirs.partition(".")
        vars(self).update(
            {"_module": module, root: type(root, (), {attribute: staticmethod(api)}) if attribute else api}
        )

    def __setattr__(self, name: str, value: object) -> None:
        setattr(vars(self)["_module"], name, value)


class GeneratedCalls:
    def __init__(self, request: RunRequest, assignment: Assignment) -> None:
        self._request, self._assignment, self._rules = request, assignment, assignment.rules
        self._test: Any = None

    def entrypoint(self, module: ModuleType, constants: Mapping[str, int], case: Case) -> Any:
        text = with_constants(self._request.test_text or "", constants)
        key = text, self._rules.keeps_weights and case.values != OTHER_WEIGHTS
        if key not in _tests:
            if len(_tests) == _MOST_KEPT:
                _tests.clear()
            _tests[key] = importer.load(Path(self._request.test_path), text=text)
            if key[1]:
                vars(_tests[key])["enliven"] = lambda module, order=(): module
        self._test = _tests[key]
        self._test.DEVICE = self._rules.device
        if hasattr(self._test, "first_state"):
            self._test.first_state.cache_clear()
        shown = _UnderOneName(module, self._request.header.api_name or "", self._assignment.api_name)
        return self._test.build_operator_api(shown)

    def ready(self, api: Any, case: Case) -> None:
        if ready := getattr(self._test, "ready", None):
            ready(*(api, self._row(case).dtype)[: ready.__wrapped__.__code__.co_argcount])

    def inputs(self, case: Case) -> Sequence[Any]:
        made: Sequence[Any] = self._test.make_inputs(self._row(case))
        return made

    def call(self, api: Any, inputs: Sequence[Any]) -> Any:
        return self._test.run_operator(api, *inputs)

    def kept_input(self, path: str, inputs: Sequence[Any]) -> str | None:
        return None if self._request.header.mutates else path

    def _row(self, case: Case) -> Any:
        """A row's id seeds its inputs."""
        sizes = {name: size for name, size in case.sizes.items() if name not in self._rules.constants}
        is_stated = case.id in getattr(self._test, "GIVEN", ())
        seeded = case.id if is_stated else f"{case.id} {self._rules.seed}"
        values = "normal" if case.values == OTHER_WEIGHTS else case.values
        return row_of(replace(case, id=seeded, sizes=sizes, values=values), self._test.Case)
