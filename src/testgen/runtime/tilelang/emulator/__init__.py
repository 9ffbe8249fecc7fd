"""Executes TileLang's tile-level IR with numpy: one block at a time, and all turns of a `T.Parallel` at once.

The IR is what `T.prim_func` builds in TileLang 0.1.16, before any pass. Each node becomes a closure over a `Frame`.
"""
