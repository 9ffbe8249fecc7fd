"""TileLang's factories: functions that take sizes and settings, and give a kernel that takes the tensors."""

import ast
from contextlib import suppress

import libcst as cst

from testgen.source import kinds, syntax
from testgen.source.modules import Definition


def kernel_of(factory: Definition) -> Definition | None:
    """The `@T.prim_func` that it defines and returns compiled. Of several, the first, if all take the same."""
    if not isinstance(factory.node, cst.FunctionDef) or kinds.is_eager_kernel(factory):
        return None
    if not (kinds.is_tilelang_jit(factory) or (kinds.builds_kernel(factory) and _compilations(factory))):
        return None
    functions = [each for each in nested(factory) if kinds.is_prim_func(each)]
    forms = {len(_parameters(each)) for each in functions}
    return functions[0] if len(forms) == 1 and _allocated(factory) is not None else None


def kernel_inputs(factory: Definition) -> dict[str, cst.Param]:
    """What a caller passes to the kernel, under names that the factory's own parameters leave free."""
    kernel = kernel_of(factory)
    parameters = _parameters(kernel) if kernel else []
    allocated = {index % len(parameters) for index in _allocated(factory) or ()} if parameters else set()
    taken = {each.name.value for each in _parameters(factory)}
    given = [each for index, each in enumerate(parameters) if index not in allocated]
    return {each.name.value + "_" * (each.name.value in taken): each for each in given}


def nested(function: Definition) -> list[Definition]:
    """The functions inside it, at any depth."""
    return [each for member in function.members.values() for each in (member, *nested(member))]


def _parameters(function: Definition) -> list[cst.Param]:
    return list(syntax.named_parameters(function.node.params)) if isinstance(function.node, cst.FunctionDef) else []


def _compilations(factory: Definition) -> list[cst.Call]:
    return [call for call in factory.calls if factory.external(call.func) in kinds.TILELANG_COMPILERS]


def _allocated(factory: Definition) -> list[int] | None:
    """The positions of the tensors that TileLang makes itself; None unless they are written out."""
    assert isinstance(factory.node, cst.FunctionDef)
    decorators = [each.decorator for each in factory.node.decorators if isinstance(each.decorator, cst.Call)]
    stated = [syntax.argument(call, 1, "out_idx") for call in _compilations(factory)]
    stated += [syntax.argument(call, -1, key) for call in decorators for key in ("out_idx", "workspace_idx")]
    found: list[int] = []
    with suppress(ValueError, SyntaxError):
        for value in (ast.literal_eval(syntax.code(each)) for each in stated if each):
            found += value if isinstance(value, list | tuple) else [] if value is None else [value]
        return found if all(type(index) is int for index in found) else None
    return None
