"""What the code that follows a launch needs of the interpreter, which in turn calls that code."""

from typing import Protocol

import libcst as cst

from testgen.contract.tracing.language import TracedLanguage
from testgen.contract.tracing.trace import CallTrace
from testgen.contract.tracing.values import TracedFrame, TracedFunction, Value


class InterpreterView(Protocol):
    trace: CallTrace
    enters_kernels: bool
    language: TracedLanguage | None  # set while inside a kernel

    def evaluate(self, node: cst.BaseExpression, frame: TracedFrame) -> Value: ...

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...

    def note_call(self, function: TracedFunction, given: dict[str, Value]) -> None: ...

    def bind(self, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]) -> TracedFrame: ...

    def run_body(self, function: TracedFunction, frame: TracedFrame) -> Value: ...
