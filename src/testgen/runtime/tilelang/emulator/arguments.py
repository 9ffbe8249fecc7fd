"""Binds a call's arguments to a kernel's parameters, with the checks that TileLang's own launcher makes."""

from collections.abc import Sequence
from typing import Any

import torch
from tvm import arith, tirx

from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.faults import attach
from testgen.runtime.tilelang.emulator.buffers import packed_strides
from testgen.runtime.tilelang.emulator.dtypes import kind_of, unsupported
from testgen.runtime.tilelang.emulator.expressions import Node
from testgen.runtime.tilelang.emulator.nibbles import FLOAT4

_Stated = tuple[str, Node, int]  # what it is, what the kernel declares, and what the tensor has

_TORCH_NAMES = {"float8_e4m3": "float8_e4m3fn", "custom[tfloat32]": "float32", "float4_e2m1fn": "float4_e2m1fn_x2"}


class Binding:
    def __init__(self, kernel: str, location: Location | None) -> None:
        self._kernel, self._location = kernel, location
        self.numbers: dict[Node, Any] = {}  # scalar parameters, and `T.dynamic` sizes

    def scalar(self, parameter: Node, value: Any) -> None:
        if str(parameter.dtype) == "handle":
            raise unsupported("a parameter that is a bare pointer")
        kind = kind_of(parameter.dtype)
        value = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
        if not hasattr(value, "__float__" if kind.held.kind == "f" else "__index__"):
            problem = f"{parameter.name} is a {type(value).__name__}, and should be a {parameter.dtype}"
            raise self._mismatch(problem, about_dtype=True)
        self.numbers[parameter] = value

    def tensors(self, given: Sequence[tuple[Node, Any]]) -> None:
        sizes: list[_Stated] = []
        strides: list[_Stated] = []
        idle: list[_Stated] = []  # strides of axes of size 1
        for buffer, tensor in given:
            self._check_type(buffer, tensor)
            shape, steps = tuple(tensor.shape), tensor.stride()
            if kind_of(buffer.dtype) is FLOAT4 and shape:  # two to a byte, along the last axis
                shape, steps = (*shape[:-1], 2 * shape[-1]), (*(2 * step for step in steps[:-1]), steps[-1])
            for axis, stride in enumerate(list(buffer.strides) or packed_strides(shape)):
                sizes.append((f"size {axis} of {buffer.name}", buffer.shape[axis], shape[axis]))
                stated = f"stride {axis} of {buffer.name}", stride, steps[axis]
                if tensor.shape[axis] > 1 and tensor.numel():
                    strides.append(stated)
                else:
                    idle.append(stated)
        for _, expected, actual in (*sizes, *strides, *idle):
            self._solve(expected, actual)
        for what, expected, actual in (*sizes, *strides):
            if (wanted := self.size(expected)) != actual:
                raise self._mismatch(f"{what} is {actual}, and should be {wanted}", sizes=(actual, wanted))

    def size(self, node: Node) -> int:
        if isinstance(node, int | tirx.IntImm):
            return int(node)
        if isinstance(value := self._simplified(node), tirx.IntImm):
            return int(value)
        raise unsupported(f"a size such as {node}, which no argument gives,")

    def _simplified(self, node: Node, also: dict[Node, int] | None = None) -> Node:
        known = {v: tirx.const(n, v.dtype) for v, n in (self.numbers | (also or {})).items()}
        return arith.Analyzer().simplify(tirx.stmt_functor.substitute(node, known))

    def _solve(self, expected: Node, actual: int) -> None:
        """For a size that is linear in one unknown, such as `n` or `2 * n + 1`."""
        if isinstance(expected, int | tirx.IntImm):
            return
        unknown = [each for each in tirx.analysis.undefined_vars(expected) if each not in self.numbers]
        if len(unknown) == 1:
            start, after = (int(self._simplified(expected, {unknown[0]: n})) for n in (0, 1))
            if after != start:
                self.numbers[unknown[0]] = (actual - start) // (after - start)

    def _check_type(self, buffer: Node, tensor: Any) -> None:
        if isinstance(tensor, int):
            raise unsupported("a tensor given by its address")
        if not isinstance(tensor, torch.Tensor):
            raise self._mismatch(f"{buffer.name} is a {type(tensor).__name__}, and should be a tensor")
        dtype = tensor.dtype
        wanted = torch.float64 if kind_of(buffer.dtype) is kind_of("float64") else torch_dtype(buffer)
        takes_bytes = wanted == torch.bool or kind_of(buffer.dtype) is FLOAT4
        if dtype != wanted and not (takes_bytes and dtype in (torch.int8, torch.uint8)):
            raise self._mismatch(f"the dtype of {buffer.name} is {dtype}, and should be {wanted}", about_dtype=True)
        if tensor.ndim != len(buffer.shape):
            raise self._mismatch(f"{buffer.name} has {tensor.ndim} dimensions, and should have {len(buffer.shape)}")

    def _mismatch(self, problem: str, *, sizes: tuple[int, ...] = (), about_dtype: bool = False) -> ValueError:
        error = ValueError(f"{self._kernel}: {problem}")
        message = f"TileLang rejects this input: {error}"
        complaint = Complaint(is_about_dtype=about_dtype, sizes=sizes)
        attach(error, Finding(Code.INPUT_REJECTED, message, where=self._location, complaint=complaint))
        return error


def torch_dtype(buffer: Node) -> torch.dtype:
    kind_of(buffer.dtype)
    dtype: torch.dtype = getattr(torch, _TORCH_NAMES.get(str(buffer.dtype), str(buffer.dtype)))
    return dtype
