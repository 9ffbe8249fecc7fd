"""The raw data of a comparison: written as bytes and JSON, and read back."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.launch import Launch
from testgen.model.run import RecordedComparison
from testgen.runtime import trees
from testgen.runtime.accuracy import Comparison, Standard, pattern


def mismatches(comparison: Comparison, against: str, launches: list[Launch]) -> list[Finding]:
    return [_mismatch(fault, against, launches) for fault in comparison.faults]


def _mismatch(comparison: Comparison, against: str, launches: list[Launch]) -> Finding:
    message = comparison.message
    error_map = None
    if against == "baseline":
        message = f"against the baseline, {message}"
    if comparison.miss is not None:
        error_map = pattern.error_map(comparison.miss)
        if common := pattern.describe(comparison.miss, launches):
            message += f"\nwhere: {common}"
    return Finding(
        Code.MISMATCH, message, error_map=error_map, difference=comparison.difference, extent=comparison.extent
    )


def capture(
    folder: Path, actual: Any, golden: Any, standard: Standard, comparison: Comparison, **details: Any
) -> RecordedComparison:
    def encoded(tree: Any) -> Any:
        return encode(trees.snapshot(tree), partial(_stored, folder))

    known = standard.calibration
    return RecordedComparison(
        case_id=None,
        compute=standard.compute,
        tf32=standard.tf32,
        shortcuts=standard.shortcuts,
        dtype_close=standard.dtype_close,
        policy=standard.policy,
        accuracy=standard.accuracy,
        tolerance=standard.tolerance if comparison.tolerated else None,
        message=comparison.message,
        error_ratio=comparison.error_ratio,
        actual=encoded(actual),
        reference=encoded(golden),
        inputs=encoded(standard.inputs),
        calibration=known and encoded((known.exact, known.spread)),
        **details,
    )


def _stored(folder: Path, data: bytes) -> str:
    digest = hashlib.sha256(data).hexdigest()
    try:
        folder.mkdir(exist_ok=True)
        (folder / digest).write_bytes(data)
    except OSError as error:
        (folder / digest).unlink(missing_ok=True)
        raise FindingError(Code.DISK_FULL, f"can't keep a tensor for the report: {error.strerror}") from None
    return digest


def fetched(folder: Path, digest: str) -> bytes:
    if not digest.isalnum():
        raise ValueError(f"{digest[:80]} is no digest")
    return (folder / digest).read_bytes()


def encode(tree: Any, keep: Callable[[bytes], str]) -> Any:
    """`keep` gives the text that stands for a tensor's bytes."""
    if isinstance(tree, torch.Tensor):
        text = keep(trees.bits(tree).numpy().tobytes())
        return {"tensor": text, "dtype": str(tree.dtype).removeprefix("torch."), "shape": list(tree.shape)}
    if isinstance(tree, dict):
        return {"mapping": [[encode(key, keep), encode(item, keep)] for key, item in tree.items()]}
    if isinstance(tree, tuple | list):
        return [encode(item, keep) for item in tree]
    if isinstance(tree, float):
        return {"float": tree.hex()}
    if isinstance(tree, complex):
        return {"complex": [tree.real.hex(), tree.imag.hex()]}
    return tree if tree is None or type(tree) in (bool, int, str) else {"object": repr(tree)}


def decode(node: Any, fetch: Callable[[str], bytes]) -> Any:
    match node:
        case {"tensor": str(text), "dtype": str(name), "shape": list(shape), **rest} if not rest:
            data = bytearray(fetch(text))
            dtype = vars(torch)[name]
            return (torch.frombuffer(data, dtype=dtype) if data else torch.zeros(0, dtype=dtype)).reshape(shape)
        case {"mapping": list(pairs), **rest} if not rest:
            return {decode(key, fetch): decode(item, fetch) for key, item in pairs}
        case {"float": str(text), **rest} if not rest:
            return float.fromhex(text)
        case {"complex": [str(real), str(imaginary)], **rest} if not rest:
            return complex(float.fromhex(real), float.fromhex(imaginary))
        case {"object": str(text), **rest} if not rest:
            return f"<{text}>"
        case list():
            return tuple(decode(item, fetch) for item in node)
        case None | int() | str():
            return node
    raise ValueError(f"{str(node)[:80]} is no value that a report can hold")
