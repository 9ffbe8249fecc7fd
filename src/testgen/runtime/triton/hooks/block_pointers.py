"""Keeps a block pointer's default padding at zero in Triton 3.8.

That version alone lowers block pointers in its front end. A load with no padding option then reaches the IR as a
masked load with no `other`, and would be poisoned, though GPUs give zeros and nearly every such kernel relies on it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from triton.language import core

from testgen.runtime.triton.hooks import VERSION, replace, require


@contextmanager
def zero_padding() -> Iterator[None]:
    if VERSION != (3, 8):
        yield
        return

    def load(pointer: Any, *, boundary_check: Any = (), padding_option: Any = "", **rest: Any) -> Any:
        checked = core._unwrap_if_constexpr(boundary_check)
        if not padding_option and (isinstance(checked, int) or checked):
            padding_option = "zero"
        return stock(pointer, boundary_check=boundary_check, padding_option=padding_option, **rest)

    require(core, "_block_ptr")
    stock = replace(core._block_ptr, "load", load)
    try:
        yield
    finally:
        core._block_ptr.load = stock
