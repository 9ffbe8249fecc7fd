"""Holding a candidate to a problem, with the two in separate processes. `judge` and `run --ref` both do."""
