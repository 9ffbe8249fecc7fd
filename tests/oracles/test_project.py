"""References that lie elsewhere in the project, or are given by an importable name."""

import pytest
from support import BARE, edited, gen, warm, write

NAIVE = "def naive_frob(x, y):\n    return x + 2 * y\n"
OWN_TEST = """\
import torch
from lib import frob

def torch_frob(x, y):
    return x + 2 * y

def test_frob():
    x = torch.randn(8, device="cuda")
    assert torch.allclose(frob(x, x), torch_frob(x, x))
"""
TABLE = """\
import torch
from .op import *

library = torch.library.Library("aten", "IMPL")
TABLE = [("hypot", frob)]
"""
WRONG = edited(BARE, "x + 2 * y", "x + 2 * x")
HYPOT = edited(BARE, "x + 2 * y", "tl.sqrt(x * x + y * y)")
SCAN = """\
import torch
import triton
import triton.language as tl

@triton.jit
def kernel(x, out, T, H, D):
    b, h, d = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    total = 0.0
    for t in range(T):
        at = ((b * T + t) * H + h) * D + d
        total = total / 2 + tl.load(x + at)
        tl.store(out + at, total)

def chunk_fade(x):
    assert x.dtype == torch.float32
    B, T, H, D = x.shape
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel[(B, H, D)](x, out, T, H, D)
    return out
"""
HEAD_FIRST = """\
import torch

def naive_recurrent_fade(x):
    b, h, length, d = x.shape
    state, out = torch.zeros_like(x[:, :, 0]), torch.empty_like(x)
    for t in range(length):
        state = state / 2 + x[:, :, t]
        out[:, :, t] = state
    return out, state
"""
SMALL = "args:\n  x: {shape: [2, T, 3, 2]}\nwhere: [T <= 9]\n"


@pytest.fixture
def project(tmp_path):
    def made(files, operator=BARE):
        for name, text in ({"pyproject.toml": "", "src/lib/__init__.py": "from .op import frob\n"} | files).items():
            write(tmp_path / name, text)
        return write(tmp_path / "src/lib/op.py", operator)

    return made


def found(operator, *flags):
    result = warm("inspect", operator, *flags).result
    return result["oracle"]["source"] or " ".join(result["gaps"])


def documented(text):
    return edited(BARE, "def frob(x, y):\n", f'def frob(x, y):\n    """{text}"""\n')


@pytest.mark.parametrize(
    ("files", "operator", "expected"),
    [
        ({"src/lib/naive.py": NAIVE}, BARE, "naive_frob from the project's naive.py"),
        ({"src/lib/op_ref.py": "def frob(a, b):\n    return a + 2 * b\n"}, BARE, "frob from the project's op_ref.py"),
        ({"tests/test_op.py": OWN_TEST}, BARE, "torch_frob from the project's tests/test_op.py"),
        (
            {"src/lib/maths.py": NAIVE.replace("naive_frob", "blend")},
            documented("Same as `lib.maths.blend`."),
            "blend from the project's maths.py",
        ),
        ({"src/lib/__init__.py": TABLE}, BARE, "torch_hypot for aten::hypot, as src/lib/__init__.py registers it"),
    ],
    ids=["sibling", "named-after-the-file", "test", "docstring", "table"],
)
def test_a_match_needs_no_run(project, files, operator, expected):
    assert found(project(files, operator)) == expected


@pytest.mark.parametrize(
    "registration",
    [
        'library = torch.library.Library("aten", "IMPL")\nlibrary.impl("hypot", frob, "CUDA")',
        'torch.library.impl("aten::hypot", "cuda")(frob)',
        "TABLE = {torch.ops.aten.hypot.default: frob}",
    ],
)
def test_ways_to_register(project, registration):
    assert "for aten::hypot" in found(project({}, f"{BARE}\n{registration}\n"))


@pytest.mark.parametrize(
    ("files", "operator", "expected"),
    [
        ({"src/lib/naive.py": NAIVE.replace("y)", "y, gain=2)")}, BARE, "only a run can tell"),
        ({"src/lib/naive.py": NAIVE.replace("x, y", "gate, bias")}, BARE, "only a run can tell"),
        ({"src/lib/naive.py": "from . import frob\n" + NAIVE.replace("x + 2 * y", "frob(x, y)")}, BARE, "calls the op"),
        ({"src/lib/naive.py": "import fast\n" + NAIVE.replace("x + 2 * y", "fast.f(x, y)")}, BARE, "may reach kernels"),
        ({"src/lib/naive.py": NAIVE.replace("frob", "frob_backward")}, BARE, ""),
        ({"src/lib/naive.py": "def broken(:"}, BARE, ""),
        ({"src/lib/maths.py": NAIVE}, documented("Not the same as `lib.maths.naive_frob`."), ""),
        ({"tests/test_op.py": OWN_TEST.replace("from lib", "from other")}, BARE, ""),
        ({"src/lib/__init__.py": TABLE.replace('"aten"', '"mine"') + "# not aten\n"}, BARE, ""),
    ],
)
def test_no_match_where_there_is_doubt(project, files, operator, expected):
    result = warm("inspect", project(files, operator), "--api", "frob").result
    assert result["status"] == "ok" and result["oracle"]["kind"] == "none" and expected in " ".join(result["gaps"])


@pytest.mark.parametrize(("name", "text"), [("src/lib/naive.py", NAIVE), ("tests/test_op.py", OWN_TEST)])
def test_the_test_says_where_it_came_from_and_goes_stale_with_it(project, tmp_path, name, text):
    operator = project({name: text})
    assert gen(operator, "--no-validate").status == gen(operator, "--check").status == "ok"
    written = " ".join(operator.with_name("test_op.py").read_text().split())
    assert f"from the project's {name.removeprefix('src/lib/')}" in written
    write(tmp_path / name, text.replace("2 * y", "y * 2"))
    assert gen(operator, "--check").status == "stale"


def test_a_match_accuses(project):
    assert gen(project({"src/lib/naive.py": NAIVE}, WRONG)).verdict == "failed mismatch"


def test_a_hint_that_disagrees_gives_way_to_the_registration(project):
    files = {"src/lib/__init__.py": TABLE, "src/lib/naive.py": NAIVE.replace("naive_frob", "reference")}
    outcome = gen(project(files, HYPOT))
    assert outcome.verdict == "passed" and "aten::hypot" in outcome.result["oracle"]["source"]


def test_other_conventions_under_the_same_name(project):
    """Heads first, and a state beside the output; with every input stated."""
    files = {"src/lib/__init__.py": "", "src/lib/naive.py": HEAD_FIRST, "src/lib/op.testgen.yaml": SMALL}
    outcome = gen(project(files, SCAN))
    assert outcome.verdict == "passed" and "fade_transposed" in outcome.result["oracle"]["source"], outcome


def test_an_importable_name(project, tmp_path):
    operator = project({"src/lib/maths.py": NAIVE}, HYPOT)
    assert gen(operator, "--ref", "torch.hypot", "-o", tmp_path / "out/test_op.py").verdict == "passed"
    assert gen(operator, "--check", "-o", tmp_path / "out/test_op.py").status == "ok"
    for name in "lib.maths.naive_frob", "lib.maths:naive_frob":
        assert gen(operator, "--ref", name, "--no-validate").result["oracle"]["source"].startswith("naive_frob")
    write(operator.with_name("op.testgen.yaml"), "reference: torch.Tensor.hypot\n")
    assert found(operator) == "torch_hypot calling torch.Tensor.hypot"


@pytest.mark.parametrize("name", ["nowhere.f", "lib.op.missing", "lib.frob", "torch.ops.mine.frob", "torch.class"])
def test_a_name_that_cannot_serve(project, name):
    assert gen(project({}), "--ref", name, "--no-validate").verdict == "refused bad-reference"


UNKNOWN = edited(BARE, "x.shape == y.shape", "x.dim() == 9")
LAYER = "from .op import frob\n\ndef layer(x):\n    return frob(x, x)\n"
THROUGH_LAYER = "from lib.layers import layer\n\ndef test_layer():\n    layer(1)\n"


@pytest.mark.parametrize(
    ("files", "operator", "command"),
    [
        ({"src/lib/layers.py": LAYER, "tests/a b/test_op.py": THROUGH_LAYER}, UNKNOWN, "pytest 'tests/a b/test_op.py'"),
        ({}, UNKNOWN + "\nif __name__ == '__main__':\n    frob(*load())\n", "src/lib/op.py"),
        ({"tests/test_op.py": "def test_other():\n    frob = 1\n"}, UNKNOWN, None),
    ],
    ids=["wrapper", "script", "none"],
)
def test_a_refusal_names_the_test_to_record(project, tmp_path, monkeypatch, files, operator, command):
    monkeypatch.chdir(tmp_path)
    (finding,) = gen(project(files, operator), "--no-validate").findings
    assert (
        finding["next"].startswith(f"Run `testgen record -- {command}`") if command else "record" not in finding["next"]
    )


def test_an_unverified_result_names_the_test_to_record(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = gen(project({"tests/test_op.py": OWN_TEST.replace("torch_frob", "blend")}))
    assert outcome.status == "unverified" and "`testgen record -- pytest tests/test_op.py`" in outcome.result["gaps"][1]


def test_an_operator_that_reads_its_own_arguments(project):
    opening = 'def frob(*args, **kwargs):\n    x = args[0] if args else kwargs["input"]\n    y = x\n'
    operator = project(
        {"src/lib/__init__.py": TABLE.replace("hypot", "abs")}, edited(BARE, "def frob(x, y):\n", opening)
    )
    assert found(operator).startswith("torch_abs for aten::abs")
    assert gen(operator, "--no-validate").result["inputs"][0].startswith("x: (")
    write(operator.with_name("op.testgen.yaml"), "args:\n  args: {tuple: [{shape: [N]}]}\n")
    assert gen(operator, "--no-validate").status == "ok"


def test_an_overload_that_only_the_dispatcher_has(project):
    backward = edited(BARE, "x + 2 * y", "x * (1 - y * y)")
    assert gen(project({"src/lib/__init__.py": TABLE.replace("hypot", "tanh_backward")}, backward)).verdict == "passed"


def test_a_classifier_meets_values_of_each_class(project):
    source = edited(BARE, "torch.empty_like(x)", "torch.empty_like(x, dtype=torch.bool)")
    source = edited(source, "def frob(x, y):\n", "def isinf(x):\n    y = x\n")
    assert gen(project({}, edited(source, "x + 2 * y", 'x == float("inf")'))).verdict == "failed mismatch"
