"""The statements of `make_inputs` that call the spec's builder, and take the arguments from its result."""

from collections.abc import Iterator

from testgen.model.containers import ContainerKind, root_of
from testgen.model.contract import Argument, Contract, ScalarArgument, TensorArgument
from testgen.testfile import code

_SUPPLIED = {"dtype": "case.dtype", "generator": "rng", "rng": "rng", "device": '"cpu"'}


def is_built(argument: Argument, contract: Contract) -> bool:
    """An enum's member isn't taken from the builder, which has only a copy of its class."""
    is_member = isinstance(argument, ScalarArgument) and argument.form is not None and argument.form.cls is not None
    return contract.builder is not None and root_of(argument.name) in contract.builder.keys and not is_member


def built_inputs(contract: Contract, callee: str, local: dict[str, str]) -> list[str]:
    builder = contract.builder
    if builder is None:
        return []
    values = local | {name: f"case.{name}" for name in builder.dimensions} | _SUPPLIED
    lines = [
        "with torch.random.fork_rng(devices=[]):  # for draws that name no generator",
        "    torch.default_generator.manual_seed(rng.initial_seed() + 1)",
        "    " + code.call(f"built = {callee}(", [f"{name}={values[name]}" for name in builder.parameters], indent=8),
    ]
    places = dict(
        pair for name, key in builder.keys.items() for pair in _places(name, f"built[{code.literal(key)}]", contract)
    )
    for argument in (each for each in contract.arguments if is_built(each, contract)):
        name, place = local[argument.name], places[argument.name]
        if isinstance(argument, TensorArgument) and argument.optional:
            lines.append(f"{name} = placed({place}) if case.{name} else None")
        else:
            lines.append(f"{name} = placed({place})")
    return lines


def _places(name: str, place: str, contract: Contract) -> Iterator[tuple[str, str]]:
    """Each argument within this one, with the expression that finds it."""
    container = contract.containers.get(name)
    if container is None:
        yield name, place
        return
    is_object = container.kind in (ContainerKind.FIELDS, ContainerKind.ATTRIBUTES)
    for key, member in container.members.items():
        yield from _places(member, f"{place}.{key}" if is_object else f"{place}[{code.literal(key)}]", contract)
