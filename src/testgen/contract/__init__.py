"""Operator to Contract: work out from the source what inputs are valid."""

from testgen.contract.classes import find_definition
from testgen.contract.inference import Sources, infer, spare_arguments
from testgen.contract.production import stated_sizes
from testgen.contract.promises import with_promises
from testgen.contract.structure import passing_on

__all__ = ["Sources", "find_definition", "infer", "passing_on", "spare_arguments", "stated_sizes", "with_promises"]
