"""Runs Triton IR on the CPU with numpy, and watches every memory access. Imports neither torch nor Triton."""
