"""References from the operator's file or from `--ref`: which is chosen, and whether its copy works alone."""

import pytest
import torch
from oracles.support import callable_of, load, named, text_of

from testgen.model.findings import Code, FindingError
from testgen.oracles import copy_reference, from_file, in_file

OPERATOR = "def op(x, w=None):\n    _kernel[(1,)](x)\n    return x\n"
X = torch.tensor([1.0, 2.0])


def copy(folder, source, name="op_ref", reserved=("reference", "main"), **siblings):
    for stem, text in siblings.items():
        (folder / f"{stem}.py").write_text(text)
    graph = load(folder, source + "\n" + OPERATOR)
    return copy_reference(from_file(graph, name, named(graph, "op"), ()), ["x"], reserved)


# Each of these triples its input.
SOURCES = {
    "a helper": "K = 3\nUNUSED = 1\ndef _scale(x):\n    return K * x\ndef op_ref(x):\n    return _scale(x)",
    "unpacked constants": "A, B = 1, 2\ndef op_ref(x):\n    return (A + B) * x",
    "a default": "K = 3\ndef op_ref(x, k=K):\n    return k * x",
    "a rebound constant": "K = 1\nK = K + 1\nK += 1\ndef op_ref(x):\n    return K * x",
    "a filled table": "T = {}\nT['a'] = 1\nT.update(b=2)\ndef op_ref(x):\n    return sum(T.values()) * x",
    "a table filled in a loop": "T = []\nfor i in (1, 2):\n    T.append(i)\ndef op_ref(x):\n    return sum(T) * x",
    "a constant set by a branch": "if 1 < 2:\n    K = 3\nelse:\n    K = 4\ndef op_ref(x):\n    return K * x",
    "a library's alias": "nf = torch.nn.functional\ndef op_ref(x):\n    return 3 * nf.relu(x)",
    "an imported function": "from math import sqrt as root\ndef op_ref(x):\n    return root(9) * x",
    "a star import": "from math import *\ndef op_ref(x):\n    return sqrt(9) * x",
    "an import inside": "def op_ref(x):\n    import math\n    return math.sqrt(9) * x",
    "a name of the test's": "def main(x):\n    return 3 * x\ndef op_ref(x):\n    return main(x)",
    "a shadowed constant": "K = 5\ndef op_ref(x):\n    K = 3\n    return K * x",
    "a nested function": "K = 3\ndef op_ref(x):\n    def inner(y):\n        return K * y\n    return inner(x)",
    "tabs": "def op_ref(x):\n\tif x is None:\n\t\treturn None\n\treturn 3 * x",
    "annotations": "from missing import Float\ndef op_ref(x: Float) -> Float:\n    y: Float = 3 * x\n    return y",
    "a compiled reference": "@torch.compile(fullgraph=True)\ndef op_ref(x):\n    return 3 * x",
    "a decorator": "def twice(f):\n    return lambda x: f(x) + x\n@twice\ndef op_ref(x):\n    return 2 * x",
    "a dataclass": (
        "from dataclasses import dataclass\n@dataclass\nclass Config:\n    k: float\n    shift: float = 0\n"
        "def op_ref(x):\n    return Config(3).k * x"
    ),
    "a module": (
        "class Base(torch.nn.Module):\n    K = 3\nclass op_ref(Base):\n    def __init__(self):\n"
        "        super(op_ref, self).__init__()\n    def forward(self, x):\n        return self.K * x"
    ),
    "a sibling's function": "from maths import triple as t\ndef op_ref(x):\n    return t(x)",
    "a sibling by name": "import maths\nK = 1\ndef op_ref(x):\n    return K * maths.triple(x)",
    "a sibling imported inside": "def op_ref(x):\n    from maths import triple\n    return triple(x)",
    "a constant named as an import": "import maths\nm = 0\nm += 1\ndef op_ref(x):\n    return m * maths.triple(x)",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_the_copy_works_alone(tmp_path, source):
    oracle = copy(tmp_path, source, maths="import math as m\nK = 9\ndef triple(x):\n    return m.sqrt(K) * x\n")
    assert callable_of(oracle)(X).tolist() == [3, 6]
    for absent in "triton", "_kernel", "UNUSED", "\t", "import maths", "from maths", "compile", "def main":
        assert absent not in text_of(oracle)


def test_two_libraries_under_one_name_are_refused(tmp_path):
    source = "import operator as m\nimport maths\ndef op_ref(x):\n    return m.pos(maths.root(x))"
    with pytest.raises(FindingError, match="both math and operator as m"):
        copy(tmp_path, source, maths="import math as m\ndef root(x):\n    return m.sqrt(x)\n")


def test_a_reference_never_takes_the_name_of_the_tests_or_of_pythons(tmp_path):
    assert copy(tmp_path, "def reference(x):\n    return x", "reference").callee == "original_reference"
    assert copy(tmp_path, "def sum(x):\n    return x.sum()", "sum").callee == "reference_sum"


def test_a_signature_that_fits_without_its_annotations_is_joined(tmp_path):
    oracle = copy(tmp_path, "def op_ref(\n    x: torch.Tensor,\n    k: float = 3,\n):\n    return k * x")
    assert oracle.source.startswith("def op_ref(x, k=3):\n")


def test_trailing_spaces_go_except_where_they_are_data(tmp_path):
    body = 'def op_ref(x):\n    """One.\n    """\n    # Two.\n\n    return (\n        len("""\n""") * x\n    )\n'
    oracle = copy(tmp_path, body.replace("\n", "  \n"))
    assert [line for line in oracle.source.splitlines() if line.endswith(" ")] == ['        len("""  ']


def choose(folder, source, operator=OPERATOR, spare=()):
    graph = load(folder, source + "\n" + operator)
    offered = [definition.name for definition in graph.module.definitions if "ref" in definition.name]
    return in_file(graph, named(graph, "op"), offered, spare)


def test_the_reference_named_after_the_operator_wins(tmp_path):
    source = "def other_ref(x):\n    return x\ndef op_ref(x):\n    return x\ndef op_backward_ref(x):\n    return x"
    assert choose(tmp_path, source)[0].definition.name == "op_ref"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def op_ref(x):\n    return op(x)", "never its own oracle"),
        ("def op_ref(x):\n    _kernel[(1,)](x)", "launches kernels"),
        ("def op_ref(x, y, z):\n    return x", "it needs x, y and z"),
        ("def op_ref(x):\n    return x\ndef ref_op(x):\n    return x", "could each be the reference"),
    ],
)
def test_what_cannot_be_the_reference_is_explained(tmp_path, source, reason):
    reference, [said] = choose(tmp_path, source)
    assert reference is None and reason in said


@pytest.mark.parametrize(
    ("theirs", "ours", "binding"),
    [
        ("w, x", "x, w", {"w": "w", "x": "x"}),
        ("a, b", "x, w", {"a": "x", "b": "w"}),
        ("a, b", "out, x, w", {"a": "x", "b": "w"}),
        ("weight, hidden", "x, weight", {"weight": "weight", "hidden": "x"}),
        ("x, w, b", "a, b, bias", {"x": "a", "w": "b", "b": "bias"}),
        ("x, eps=1e-5", "X, eps=1e-6", {"x": "X", "eps": "eps"}),
        ("x, epsilon=1e-5", "x, eps=1e-6", {"x": "x", "epsilon": "eps"}),
    ],
)
def test_arguments_go_by_name_and_then_by_position(tmp_path, theirs, ours, binding):
    operator = f"def op({ours}):\n    _kernel[(1,)](0)\n"
    assert choose(tmp_path, f"def op_ref({theirs}):\n    return 0", operator, ["out"])[0].binding == binding


def test_a_file_given_without_a_name_must_leave_no_choice(tmp_path):
    entry = named(load(tmp_path, OPERATOR), "op")
    one = load(tmp_path, "def helper(x):\n    return x\ndef golden(x):\n    return helper(x)", "one.py", "")
    assert from_file(one, None, entry, ()).definition.name == "golden"
    two = load(tmp_path, "def first(x):\n    return x\ndef second(x):\n    return x", "two.py", "")
    for name, message in (None, "first and second could each be"), ("third", "defines no third"):
        with pytest.raises(FindingError, match=message) as raised:
            from_file(two, name, entry, ())
        assert raised.value.finding.code is Code.BAD_REFERENCE


def test_a_library_is_imported_though_a_subpackage_has_its_name(tmp_path):
    folder = tmp_path / "kernels" / "email"
    folder.mkdir(parents=True)
    for package in folder, folder.parent:
        (package / "__init__.py").touch()
    oracle = copy(folder, "from email.utils import quote\ndef op_ref(x):\n    return x * len(quote('abc'))")
    assert oracle.imports == ("from email.utils import quote",)
