"""The two processes that a run needs, and the worker's line to the runner."""
