"""Notes the calls of entrypoints in each test, and leaves out the work that would take too long."""

import itertools
import math
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from testgen.model import suite
from testgen.model.promises import Tolerance
from testgen.model.words import REFERENCE_WORDS, words
from testgen.runtime.devices.device_backend import DeviceBackend
from testgen.runtime.harness.random_state import seed_everything
from testgen.runtime.recording import backward, comparisons, entry_calls, files, notes
from testgen.runtime.recording.entry_calls import EntryCall, EntryName
from testgen.runtime.recording.graph import Activation, CallSite, TensorUse, TorchStep, uses_in
from testgen.runtime.recording.tracer import Tracer
from testgen.runtime.suites.observer import Observer
from testgen.runtime.watch.interception import TorchFunction
from testgen.runtime.watch.observation import Observation

_LARGEST = 1 << 16  # elements in a tensor, in a test whose launches are emulated
_EMULATING = 8.0  # seconds that a file's tests with launches may take, before the rest have theirs left out
_MOST_CALLS = 8  # of one entrypoint in one test
_FAR = 0.1  # of the expected values' size: two tensors that differ by more aren't meant to be equal
_TEST = "TESTGEN_RECORDED_TEST"  # for the processes that a test starts
_REJECTIONS = (AssertionError, NotImplementedError, ValueError)


@dataclass(frozen=True)
class _Claim:
    """A comparison, before the test's end shows whether the two sides were meant to be equal."""

    entry: EntryCall
    expectation: comparisons.Expectation
    site: CallSite | None
    is_near: bool


class CallObserver(Observer):
    def __init__(self, backend: DeviceBackend, watch: Observation, timeout: float, budget: float) -> None:
        super().__init__(backend, watch, timeout, budget)
        watch.notes_calls = True
        self.tracer = Tracer(self)
        self._folder = Path(os.environ[suite.FOLDER])
        self._keys = itertools.count()
        self._spent: Counter[str] = Counter()
        self._test = os.environ.get(_TEST) or os.path.abspath(sys.argv[0])
        self._is_under_pytest = False
        self._saving = ExitStack()
        self._reset()
        backward.install(self._runs_backward)
        self.tracer.start()

    def pytest_plugin(self) -> object:
        from testgen.runtime.recording.selection import Sampler  # only a suite has pytest

        self._is_under_pytest = True
        self.tracer.stop()
        return Sampler(self)

    def _reset(self) -> None:
        self._calls: dict[Activation, EntryCall | None] = {}
        self._seen: Counter[object] = Counter()
        self._tolerance = Tolerance()
        self._has_backward = self._has_launched = False
        self._failure: BaseException | None = None
        self._claims: list[_Claim] = []
        self._roots: list[TensorUse] = []  # of backward passes
        self._twins: list[tuple[TensorUse, TensorUse]] = []  # two of them that have one shape
        self._implied: list[_Claim] = []
        self._started = time.process_time()
        self.watch.skips_launches = False
        self._saving.close()

    def start_test(self, test: str) -> None:
        self._reset()
        self._test = os.environ[_TEST] = test
        if self._spent[test.partition("::")[0]] > _EMULATING:
            self._cut_short()
        seed_everything()  # so that a test with no seed of its own gives the same recording again
        self.tracer.start()

    def begin(self) -> None:
        super().begin()
        if not self._is_under_pytest:  # whose plugin says when a test starts, so that imports aren't traced
            self.start_test(self._test)

    @property
    def is_cut_short(self) -> bool:
        return self.watch.skips_launches and (self._has_launched or self._has_backward)

    def end(self) -> None:
        super().end()
        if self._has_launched and not self.watch.skips_launches:
            self._spent[self._test.partition("::")[0]] += time.process_time() - self._started  # type: ignore[assignment]
        self._started = time.process_time()
        with torch._C.DisableTorchFunction():
            self._conclude()
        self.tracer.stop()
        self._saving.close()
        self._calls = {}

    def excuse(self) -> str | None:
        return "its calls were noted, and its kernels were left out" if self.is_cut_short else None

    def _conclude(self) -> None:
        error = self._failure
        claimed = [claim.entry for claim in self._claims]
        for claim in *self._claims, *(each for each in self._implied if each.entry not in claimed):
            # A test may also assert that two results differ. Stand-ins are made equal, so then such a test fails.
            has_failed = isinstance(error, AssertionError) and _ends_at(claim.site)
            if (not has_failed) if self.watch.skips_launches else (claim.is_near or has_failed):
                claim.entry.held.append(claim.expectation)
        self._claims, self._implied = [], []
        entries = {activation: entry for activation, entry in self._calls.items() if entry}
        for activation, entry in entries.items():
            with self._shielded():
                entry.with_reference(entries)
            tolerance = self._tolerance if entry.held and self._tolerance != Tolerance() else None
            # No gradient passes through a helper that an autograd function calls.
            is_tracked = activation.has_grad_mode or entry.name.api.endswith(".apply")
            entry.call = replace(entry.call, has_backward=self._has_backward and is_tracked, tolerance=tolerance)
            # A test may expect an error, and an operator may turn an input away.
            is_valid = entry.error is None or (entry.error is error and not isinstance(error, _REJECTIONS))
            suite.record(self._folder, "call", entry.noted(is_valid=is_valid))

    # What the watch and the interceptor tell of.

    def launching(self, tensors: Sequence[torch.Tensor]) -> None:
        for _, activation in self.tracer.frames:
            activation.has_launched = True
            if activation not in self._calls:
                self._note(activation)
        self._has_launched = True
        if any(tensor.numel() > _LARGEST for tensor in tensors):
            self._cut_short()
        self.tracer.launching(tensors, is_left_out=self.watch.skips_launches)

    def found(self, finding: object) -> None:
        """`gen` reports faults, on cases that it can shrink."""

    def before(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tracer.before(func, args, kwargs)

    def after(self, func: TorchFunction, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        super().after(func, args, kwargs, result)
        self.tracer.after(args, kwargs, result)

    def raised(self, error: Exception) -> None:
        super().raised(error)
        self.tracer.raised()

    def _runs_backward(self) -> bool:
        self._has_backward = True
        return not self.watch.skips_launches

    def _cut_short(self) -> None:
        """No launch or backward pass runs from here on, so autograd needn't keep a long loop's every tensor."""
        if not self.backend.native and not self.watch.skips_launches:
            self.watch.skips_launches = True
            if torch._C._current_graph_task_id() < 0:  # a backward pass restores the hooks as it ends
                self._saving.enter_context(torch.autograd.graph.saved_tensors_hooks(lambda _: None, _lost))

    # What the tracer tells of.

    def entered(self, activation: Activation) -> None:
        if self._calls and (step := comparisons.as_comparison(activation)):
            given = zip(activation.arguments.values(), activation.live.values(), strict=True)
            self.stepping(step, tuple(value for noted, value in given if isinstance(noted, TensorUse)))

    def left(self, activation: Activation, result: Any, error: BaseException | None) -> None:
        if activation.caller is None and error is not None:
            self._failure = error
        if activation not in self._calls and _is_called_by_test(activation) and (error or notes.holds_tensor(result)):
            self._note(activation)
        if entry := self._calls.get(activation):
            entry.error = error
            if error is None:
                entry.call = replace(entry.call, result=notes.note_of(result, None))
            else:
                suite.record(self._folder, "call", entry.noted(is_valid=False))

    def stepping(self, step: TorchStep, args: tuple[Any, ...]) -> None:
        if any(math.prod(use.shape) > _LARGEST for use in uses_in(step.args)):
            self._cut_short()
        if step.name in ("backward", "grad") and (root := next(uses_in(step.args), None)):
            self._twins += [(root, other) for other in self._roots if other.shape == root.shape][-1:]
            self._roots.append(root)
        pair = self._calls and comparisons.compared(step)
        if not pair or (step.site and any(map(self._is_in_operator, step.site.activation.lineage))):
            return
        with self._shielded():
            self._compare(step, pair, args)

    def _compare(self, step: TorchStep, pair: tuple[TensorUse, TensorUse], args: tuple[Any, ...]) -> None:
        site = comparisons.outermost(step)
        self._tolerance = self._tolerance.joined(comparisons.tolerance_at(step))
        for side, (actual, expected) in enumerate((pair, pair[::-1])):
            claims = list(self._claims_of(actual, expected, site))
            if comparisons.is_stated(step) or expected.origin.inner or expected.origin.step:
                self._claims += claims
            if self.is_cut_short and (actual.origin.is_stand_in or any(each.entry.launches for each in claims)):
                notes.overwrite(args[side], args[1 - side])  # so that the test goes on to its other comparisons
        # A test that compares only gradients still says that the two results which they come from are alike.
        for twins in self._twins:
            self._implied += [*self._claims_of(*twins, site), *self._claims_of(*twins[::-1], site)]
        self._twins = []

    def _claims_of(self, actual: TensorUse, expected: TensorUse, site: CallSite | None) -> Iterator[_Claim]:
        for expectation in comparisons.expectations(actual, expected):
            if entry := self._calls.get(expectation.call):
                yield _Claim(entry, expectation, site, _is_near(actual, expected))

    def _is_in_operator(self, activation: Activation) -> bool:
        return bool(self._calls.get(activation)) and not _is_test_code(activation)

    def _note(self, activation: Activation) -> None:
        self._calls[activation] = None
        name = entry_calls.entry_name(activation)
        if name is None or not self._is_wanted(activation, name):
            return
        key = f"{os.getpid()}-{next(self._keys)}"
        with self._shielded():
            if entry := entry_calls.begin(activation, name, self.tracer, self._test, key):
                self._calls[activation] = entry
                suite.record(self._folder, "call", entry.noted())  # the test may not reach its end

    @contextmanager
    def _shielded(self) -> Iterator[None]:
        """A fault of ours on one odd value mustn't fail the project's test, or lose the other calls."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            test = os.path.basename(self._test).partition("[")[0]
            suite.record(
                self._folder, "gap", f"through a fault in testgen, {test} is noted only in part: {error!r:.200}"
            )

    def _is_wanted(self, activation: Activation, name: EntryName) -> bool:
        """A file's own helpers are no entrypoints, and a loop repeats one kind of call."""
        callers = (each.code for each in activation.lineage if each is not activation and files.name_of(each.code))
        is_helper = not activation.built and any(code.co_filename == activation.code.co_filename for code in callers)
        if not activation.has_launched and REFERENCE_WORDS.intersection(words(f"{Path(name.file).stem} {name.api}")):
            return False
        if _is_test_code(activation):
            if not _holds_kernel(activation.namespace):
                return False
        elif is_helper and not name.api.endswith(".apply"):
            return False
        outline = repr(list(map(_outline, activation.arguments.values())))
        self._seen[name, outline] += 1
        self._seen[name] += self._seen[name, outline] == 1
        return self._seen[name, outline] <= 2 and self._seen[name] <= _MOST_CALLS


def _lost(_: object) -> torch.Tensor:
    raise RuntimeError("testgen record keeps no tensors for a backward pass that it leaves out")


def _is_test_code(activation: Activation) -> bool:
    *_, root = activation.lineage
    file = activation.code.co_filename
    return files.is_test_file(file) or file == root.code.co_filename


def _holds_kernel(namespace: dict[str, Any]) -> bool:
    """A script may hold its operator as well as its test."""
    kinds = (base for value in namespace.values() for base in type(value).__mro__)
    return any(str(kind.__module__).startswith(("triton.runtime", "tilelang.")) for kind in kinds)


def _outline(argument: Any) -> object:
    if isinstance(argument, TensorUse):
        return argument.shape, argument.dtype
    return argument if type(argument) in (bool, int, str) else type(argument)


def _is_called_by_test(activation: Activation) -> bool:
    """Such a function may be an operator with no kernel, or one that fails before its first."""
    callers = (each for each in activation.lineage if each is not activation and files.name_of(each.code))
    caller = next(callers, activation.caller)
    return caller is not None and _is_test_code(caller) and not _is_test_code(activation)


def _ends_at(site: CallSite | None) -> bool:
    """Whether an exception left the statement that made this call."""
    if site is None or not site.activation.failed_at:
        return False
    file = site.activation.code.co_filename
    return files.statements_at(file, site.line) == files.statements_at(file, site.activation.failed_at)


def _is_near(actual: TensorUse, expected: TensorUse) -> bool:
    if actual.sample is None or expected.sample is None:
        return False
    ours, theirs = (each.to(torch.complex128).nan_to_num(0, 0, 0) for each in (actual.sample, expected.sample))
    return bool((ours - theirs).norm() <= _FAR * theirs.norm() + 1e-6)
