"""Triton: the hooks that catch its launches, an emulator of its IR, and compiling for an absent GPU."""
