"""What the code that follows a launch needs of the interpreter, which in turn calls that code."""

from typing import Protocol

import libcst as cst

from testgen.contract.tracing.language import Language
from testgen.contract.tracing.trace import Trace
from testgen.contract.tracing.values import Frame, Function, Value


class InterpreterView(Protocol):
    trace: Trace
    enters_kernels: bool
    language: Language | None  # set while inside a kernel

    def evaluate(self, node: cst.BaseExpression, frame: Frame) -> Value: ...

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...

    def bind(self, function: Function, args: list[Value], kwargs: dict[str, Value]) -> Frame: ...

    def run_body(self, function: Function, frame: Frame) -> Value: ...
