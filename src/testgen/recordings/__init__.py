"""Recorded calls: keeping them, and working out from them which inputs are valid and what the reference is."""
