"""A reference, and how to call it with the operator's arguments."""

from dataclasses import dataclass, field

from testgen.model.case import Scalar
from testgen.source.modules import Definition


@dataclass(frozen=True)
class Reference:
    kind: str  # in-file, ref, spec or catalogue
    definition: Definition
    binding: dict[str, str]  # its parameters to the operator's
    fixed: dict[str, Scalar] = field(default_factory=dict)  # keywords that select a variant
    is_hint: bool = False  # only suggested by a name, so disagreeing with it proves nothing

    @property
    def label(self) -> str:
        variant = ", ".join(f"{name}={value!r}" for name, value in self.fixed.items())
        return self.definition.name + (f"({variant})" if variant else "")
