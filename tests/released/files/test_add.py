# test-mode: standalone
# compute-kind: compute
# api-name: add
# api-kind: torch-function
# kernels: none
# oracle: catalogue add
# mutates: none
# operator: add.py
# style: pytorch
# testgen-options: {"device": "cpu", "style": "pytorch"}
# testgen-sources: 39aab18e246cb0f4
# testgen-format: 1
# testgen-digest: ad28ca15cac9ef32

"""Test of add, written by testgen.

Values are checked against add, copied below from testgen's catalogue.

Assumptions:
- the operator checks no dtype: testing float32, float16 and bfloat16
"""

import importlib.util
import inspect
import os
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

# ruff: noqa: E402, RUF100
HERE = Path(__file__).parent
OPERATOR = Path(os.environ.get("TESTGEN_OPERATOR") or HERE / "add.py")

from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
)
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import (
    TestCase,
    parametrize,
    run_tests,
    subtest,
)
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "cpu"


class Case(NamedTuple):
    id: str  # also seeds the inputs
    dtype: torch.dtype
    batch: tuple  # the leading dimensions
    N: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("aligned", torch.float32, batch=(2,), N=64,
         why="a power of two, so nothing is masked"),
    Case("long", torch.float32, batch=(4,), N=4096,
         why="a large power of two"),
    Case("ragged", torch.float32, batch=(3,), N=2500,
         why="long, and no power of two, so the last block is padded"),
    Case("one-short", torch.float32, batch=(3,), N=63,
         why="one short of a power of two"),
    Case("non-square", torch.float32, batch=(37,), N=13,
         why="small, with sizes that differ, so swapped axes show"),
    Case("size-1", torch.float32, batch=(1,), N=1,
         why="every size is as small as it can be"),
    Case("batch-is-1", torch.float32, batch=(1,), N=45,
         why="batch is 1 beside larger sizes"),
    Case("N-is-1", torch.float32, batch=(4,), N=1,
         why="N is 1 beside larger sizes"),
    Case("rank-1", torch.float32, batch=(), N=45,
         why="no leading dimension"),
    Case("rank-3", torch.float32, batch=(2, 2), N=45,
         why="two leading dimensions"),
    Case("ragged-float16", torch.float16, batch=(3,), N=2500,
         why="the ragged case in float16"),
    Case("ragged-bfloat16", torch.bfloat16, batch=(3,), N=2500,
         why="the ragged case in bfloat16"),
    Case("negative", torch.float32, batch=(4,), N=45, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("large", torch.float32, batch=(4,), N=45, values="large",
         why="large, so an overflow along the way shows"),
    Case("tied", torch.float32, batch=(4,), N=45, values="tied",
         why="many equal values and zeros"),
]
# fmt: on

VALUES = {
    "negative": lambda x: -x.abs() - 0.5,
    "large": lambda x: 100 * x,
    "tied": lambda x: x.round(),
}


def make_inputs(case, device):
    """Fresh arguments, which depend on the case alone."""
    rng = torch.Generator().manual_seed(zlib.crc32(case.id.encode()))
    draw = {"generator": rng, "device": "cpu"}

    def normal(*shape, dtype=case.dtype, values=None):
        x = torch.randn(shape, **draw)
        return (VALUES[values](x) if values in VALUES else x).to(dtype).to(device)

    x = normal(*case.batch, case.N, values=case.values)
    y = normal(*case.batch, case.N, values=case.values)
    return x, y


def run_operator(operator_api, x, y):
    return operator_api(x, y)


def add(x, y, alpha=1):
    """PyTorch's own add, of x and alpha * y."""
    return torch.add(x, y, alpha=alpha)


def reference(x, y):
    """What run_operator should return. The runner also calls it in float64."""
    return add(x, y)


@cache
def load_operator():
    root = OPERATOR.resolve().parent
    while (root / "__init__.py").is_file():
        root = root.parent
    sys.path += [str(OPERATOR.parent), str(root)]
    package = ".".join(OPERATOR.resolve().parent.relative_to(root).parts)
    name = f"{package}.operator_under_test".lstrip(".")
    spec = importlib.util.spec_from_file_location(name, OPERATOR)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.add


def cases_in(dtype):
    chosen = [case for case in CASES if case.dtype == dtype]
    return [subtest(case, name=case.id.replace("-", "_")) for case in chosen]


def samples_in(dtype):
    """Those of OpInfo's samples that the function's signature takes."""
    signature = inspect.signature(load_operator())
    torch.manual_seed(0)
    for op in op_db:
        # OpInfo wraps an operator that is random, or whose arguments it reorders.
        is_wrapped = "torch.testing" in str(getattr(op.op, "__module__", ""))
        if is_wrapped or op.has_nondeterministic_output:
            continue
        if op.full_name == "add" and op.supports_dtype(dtype, "cpu"):
            for number, sample in enumerate(op.sample_inputs("cpu", dtype)):
                args = (sample.input, *sample.args)
                try:  # the function's own defaults needn't be torch's
                    given = signature.bind(*args, **sample.kwargs).arguments
                    rest = (p for p in signature.parameters.values() if p.name not in given)
                    kwargs = sample.kwargs | {p.name: p.default for p in rest}
                    op(*args, **kwargs)
                except (TypeError, IndexError, RuntimeError):
                    continue
                if all(x.numel() for x in tree_leaves(args) if torch.is_tensor(x)):
                    yield subtest((op, args, kwargs), name=str(number))


def widened(x):
    if not x.is_floating_point():
        return x
    return x.detach().double().requires_grad_(x.requires_grad)


@pytest.mark.test_set_ci
class TestAdd(TestCase):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        torch._dynamo.reset()

    def hold(self, actual, expected, precise, dtype):
        actual = tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), actual)
        outputs = map(tree_leaves, (actual, expected, precise))
        for got, golden, exact in zip(*outputs, strict=True):
            if not (torch.is_tensor(golden) and golden.is_floating_point()):
                self.assertEqual(got, golden)
                continue
            # Within twice the reference's own error, and a few roundings more.
            used = [each for each in (golden.dtype, dtype) if each.is_floating_point]
            rtol = 4 * max(torch.finfo(each).eps for each in used) + 2**-15
            sizes = golden.detach().double().abs().nan_to_num(0, 0)
            errors = (golden - exact).detach().double().abs().nan_to_num(0, 0)
            atol = 2 * errors.max() + rtol * sizes.mean()
            self.assertEqual(got, golden, atol=atol.item(), rtol=rtol)

    def check(self, case, device):
        actual = run_operator(load_operator(), *make_inputs(case, device))
        expected = reference(*make_inputs(case, "cpu"))
        try:
            wide = tree_map_only(torch.Tensor, widened, make_inputs(case, "cpu"))
            precise = reference(*wide)
        except (AssertionError, RuntimeError):  # it doesn't take float64
            precise = expected
        self.hold(actual, expected, precise, case.dtype)

    @dtypes(torch.float32)
    @parametrize("case", cases_in(torch.float32))
    def test_float32(self, device, dtype, case):
        self.check(case, device)

    @dtypes(torch.float16)
    @parametrize("case", cases_in(torch.float16))
    def test_float16(self, device, dtype, case):
        self.check(case, device)

    @dtypes(torch.bfloat16)
    @parametrize("case", cases_in(torch.bfloat16))
    def test_bfloat16(self, device, dtype, case):
        self.check(case, device)

    if samples := list(samples_in(torch.float32)):

        @dtypes(torch.float32)
        @parametrize("sample", samples)
        def test_opinfo(self, device, dtype, sample):
            op, args, kwargs = sample
            moved = tree_map_only(torch.Tensor, lambda x: x.to(device), (args, kwargs))
            actual = load_operator()(*moved[0], **moved[1])
            wide = tree_map_only(torch.Tensor, widened, (args, kwargs))
            self.hold(actual, op(*args, **kwargs), op(*wide[0], **wide[1]), dtype)


instantiate_device_type_tests(TestAdd, globals(), only_for="cpu")
if not any(name.startswith("TestAdd") for name in list(globals())):
    raise RuntimeError("no test was made, since torch has no cpu device here")

if __name__ == "__main__":
    run_tests()
