"""Worker processes, here or on another host, and their time limits."""

from testgen.runner.supervisor import Runner

__all__ = ["Runner"]
