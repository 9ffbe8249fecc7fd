"""Hears a vendor's backend say that it runs an operation on the CPU. Some say it from C++, and most only once."""

import faulthandler
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from testgen.runtime.watch.residence import Residence

# torch_npu and MPS, XPU, and the usual wording elsewhere.
_SAYS = r"fall back to run on the CPU|Aten Op fallback from XPU to CPU|\bfall(s|ing)? ?back (to|on) (the )?CPU"
_LINE = re.compile(rf"^.*({_SAYS}).*$", re.IGNORECASE | re.MULTILINE)
_OPERATION = re.compile(r"\w+::(\w+)")


class FallbackWarnings:
    def __init__(self) -> None:
        self._heard: dict[str, str] = {}  # by the operation's name
        if faulthandler.is_enabled():  # a crash leaves no time to pass on what was held back
            faulthandler.enable(os.dup(2))

    @contextmanager
    def listening(self, residence: Residence) -> Iterator[None]:
        printed: list[str] = []
        try:
            with warnings.catch_warnings(), _held_stderr(printed):
                warnings.filterwarnings("always", f"(?s).*({_SAYS})")
                yield
        finally:
            lines = [found[0].rpartition("Warning: ")[2].strip()[:300] for found in _LINE.finditer("".join(printed))]
            self._heard |= {name.strip("_"): line for line in lines for name in _OPERATION.findall(line)}
            called = {name.partition(".")[0].strip("_") for name in residence.called}
            for line in [*lines, *(self._heard[name] for name in sorted(called & self._heard.keys()))]:
                residence.fell_back(f"is run on the CPU by the device's backend, which says: {line}")


@contextmanager
def _held_stderr(printed: list[str]) -> Iterator[None]:
    saved = os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            with suppress(Exception):  # the operator may have closed or replaced it
                sys.stderr.flush()
            os.dup2(saved, 2)
            file.seek(0)
            data = file.read()
            with open(saved, "wb") as stream:
                stream.write(data)
            printed.append(data.decode(errors="replace"))
