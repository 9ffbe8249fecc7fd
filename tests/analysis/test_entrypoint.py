"""Which definition is the operator, in the forms that real files take."""

import pytest
from support import BARE, CORRECT, IMPORTS, KERNEL, WRAPPER, edited, write

LAUNCH = "blend_kernel[(triton.cdiv(n, 64),)]"
PRIVATE = BARE.replace("def frob(", "def _launch(")
FUNCTION = """
class Frob(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        return _launch(x, y)

    @staticmethod
    def backward(ctx, grad):
        return grad, 2 * grad
"""
MODULE = """
class Model(torch.nn.Module):
    def forward(self, x, y):
        return frob(x, y)
"""


def decorated(*lines):
    return edited(BARE, "@triton.jit\n", "".join(f"{line}\n" for line in lines))


FROB = {
    "plain": BARE,
    "aliased-imports": BARE.replace("import triton\n", "import triton as tr\n").replace("@triton.", "@tr."),
    "imported-jit": decorated("from triton import jit as compiled", "@compiled"),
    "assigned-jit": decorated("jit = triton.jit", "@jit"),
    "jit-with-options": decorated("@triton.jit(do_not_specialize=['n'])"),
    "autotune": decorated("@triton.autotune([triton.Config({})], key=['n'])", "@triton.jit"),
    "heuristics": decorated("@triton.heuristics({'EVEN': lambda a: a['n'] % 2})", "@triton.jit"),
    "vendor-decorator": decorated("from flag_gems.utils import libentry", "@libentry()", "@triton.jit"),
    "vendor-jit": decorated("import vendor", "@vendor.compile_kernel"),
    "jit-by-call": decorated() + "blend_kernel = triton.jit(blend_kernel)\n",
    "guarded-import": edited(
        BARE, "import triton\n", "try:\n    import triton\nexcept ImportError:\n    triton = None\n"
    ),
    "launch-through-helper": PRIVATE + "def frob(x, y):\n    return _launch(x, y)\n",
    "launch-through-alias": edited(BARE, LAUNCH, "run[(1,)]") + "run = blend_kernel\n",
    "launch-through-local": edited(BARE, LAUNCH, "k = blend_kernel; k[(1,)]"),
    "launch-through-table": edited(BARE, LAUNCH, "KERNELS['a'][(1,)]") + "KERNELS = {'a': blend_kernel}\n",
    "launch-through-filled-table": edited(BARE, LAUNCH, "KERNELS['a'][(1,)]")
    + "KERNELS = {}\nKERNELS['a'] = blend_kernel",
    "launch-through-instance": edited(BARE, LAUNCH, "runner.go")
    + "class Runner:\n    def go(self, *a, **k):\n        blend_kernel[(1,)](*a, **k)\nrunner = Runner()\n",
    "wrap-triton": edited(BARE, LAUNCH, "torch.library.wrap_triton(blend_kernel)[(1,)]"),
    "nested-kernel": IMPORTS + "def frob(x, y):" + KERNEL.replace("\n", "\n    ") + "blend_kernel[(1,)](x, y)\n",
    "apply-alias": PRIVATE + FUNCTION + "frob = Frob.apply\n",
    "two-apply-aliases": PRIVATE + FUNCTION + "frob = Frob.apply\nfrob_too = Frob.apply\n",
    "function-over-apply": PRIVATE + FUNCTION + "def frob(x, y):\n    return Frob.apply(x, y)\n",
    "compiled-alias": PRIVATE + "frob = torch.compile(_launch)\n",
    "all": BARE + WRAPPER.replace("frob", "other") + "__all__ = ['frob']\n",
    "all-extended": BARE + WRAPPER.replace("frob", "other") + "__all__ = []\n__all__ += ['frob']\n",
    "private-twin": BARE + WRAPPER.replace("frob", "_other"),
    "backward-beside": BARE + WRAPPER.replace("frob", "frob_bwd"),
    "redefined": BARE + WRAPPER,
    "reference": CORRECT,
    "reference-as-fallback": edited(
        CORRECT, "    x, y = x.c", "    if not x.is_cuda: return frob_reference(x, y)\n    x, y = x.c"
    ),
    "get-inputs": BARE + "def get_inputs():\n    return [torch.rand(3)] * 2\ndef get_init_inputs():\n    return []\n",
    "test": BARE + "def test_frob(n):\n    return frob(torch.rand(n), torch.rand(n))\n",
    "test-of-the-kernel": BARE + "def test_kernel(n):\n    x = torch.rand(n)\n    blend_kernel[(1,)](x, x, x, n, 64)\n",
    "unnamed-test": BARE + "def go(x):\n    assert torch.allclose(frob(x, x), 3 * x)\n",
    "unnamed-exact-test": BARE + "def go(n):\n    x = torch.rand(n)\n    assert torch.equal(frob(x, x), 3 * x)\n",
    "checker": BARE + "def check_result(x):\n    return (frob(x, x) - 3 * x).abs().max() < 1e-3\n",
    "error-report": CORRECT + "def max_error(x):\n    return (frob(x, x) - frob_reference(x, x)).abs().max()\n",
    "benchmark": BARE + "@triton.testing.perf_report([])\ndef speed(n):\n    return frob(n, n)\n",
    "hand-timed": BARE
    + "import time\ndef measure(x):\n    t = time.time()\n    frob(x, x)\n    return time.time() - t\n",
    "logs-its-time": PRIVATE
    + "import time\ndef frob(x, y):\n    z = _launch(x, y)\n    print(time.time())\n    return z\n",
    "event-timed": BARE
    + "def latency(x):\n    a = torch.cuda.Event(True)\n    frob(x, x)\n    return a.elapsed_time(a)\n",
    "main": BARE + "def main(argv):\n    frob(*argv)\nif __name__ == '__main__':\n    main([])\n",
    "test-class": BARE + "class TestFrob:\n    @staticmethod\n    def one(x):\n        assert frob(x, x).any()\n",
}


@pytest.mark.parametrize("form", FROB)
def test_finds_the_wrapper(analyse, form):
    operator = analyse(FROB[form])
    assert (operator.api_name, operator.api_kind) == ("frob", "triton-wrapper")
    assert [kernel.name for kernel in operator.kernels] == ["blend_kernel"]


OP = "@torch.library.custom_op('ns::frob', mutates_args=())\ndef frob("
OTHERS = {
    "apply": (PRIVATE + FUNCTION, "Frob.apply", "triton-wrapper"),
    "only-private": (PRIVATE, "_launch", "triton-wrapper"),
    "module": (BARE + MODULE, "Model", "torch-module"),
    "module-with-defaults": (BARE + MODULE + "    def __init__(self, a=1, *b, **c): pass\n", "Model", "torch-module"),
    "derived-module": (BARE + MODULE + "class Derived(Model): pass\n", "Derived", "torch-module"),
    "model-new": (
        BARE + MODULE.replace("frob(x, y)", "x + 2 * y") + MODULE.replace("Model", "ModelNew"),
        "ModelNew",
        "torch-module",
    ),
    "custom-op": (
        edited(BARE, "def frob(", OP) + "@frob.register_fake\ndef _(x, y):\n    return torch.empty_like(x)\n",
        "frob",
        "triton-wrapper",
    ),
    "through-torch-ops": (
        edited(BARE, "def frob(", OP) + "def public(x, y):\n    return torch.ops.ns.frob(x, y)\n",
        "public",
        "torch-function",
    ),
    "library-impl": (
        PRIVATE + "lib = torch.library.Library('ns', 'DEF')\nlib.impl('frob', _launch, 'CUDA')\n"
        "def public(x, y):\n    return torch.ops.ns.frob.default(x, y)\n",
        "public",
        "torch-function",
    ),
    "named-like-a-check": (PRIVATE + "def compare(x, y):\n    return _launch(x, y)\n", "compare", "triton-wrapper"),
    "in-place-check": (
        BARE.replace("def frob(x, y)", "def check_finite(x, y)").replace("    return out\n", ""),
        "check_finite",
        "triton-wrapper",
    ),
    "named-like-a-reference": (BARE.replace("frob", "naive_frob"), "naive_frob", "triton-wrapper"),
}


@pytest.mark.parametrize("form", OTHERS)
def test_other_entrypoints(analyse, form):
    source, name, kind = OTHERS[form]
    operator = analyse(source)
    assert (operator.api_name, operator.api_kind) == (name, kind)
    assert [kernel.name for kernel in operator.kernels] == ["blend_kernel"]


def test_a_file_without_kernels(analyse):
    operator = analyse("import torch_npu\ndef frob(x):\n    return torch_npu.npu_frob(x)\n")
    assert (operator.api_kind, operator.kernels, operator.device) == ("torch-function", (), "npu")


def test_tilelang(analyse):
    source = """
    import tilelang
    import tilelang.language as T

    @tilelang.jit(out_idx=[-1])
    def build(n):
        @T.prim_func
        def main(a: T.Tensor((n,), "float32"), b: T.Tensor((n,), "float32")):
            T.copy(a, b)
        return main

    def frob(x):
        return build(len(x))(x)
    """
    operator = analyse(source)
    assert (operator.api_name, operator.api_kind) == ("frob", "tilelang-wrapper")


def test_device_helpers_and_idle_kernels_are_not_listed(analyse):
    helper = "@triton.jit\ndef double(v):\n    return 2 * v\n"
    operator = analyse(edited(BARE, "2 * y", "double(y)"), helper, KERNEL.replace("blend", "idle"))
    assert ([kernel.name for kernel in operator.kernels], operator.device_helpers) == (["blend_kernel"], ("double",))


@pytest.mark.parametrize(
    ("statement", "kernel"),
    [
        ("from kernels import blend_kernel", "blend_kernel"),
        ("from .kernels import blend_kernel as k", "k"),
        ("from kernels import *", "blend_kernel"),
        ("from . import kernels", "kernels.blend_kernel"),
        ("import pkg.kernels", "pkg.kernels.blend_kernel"),
        ("from ..pkg.kernels import blend_kernel", "blend_kernel"),
    ],
)
def test_kernels_in_a_sibling_module(analyse, tmp_path, statement, kernel):
    write(tmp_path / "pkg/kernels.py", IMPORTS, KERNEL, "from op import *\n")
    operator = analyse(IMPORTS, statement, WRAPPER.replace("blend_kernel", kernel), name="pkg/op.py")
    assert [(k.name, str(k.location)) for k in operator.kernels] == [("blend_kernel", "kernels.py:7")]


NEEDY = BARE + MODULE + "    def __init__(self, width): pass\n"
REFUSALS = {
    "only-kernels": (IMPORTS + KERNEL, None, "no-entrypoint", "lacks an operator API"),
    "only-a-test": (IMPORTS + KERNEL + "def test(n):\n    blend_kernel[(1,)](n)\n", None, "no-entrypoint", "lacks"),
    "only-a-reference": (IMPORTS + KERNEL + "def ref(x):\n    return x\n", None, "no-entrypoint", "lacks"),
    "constructor": (NEEDY, None, "constructor-arguments", "width"),
    "inherited-constructor": (NEEDY + "class Derived(Model): pass\n", None, "constructor-arguments", "width"),
    "library-constructor": (BARE + MODULE.replace("nn.Module", "nn.Linear"), None, "constructor-arguments", "Linear"),
    "dataclass-constructor": (
        "from dataclasses import dataclass\n" + BARE + "@dataclass" + MODULE + "    width: int\n    eps: float = 1.0\n",
        None,
        "constructor-arguments",
        "width",
    ),
    "tie": (BARE + WRAPPER.replace("frob", "other"), None, "ambiguous-entrypoint", "frob and other"),
    "no-torch": ("def add(a, b):\n    return a + b\n", None, "no-operator", "holds no kernel"),
    "api-is-a-kernel": (BARE, "blend_kernel", "no-entrypoint", "is a kernel"),
    "api-is-unknown": (BARE, "absent", "usage", "no such name"),
    "api-is-empty": (BARE, "", "usage", "no such name"),
    "api-is-code": (BARE, "frob.x()", "usage", "no such name"),
    "api-is-a-constant": (BARE + "N = 3\n", "N", "usage", "isn't a function"),
}


@pytest.mark.parametrize("form", REFUSALS)
def test_refusals(analyse, form):
    source, api, code, words = REFUSALS[form]
    refusal = analyse(source, api=api).refusal
    assert refusal.code == code
    assert words in refusal.message


def test_the_ways_past_a_constructor(analyse):
    advice = analyse(NEEDY).refusal.next
    assert "--api" in advice and "--init-inputs" in advice
    assert analyse(NEEDY, api="frob").api_name == "frob"
    assert analyse(NEEDY, init_inputs=True).api_name == "Model"


@pytest.mark.parametrize("api", ["Frob", "Frob.apply"])
def test_naming_an_autograd_function(analyse, api):
    assert analyse(PRIVATE, FUNCTION, "frob = Frob.apply\n", api=api).api_name == "Frob.apply"
