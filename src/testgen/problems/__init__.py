"""Modules with `get_inputs()`: read their sizes, shrink them, and choose cases."""

from testgen.problems.choice import Measure, choose, guess
from testgen.problems.problem import Problem

__all__ = ["Measure", "Problem", "choose", "guess"]
