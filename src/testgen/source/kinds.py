"""What sort of thing a definition is."""

import re

import libcst as cst

from testgen.source import syntax
from testgen.source.modules import SCOPES, Definition

_KERNEL_ONLY_CALLS = {f"triton.language.{name}" for name in ("load", "store", "program_id", "arange", "atomic_add")}
_TILELANG_JITS = (".jit", ".lazy_jit")
TILELANG_COMPILERS = ("tilelang.compile", "tilelang.jit.compile", "tilelang.JITKernel")
_NEEDS_SIZES = re.compile(r"torch\.nn\..*\b((Bil|L)inear|Conv\w+|Embedding\w*|\w+Norm\w*|\w+Pool\dd|\w+Attention)$")


def decorators(definition: Definition) -> list[str]:
    """Full names where they come from a library, else as written."""
    if not isinstance(definition.node, SCOPES):
        return []
    found = []
    for decorator in definition.node.decorators:
        node = decorator.decorator.func if isinstance(decorator.decorator, cst.Call) else decorator.decorator
        found.append(definition.external(node) or ".".join(syntax.dotted(node)))
    return found


def kernel_language(definition: Definition) -> str | None:
    """`triton` or `tilelang` for device code; None for code that runs on the host."""
    if not isinstance(definition.node, cst.FunctionDef):
        return None
    for name in decorators(definition):
        if name.startswith("triton.") and name.endswith(".jit"):
            return "triton"
        if name.startswith("tilelang.") and name.endswith((*_TILELANG_JITS, ".prim_func", ".macro")):
            return "tilelang"
    # Vendors wrap triton.jit in decorators of their own, and some files call it later by hand.
    if any(definition.external(call.func) in _KERNEL_ONLY_CALLS for call in definition.calls):
        return "triton"
    return None


def is_tilelang_jit(definition: Definition) -> bool:
    return any(name.startswith("tilelang.") and name.endswith(_TILELANG_JITS) for name in decorators(definition))


def is_tilelang_macro(definition: Definition) -> bool:
    return any(name.startswith("tilelang.") and name.endswith(".macro") for name in decorators(definition))


def is_prim_func(definition: Definition) -> bool:
    return any(name.startswith("tilelang.") and name.endswith(".prim_func") for name in decorators(definition))


def is_eager_kernel(definition: Definition) -> bool:
    """A `@tilelang.jit` function that takes the tensors itself. A lazy-style one returns a `@T.prim_func`."""
    declares = any(isinstance(node, cst.AnnAssign) and node.value is None for node in definition.body)
    launches = any(definition.external(call.func).endswith("Kernel") for call in definition.calls)
    return is_tilelang_jit(definition) and (declares or launches)


def is_tilelang_kernel(scope: Definition, node: cst.CSTNode, hops: int = 0) -> bool:
    """Whether an expression gives a TileLang kernel, compiled or not, rather than the result of running one."""
    callee = node.func if isinstance(node, cst.Call) else None
    if callee is not None and scope.external(callee) in TILELANG_COMPILERS:
        return True
    if hops > 4:
        return False
    if callee is not None:
        compiles = syntax.dotted(callee)[-1:] == ("compile",)
        targets = [target for target in scope.resolve(callee) if isinstance(target, Definition)]
        return any((compiles and is_tilelang_jit(target)) or builds_kernel(target, hops + 1) for target in targets)
    if not isinstance(node, cst.Name):
        return False
    assignments = scope.assignments if isinstance(scope.node, SCOPES) else []
    sources = [(scope, value) for targets, value in assignments if node.value in syntax.bound_names(targets[0])]
    found = [target for target in scope.resolve(node) if isinstance(target, Definition)]
    sources += [(target, target.value) for target in found if target.value is not None]
    is_defined = any(kernel_language(target) == "tilelang" for target in found)
    return is_defined or any(is_tilelang_kernel(*source, hops + 1) for source in sources)


def builds_kernel(definition: Definition, hops: int = 0) -> bool:
    """A function that returns a TileLang kernel, and so is no operator."""
    if not isinstance(definition.node, cst.FunctionDef) or is_eager_kernel(definition):
        return False
    returned = [node.value for node in definition.body if isinstance(node, cst.Return) and node.value]
    return bool(returned) and all(is_tilelang_kernel(definition, value, hops) for value in returned)


def _library_bases(definition: Definition) -> list[str]:
    classes = [(cls, cls.node) for cls in definition.lineage() if isinstance(cls.node, cst.ClassDef)]
    return [cls.external(base.value) for cls, node in classes for base in node.bases]


def is_module_class(definition: Definition) -> bool:
    return any(base.startswith("torch.nn.") for base in _library_bases(definition))


def is_autograd_function(definition: Definition) -> bool:
    return any(base.startswith("torch.autograd.") for base in _library_bases(definition))


def _dataclass_fields(cls: Definition) -> list[str]:
    """Those without a default."""
    declared = [node for node in cls.body if isinstance(node, cst.AnnAssign) and node.value is None]
    names = [name for node in declared for name in syntax.bound_names(node.target)]
    return names if "dataclasses.dataclass" in decorators(cls) else []


def required_constructor_arguments(cls: Definition) -> list[str]:
    constructor = cls.method("__init__")
    if constructor is None or not isinstance(constructor.node, cst.FunctionDef):
        layers = [base for base in _library_bases(cls) if _NEEDS_SIZES.match(base)]
        return _dataclass_fields(cls) or [f"the arguments of {base}" for base in layers]
    return [p.name.value for p in syntax.named_parameters(constructor.node.params)[1:] if p.default is None]
