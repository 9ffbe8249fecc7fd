"""What a YAML spec says. Whatever it leaves out is inferred."""

from dataclasses import dataclass, field

from testgen.model.containers import ClassName, Container
from testgen.model.contract import Argument, Constraint, ExplicitCase, ScalarArgument
from testgen.model.location import Location
from testgen.model.promises import Promises


@dataclass(frozen=True)
class Spec:
    """`arguments` and `containers` are both flat, by path, and hold every member of every container.

    A name that the operator doesn't declare goes to its `**kwargs`. `outputs` and `contiguous` may name a container.
    """

    path: str | None = None
    api: str | None = None
    reference: str | None = None  # FILE, FILE:NAME, NAME in the operator's file, or none
    arguments: dict[str, Argument] = field(default_factory=dict)
    containers: dict[str, Container] = field(default_factory=dict)
    # Tensors whose sizes are open: the rank of each, and its dtype unless that is the case's.
    ranks: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    builder: ClassName | None = None  # of a function that builds inputs
    constraints: tuple[Constraint, ...] = ()
    production: tuple[dict[str, int], ...] = ()  # sizes that the operator must reach
    dtypes: tuple[str, ...] = ()
    outputs: tuple[str, ...] | None = None  # the arguments that the operator is meant to write
    init_arguments: tuple[object, ...] | None = None
    training: bool = False
    cases: tuple[ExplicitCase, ...] = ()
    promises: Promises = field(default_factory=Promises)
    locations: dict[str, Location] = field(default_factory=dict)  # of each top-level key, and of each argument's name

    @property
    def named(self) -> list[ClassName]:
        """The user's classes and functions that it refers to, but for the reference."""
        forms = [each.form for each in self.arguments.values() if isinstance(each, ScalarArgument) and each.form]
        names = [self.builder, *(each.cls for each in self.containers.values()), *(form.cls for form in forms)]
        return list(dict.fromkeys(filter(None, names)))
