"""Writes and runs correctness tests for GPU and NPU operators.

The command line, its JSON and the names below are the public interface. The modules of this package are internal.
"""

from testgen.library import generate, inspect, judge, run, score
from testgen.model.findings import Finding
from testgen.model.result import Result
from testgen.model.status import Status

__all__ = ["Finding", "Result", "Status", "generate", "inspect", "judge", "run", "score"]
