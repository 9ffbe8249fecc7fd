"""Explains what Triton's compiler raises. In all versions its errors quote a function's source, but name no file."""

import inspect
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import triton
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.jit import JITFunction

from testgen.model.compat import add_note
from testgen.model.evidence import Complaint
from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.runtime.machine.faults import KernelStop, chain
from testgen.runtime.triton.hooks import history
from testgen.runtime.triton.hooks.frontend import LIBRARY
from testgen.runtime.triton.hooks.launches import Request, line_of

_DIAGNOSTIC = re.compile(r'^(?:loc\(.*?")?(?P<path>[^"\n]+?)"?:(?P<line>\d+):\d+\)*: error: (?P<text>.*)', re.MULTILINE)
_LONGEST = 400
_MODULE_DEPTH = 2  # package.module.helper


@contextmanager
def noting_diagnostics() -> Iterator[None]:
    """MLIR writes its reasons to the process's stderr, and raises a bare error. Move them onto the exception."""
    sys.stderr.flush()
    sys.stdout.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}  # Triton prints the module too
    with tempfile.TemporaryFile() as file:
        try:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
            yield
        except Exception as error:
            file.seek(0)
            if found := _DIAGNOSTIC.search(file.read().decode(errors="replace")):
                add_note(error, found[0])
            raise
        finally:
            sys.stdout.flush()
            for descriptor, duplicate in saved.items():
                os.dup2(duplicate, descriptor)
                os.close(duplicate)


def explain(error: BaseException, request: Request, code: Code, prefix: str = "") -> Finding:
    """A finding with `code`, unless the error only shows that the kernel was written for another Triton."""
    errors = chain(error)
    # Older versions chain to whatever was being handled when the launch began.
    depth = max((i for i, each in enumerate(errors) if isinstance(each, CompilationError)), default=-1)
    errors = errors[: depth + 2]
    quoting: list[BaseException] = [each for each in errors if isinstance(each, CompilationError)] or errors
    location = _innermost_location(quoting, request)
    reason = _reason(errors[-1])
    if found := _DIAGNOSTIC.search("\n".join(getattr(error, "__notes__", ()))):
        reason = found["text"]
        if not found["path"].startswith(LIBRARY):
            location = Location.of(found["path"], int(found["line"]))
    elif _raised_by_testgen(errors[-1]):
        message = f"testgen failed to drive Triton {triton.__version__} for {request.name}: {errors[-1]!r}"
        return Finding(Code.INTERNAL, message, where=location)
    if isinstance(stop := errors[-1], KernelStop):
        return Finding(stop.code, f"{request.name}: {reason}", where=location)
    if change := history.explain(errors[-1], request.function.fn.__globals__):
        return replace(change, message=f"{request.name}: {change.message}", where=location)
    complaint = Complaint(found["text"]) if found else _complaint(errors[-1])
    return Finding(code, f"{request.name}{prefix}: {reason}", where=location, complaint=complaint)


def _raised_by_testgen(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = str(frames[-1].f_globals.get("__name__")) if frames else ""
    return module.startswith("testgen.") and ".ascend." not in module  # Ascend's functions check their arguments


def _complaint(error: BaseException) -> Complaint:
    kind = type(error).__name__
    if isinstance(error, CompileTimeAssertionFailure):
        return Complaint(_one_line(error.error_message), kind)
    if history.overload(error):
        return Complaint(error_type=kind, is_about_dtype=True)
    text = error.error_message if isinstance(error, CompilationError) else str(error)
    return Complaint(_one_line(text or kind), kind)


def _reason(error: BaseException) -> str:
    if isinstance(error, CompileTimeAssertionFailure):
        return _one_line(f"a static_assert fails: {error.error_message}".rstrip(": "))
    if types := history.overload(error):
        return f"the function has no overload for ({', '.join(types)})"
    return _complaint(error).text


def _one_line(text: object) -> str:
    return " ".join(str(text).split())[:_LONGEST]


def _innermost_location(errors: list[BaseException], request: Request) -> Location:
    for error in reversed(errors):
        if location := _location(error, request.function):
            return location
    return request.location


def _location(error: BaseException, kernel: Any) -> Location | None:
    if isinstance(error, AttributeError) and error.name and inspect.ismodule(error.obj):
        # Triton 3.4 and older meet a missing name while they hash the source, where no line is known.
        for each in _reachable(kernel):
            if found := re.search(rf"\.{error.name}\b", each.src):
                return line_of(each, each.src.count("\n", 0, found.start()) + 1)
    if not isinstance(error, CompilationError) or not hasattr(error.node, "lineno"):
        return None
    function = next((function for function in _reachable(kernel) if function.src == error.src), None)
    return line_of(function, error.node.lineno) if function else None


def _reachable(kernel: Any) -> list[Any]:
    """The kernel and the jitted functions that it may call, except Triton's own."""
    found = [kernel]
    for function in found:
        names = function.fn.__code__.co_names
        closure = inspect.getclosurevars(function.fn)
        values = [*closure.globals.values(), *closure.nonlocals.values()]
        for _ in range(_MODULE_DEPTH):
            values += [vars(each).get(name) for each in values if inspect.ismodule(each) for name in names]
        for value in values:
            own = isinstance(value, JITFunction) and not value.fn.__code__.co_filename.startswith(LIBRARY)
            if own and not any(value is seen for seen in found):
                found.append(value)
    return found
