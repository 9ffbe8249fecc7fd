"""Contract to Plan: a few cases, each with its reason."""

from testgen.planning.cases import plan
from testgen.planning.conflicts import reconciled
from testgen.planning.values import Judge

__all__ = ["Judge", "plan", "reconciled"]
