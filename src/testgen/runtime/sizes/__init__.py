"""Looks for faults at sizes that no case can have, by calling the operator on tensors without memory."""
