"""Kernel languages besides Triton. Each is hooked only once an operator imports it, since importing one is slow."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from testgen.runtime.language import Host, Language


def install(host: Host) -> list[Language]:
    """A list that gains each language when it is imported."""
    languages: list[Language] = []

    def add_tilelang() -> None:
        from testgen.runtime.tilelang.language import TileLang

        languages.append(TileLang(host))

    if "tilelang" in sys.modules:
        add_tilelang()
    else:
        sys.meta_path.insert(0, _AfterImport("tilelang", add_tilelang))
    return languages


class _AfterImport:
    """Finds a package as the other finders would, and calls a function once the package has run."""

    def __init__(self, package: str, then: Callable[[], None]) -> None:
        self._package, self._then = package, then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._package:
            return None
        spec = _find_elsewhere(name, path, target)
        if spec is None or spec.loader is None or spec.origin is None:  # a folder that merely has this name
            return spec
        run = spec.loader.exec_module

        def run_and_hook(module: ModuleType) -> None:
            run(module)
            self._then()

        spec.loader.exec_module = run_and_hook  # type: ignore[method-assign]
        return spec


def _find_elsewhere(name: str, path: Any, target: Any) -> ModuleSpec | None:
    for finder in sys.meta_path:
        if not isinstance(finder, _AfterImport) and (spec := finder.find_spec(name, path, target)):
            return spec
    return None
