"""A pytest plugin that keeps a few of each test's parameter sets: small ones that differ the most."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from typing import Any, Protocol

import pytest

_FEWEST = 4
_MOST = 6
_AFFORDABLE = 1 << 22  # the product of a set's integers, unless the smallest set's is near that
_ALLOWANCE = 1 << 29  # the sum of those products, over one file's larger sets


class TestListener(Protocol):
    def start_test(self, test: str) -> None: ...

    def excuse(self) -> str | None: ...


class Sampler:
    def __init__(self, listener: TestListener) -> None:
        self._listener = listener

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        alike: dict[str, list[pytest.Item]] = defaultdict(list)
        for item in items:
            alike[item.nodeid.partition("[")[0]].append(item)
        kept = set(_within_allowance([_chosen(group) for group in alike.values()]))
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._listener.start_test(f"{item.path}::{item.nodeid.partition('::')[2]}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "call" and (excuse := self._listener.excuse()):
            report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, excuse)
            call.excinfo = None


def _parameters(item: pytest.Item) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in getattr(getattr(item, "callspec", None), "params", {}).items():
        is_shape = isinstance(value, tuple | list) and value and all(type(each) is int for each in value)
        found |= {f"{name}[{axis}]": size for axis, size in enumerate(value)} if is_shape else {name: value}
    return found


def _cost(item: pytest.Item) -> int:
    return math.prod(value for value in _parameters(item).values() if type(value) is int and value > 0)


def _traits(item: pytest.Item) -> dict[object, float]:
    """What a set shows, and how much that is worth. Two sizes that differ are surely two dimensions."""
    parameters = _parameters(item)
    sizes = {name: value for name, value in parameters.items() if type(value) is int}
    traits: dict[object, float] = {(a, "differs from", b): 2 for a in sizes for b in sizes if sizes[a] < sizes[b]}
    traits = {frozenset(key): worth for key, worth in traits.items()}  # type: ignore[call-overload]
    for name, value in parameters.items():
        traits[name, repr(value)] = 0.1 if isinstance(value, float) else 0.5 if name in sizes else 3
    return traits | {(name, "is no multiple of 8"): 2 for name, size in sizes.items() if size > 8 and size % 8}


def _is_skipped(item: pytest.Item) -> bool:
    conditions = (mark.args[0] for mark in item.iter_markers("skipif") if mark.args)
    return any(condition is True for condition in conditions) or any(map(item.get_closest_marker, ("skip", "xfail")))


def _within_allowance(groups: list[list[pytest.Item]]) -> Iterator[pytest.Item]:
    """Each test's first set, and then its other large ones in turn, for as long as their file's allowance lasts."""
    spent: Counter[object] = Counter()
    firsts = {group[0] for group in groups}
    for item in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups))):
        if _cost(item) <= _AFFORDABLE or item in firsts or spent[item.path] < _ALLOWANCE:
            spent[item.path] += _cost(item) if _cost(item) > _AFFORDABLE else 0
            yield item


def _chosen(items: list[pytest.Item]) -> list[pytest.Item]:
    ordered = sorted([item for item in items if not _is_skipped(item)] or items[:1], key=_cost)
    limit = max(_AFFORDABLE, 4 * _cost(ordered[0]))
    left = {item: _traits(item) for item in ordered if _cost(item) <= limit}
    chosen: list[pytest.Item] = []
    while left and len(chosen) < _MOST:
        best = max(left, key=lambda item: sum(left[item].values())) if chosen else ordered[0]
        shown = left.pop(best)
        if len(chosen) >= _FEWEST and sum(shown.values()) < 2:
            break
        chosen.append(best)
        left = {
            item: {key: worth for key, worth in traits.items() if key not in shown} for item, traits in left.items()
        }
    return chosen
