"""Where a compiled kernel came from."""

import ast
import inspect
import re
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from testgen.model.location import Location

Plain = bool | int | float | str | None


@dataclass(eq=False)
class Origin:
    function: Any  # the PrimFunc
    name: str  # of the `@tilelang.jit` function if there is one, else of the `@T.prim_func`
    location: Location | None
    target: str  # as the operator asked for it
    pass_configs: dict[str, Any]
    compile_flags: list[str]
    config: dict[str, Plain] = field(default_factory=dict)  # the arguments of the `@tilelang.jit` function

    @property
    def is_for_cpu(self) -> bool:
        return self.target in ("c", "llvm")

    @cached_property
    def uses_tf32(self) -> bool:
        """Read from the printed IR, which differs less between versions than its nodes do."""
        text = self.function.script()
        operands = re.findall(r"T\.\w*gemm\w*\(T\.\w+\((\w+)", text)
        # The printer leaves out the dtype of a buffer when it is float32.
        return any(re.search(rf"\b{name} = T\.\w+\(\([^)]*\)(?!, \")", text) for name in operands)

    @property
    def names_used(self) -> set[str]:
        """In the source of the `@T.prim_func`."""
        source = getattr(self.function, "orig_func", None)
        tree = ast.parse(textwrap.dedent(inspect.getsource(source)) if source else "")
        return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}

    @property
    def variant(self) -> tuple[object, ...]:
        """What is left of it without its sizes."""
        dtypes = [str(each.dtype) for each in self.function.buffer_map.values()]
        return self.name, self.location, *dtypes, *(v for v in self.config.values() if isinstance(v, bool | str))

    @property
    def described(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.config.items())
        shapes = ", ".join(f"{each.name}{list(each.shape)}" for each in self.function.buffer_map.values())
        return f"{self.name} ({settings or shapes})"


def origin_of(function: Any, target: Any, pass_configs: Any, compile_flags: Any) -> Origin:
    kind = target.get("kind") if isinstance(target, dict) else getattr(getattr(target, "kind", None), "name", target)
    return Origin(
        function,
        name=str(function.attrs["global_symbol"]),
        location=location_of(getattr(function, "orig_func", None)),
        target=str(kind or "auto").partition(" ")[0],
        pass_configs={getattr(key, "value", key): value for key, value in (pass_configs or {}).items()},
        compile_flags=[compile_flags] if isinstance(compile_flags, str) else list(compile_flags or ()),
    )


def location_of(function: Any) -> Location | None:
    code = getattr(function, "__code__", None)
    return Location.of(code.co_filename, code.co_firstlineno) if code else None


def plain(value: Any) -> Plain:
    return value if value is None or type(value) in (bool, int, float, str) else str(value)
