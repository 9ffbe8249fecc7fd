"""Operator to Contract: work out from the source what inputs are valid."""

from testgen.contract.inference import Sources, infer, spare_arguments
from testgen.contract.promises import with_promises

__all__ = ["Sources", "infer", "spare_arguments", "with_promises"]
