"""Operator to Contract: work out from the source what inputs are valid."""

from testgen.contract.inference import Sources, infer, spare_arguments

__all__ = ["Sources", "infer", "spare_arguments"]
