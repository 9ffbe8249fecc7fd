"""Finds the modules that TileLang has moved. Only a recent release is emulated, and an operator may be for an older."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any


class MovedModules:
    """The last finder. It offers what the loaded modules of the same last name agree on, and says so."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_candidate = name.startswith("tilelang.") and not _importer().startswith("tilelang")
        return ModuleSpec(name, self) if is_candidate and _namesakes(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old, homes = module.__name__, _namesakes(module.__name__)

        def find(name: str) -> Any:
            found = {id(vars(home)[name]): home for home in homes if name in vars(home) and name[0] != "_"}
            if len(found) != 1:
                raise AttributeError(f"module {old!r} has no attribute {name!r}", name=name, obj=module)
            (home,) = found.values()
            self._note(
                f"this TileLang has no {old}, so {name} is taken from {home.__name__}: on a device it wouldn't be"
            )
            return vars(home)[name]

        vars(module)["__getattr__"] = find


def _namesakes(name: str) -> list[ModuleType]:
    last = "." + name.rpartition(".")[2]
    names = [each for each in sys.modules if each.startswith("tilelang.") and each.endswith(last) and each != name]
    return [sys.modules[each] for each in sorted(names, reverse=True)]


def _importer() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "") if frame else ""
