"""Imports the package that makes a device known to torch."""

import importlib
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from testgen.runtime.devices.needs import Needs

# A package without its toolkit, or beside a torch for another device, says that the device isn't there.
_NOT_SET_UP = re.compile(r"cannot open shared object file|set_env\.sh|Two accelerators cannot be used")


class Absent(Exception):
    """The device isn't there, for this reason."""


def register(kind: str, needs: Needs) -> None:
    """Raises `Absent`, or whatever a broken package raises."""
    if needs.module:
        _attempt(needs.module, partial(_import, needs.module, needs.folders))
    elif not hasattr(torch, kind) and importlib.util.find_spec(f"torch_{kind}"):
        _attempt(f"torch_{kind}", partial(importlib.import_module, f"torch_{kind}"))
    elif not hasattr(torch, kind):
        _autoload(kind)
    if not hasattr(torch, kind):
        cause = f"importing {needs.module} doesn't register it" if needs.module else f"no torch_{kind} registers it"
        raise Absent(cause)


def _attempt(name: str, load: Callable[[], object]) -> None:
    try:
        load()
    except Exception as error:
        if isinstance(error, ImportError) or _NOT_SET_UP.search(str(error)):
            raise Absent(f"{name} can't be imported: {' '.join(str(error).split())[:300]}") from error
        raise


def _import(module: str, folders: tuple[Path, ...]) -> None:
    if module.endswith(".py"):
        folders = tuple((folder / module).parent for folder in folders)
        module = Path(module).stem
    root = module.partition(".")[0]
    if not importlib.util.find_spec(root):
        sys.path += [str(folder) for folder in folders if (folder / f"{root}.py").is_file() or (folder / root).is_dir()]
    importlib.import_module(module)


def _autoload(kind: str) -> None:
    """What `import torch` would have loaded. Which package serves which device shows only afterwards."""
    for entry in importlib.metadata.entry_points(group="torch.backends"):
        try:
            entry.load()()
        except Exception:
            if hasattr(torch, kind):  # so it was this device's
                raise
        if hasattr(torch, kind):
            return
