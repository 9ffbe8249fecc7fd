"""Runs Triton IR on the machine, with numpy. Imports neither torch nor Triton."""
