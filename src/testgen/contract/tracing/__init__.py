"""Walks a wrapper and its kernels with symbolic sizes, and records what they demand of their inputs.

Nothing of the operator is executed: this is an interpreter of our own over the syntax tree, and whatever it
doesn't understand becomes UNKNOWN. Where that may lose something, the trace notes the statement and the reason.
"""
