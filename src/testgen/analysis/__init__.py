"""Source to Operator: the entrypoint, its kind and its kernels."""

from testgen.analysis.description import describe
from testgen.analysis.entrypoint import Resolution, resolve, resolve_all

__all__ = ["Resolution", "describe", "resolve", "resolve_all"]
