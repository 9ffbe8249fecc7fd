"""A function that calls the project's reference in the operator's conventions."""

from dataclasses import dataclass, replace

from testgen.oracles.self_description import literal
from testgen.oracles.torch_source import wrapped
from testgen.source.modules import Module
from testgen.source.reference import Reference
from testgen.source.signature import signature_of


@dataclass(frozen=True)
class Convention:
    """How a reference differs from the operator in form only."""

    swapped: tuple[str, ...] = ()  # its parameters whose second and third axes are in the other order; its result too
    results: int = 1
    only_first: bool = False  # the operator returns no more than that
    like: str | None = None  # the parameter whose dtype its first result should have

    @property
    def is_plain(self) -> bool:
        return not (self.swapped or self.only_first or self.like)


def adapted(reference: Reference, convention: Convention) -> Reference:
    if convention.is_plain:
        return reference
    original = reference.definition
    name = original.name + ("_transposed" if convention.swapped else "_adapted")
    name += "_rounded" * bool(convention.like)
    module = Module.of_text(original.module.path, _source(name, reference, convention))
    (definition,) = module.definitions
    module.bindings[original.name] = [original]
    return replace(reference, definition=definition)


def _source(name: str, reference: Reference, convention: Convention) -> str:
    original = reference.definition
    taken = [each for each in signature_of(original).parameters if each.name in reference.binding]
    required = [each.name for each in taken if each.default is None]
    defaults = {each.name: literal(each.default, original)[0] for each in taken if each.default is not None}
    lines = [wrapped(f"def {name}(", [*required, *(f"{key}={value!r}" for key, value in defaults.items())], "):", "")]
    for each in convention.swapped:
        is_given = f"{each} is not None and " * (each in defaults)
        lines += [f"    if {is_given}{each}.dim() > 2:", f"        {each} = {each}.transpose(1, 2).contiguous()"]
    arguments = [each.name if each.positional_only else f"{each.name}={each.name}" for each in taken]
    results = ["first_result", *(f"result_{n}" for n in range(2, convention.results + 1))]
    lines.append(wrapped(f"{', '.join(results)} = {original.name}(", arguments, ")", "    "))
    first = results[0] + ".transpose(1, 2)" * bool(convention.swapped)
    first += f".to({convention.like}.dtype)" * bool(convention.like)
    lines.append(f"    return {', '.join([first] if convention.only_first else [first, *results[1:]])}")
    return "\n".join(lines) + "\n"
