"""What the wrong elements of an output have in common, in words and as a small map."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from testgen.model.findings import ErrorMap
from testgen.model.launch import Launch
from testgen.model.words import listing

_MAP_ROWS = 32
_MAP_COLUMNS = 64
_LEVELS = (1, 10, 1000, 1e300)  # times the allowed error, above which a cell is 1, 2, 3 and 4
_MOST = 0.8  # of a region: a wrong element is now and then right by chance
_FEW = 3


@dataclass(frozen=True)
class Miss:
    """One output that is wrong."""

    actual: torch.Tensor
    expected: torch.Tensor
    ratio: torch.Tensor  # each element's error over what is allowed


def error_map(miss: Miss) -> ErrorMap:
    ratio = miss.ratio.numpy()
    rows = ratio.reshape(-1, ratio.shape[-1] if ratio.ndim else 1)
    for axis, most in enumerate((_MAP_ROWS, _MAP_COLUMNS)):
        count = min(rows.shape[axis], most)
        rows = np.maximum.reduceat(rows, np.arange(count) * rows.shape[axis] // count, axis)
    levels = np.searchsorted(_LEVELS, rows)
    return ErrorMap(tuple(ratio.shape), tuple("".join(".1234"[level] for level in row) for row in levels))


def describe(miss: Miss, launches: Sequence[Launch]) -> str:
    """Empty if nothing stands out."""
    wrong = miss.ratio.numpy() > 1
    blocks = {
        name: size
        for launch in launches
        for name, size in launch.config.items()
        if type(size) is int and size > 1 and re.search(r"(?i)block|tile|chunk|^B[A-Z]$", name)
    }
    places = _places(wrong, blocks) if wrong.size > 1 and wrong.any() else ""
    if places and _spares_only_zeros(miss):
        places = "wherever the expected value isn't 0"
    return "; ".join(filter(None, [places, _values(miss, torch.from_numpy(np.asarray(wrong)))]))


def _spares_only_zeros(miss: Miss) -> bool:
    """Then the places follow the inputs, and say nothing of the kernel: a wrong factor leaves a zero right."""
    spared = miss.expected[miss.ratio <= 1]
    return bool(spared.numel() and (spared == 0).all() and (miss.expected[miss.ratio > 1] != 0).all())


def _places(wrong: np.ndarray, blocks: Mapping[str, int]) -> str:
    if wrong.all():
        return "everywhere"
    hit = [np.asarray(wrong.any(tuple({*range(wrong.ndim)} - {axis}))) for axis in range(wrong.ndim)]
    density = wrong.sum() / np.prod([each.sum() for each in hit])  # in the box around them
    is_dense = density >= _MOST
    if not is_dense and (triangle := _triangle(wrong)):
        return triangle
    parts: list[str] = []
    notes: list[str] = []
    is_clear = True
    is_narrowed = False  # along some axis
    for axis in reversed(range(wrong.ndim)):
        words, note = _along(hit[axis], _noun(axis, wrong.ndim), blocks)
        is_clear &= bool(words) or _is_nearly_whole(hit[axis])
        if words:
            is_narrowed = True
            parts.append(words)
        elif is_dense and axis == wrong.ndim - 2 and len(hit[axis]) > 1 and hit[axis].all():
            parts.append("every row")
        if note and note not in notes:
            notes.append(note)
    if wrong.ndim > 1:
        words, note = _along(wrong.ravel(), "element", blocks)
        is_box = is_clear and density > 0.97
        if words and (not is_box or (note and not notes)):  # or a block size explains only this view
            return f"{words}, counted flat; {note}" if note else f"{words}, counted flat"
    if not is_narrowed:
        return "nearly everywhere" if wrong.mean() >= _MOST else "scattered"
    region = " of ".join(parts)
    if not (is_dense and is_clear):
        region = f"within {region}"
    return "; ".join([region, *notes])


def _noun(axis: int, rank: int) -> str:
    return "element" if rank == 1 else {1: "column", 2: "row"}.get(rank - axis, f"dimension-{axis} slice")


def _along(hit: np.ndarray, noun: str, blocks: Mapping[str, int]) -> tuple[str, str]:
    """Which indices of one axis, and the block size that explains it."""
    indices = np.flatnonzero(hit)
    length = len(hit)
    count = len(indices)
    first = int(indices[0])
    end = int(indices[-1]) + 1
    if _is_nearly_whole(hit):
        return "", ""
    is_run = count == end - first or (count >= _MOST * (end - first) and count > 8 and not _period(hit))
    some = noun if end - first == 1 else f"{end - first} {noun}s"
    if is_run and end == length:
        tail = _named(blocks, noun, [size for size in blocks.values() if first % size == 0 and end - first <= size])
        return f"the last {some}", tail or _named(blocks, noun, [first])
    if is_run and first == 0:
        return f"the first {some}", _named(blocks, noun, [size for size in blocks.values() if end % size == 0])
    if period := _period(hit):
        words, _ = _along(hit[:period], noun, {})
        return (f"{words} of every {period}", _named(blocks, noun, [period])) if words else ("", "")
    if count <= _FEW:
        nouns = f"{noun}s" if count > 1 else noun
        return f"{nouns} {listing(indices.tolist())}", ""
    aligned = [size for size in blocks.values() if first % size == 0 and end % size == 0]
    return (f"{noun}s {first} to {end - 1}", _named(blocks, noun, aligned)) if is_run else ("", "")


def _is_nearly_whole(hit: np.ndarray) -> bool:
    return bool(hit.all() or (hit[0] and hit[-1] and hit.mean() >= _MOST and not _period(hit)))


def _period(hit: np.ndarray) -> int | None:
    starts = np.flatnonzero(hit[1:] & ~hit[:-1])
    ends = np.flatnonzero(~hit[1:] & hit[:-1])
    for edges in starts, ends:
        if len(edges) < 2:
            continue
        period = int(edges[1] - edges[0])
        if (hit[period:] == hit[:-period]).all():
            return period if len(hit) >= 2 * period else None
    return None


def _named(blocks: Mapping[str, int], noun: str, sizes: list[int]) -> str:
    """The largest of these block sizes. By custom N counts columns and M rows, which settles a tie."""
    names = [name for name, size in blocks.items() if size == max(sizes, default=0)]
    usual = [name for name in names if name[-1].upper() == {"column": "N", "row": "M"}.get(noun)]
    if not names:
        return ""
    name = (usual or names)[0]
    return f"{name} is {blocks[name]}"


def _triangle(wrong: np.ndarray) -> str:
    if wrong.ndim < 2 or min(wrong.shape[-2:]) < 4:
        return ""
    plane = np.asarray(wrong.reshape(-1, *wrong.shape[-2:]).any(0))
    rows, columns = np.indices(plane.shape)
    sides = {"on": rows == columns, "above": rows < columns, "below": rows > columns}
    sides |= {"on and above": rows <= columns, "on and below": rows >= columns}
    for side, area in sides.items():
        if not plane[~area].any() and plane[area].mean() >= _MOST:
            return f"{side} the diagonal"
    return ""


def _values(miss: Miss, wrong: torch.Tensor) -> str:
    if miss.actual.is_complex() or int(wrong.sum()) < 2:
        return ""
    return next(_likenesses(miss.actual.double()[wrong], miss.expected.double()[wrong]), "")


def _likenesses(got: torch.Tensor, expected: torch.Tensor) -> Iterator[str]:
    if got.isnan().all():
        yield "all are NaN"
    if (got == got[0]).all():
        yield f"all are {got[0].item():.6g}"
    if not got.isfinite().any():
        yield "none is finite"
    if len(got) > _FEW and expected.std() > 0:
        factors = got / expected
        offsets = got - expected
        if _is_constant(factors - 1):
            yield f"each is {factors.median().item():.4g} times what it should be"
        if _is_constant(offsets):
            yield f"each is too {'high' if offsets[0] > 0 else 'low'} by {offsets.median().abs().item():.4g}"


def _is_constant(values: torch.Tensor) -> bool:
    middle = values.median()
    return bool(((values - middle).abs() <= 0.02 * middle.abs()).all() and middle.isfinite() and middle != 0)
