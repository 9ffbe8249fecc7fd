"""What inference didn't follow is on the contract, with its place and its reason."""

from dataclasses import replace

import pytest
from support import IMPORTS, launch, warm, write

from testgen import analysis, contract, oracles
from testgen.contract.tracing import torch_calls
from testgen.model.contract import Narrowing
from testgen.model.spec import Spec
from testgen.source.graph import CallGraph
from testgen.source.modules import Project

OPERATOR = """
@triton.jit
def double_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    {in_kernel}
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

{above}
def frob(x):
    {in_wrapper}
    assert x.shape[-1] % 4 == 0, f"{{x.shape}} won't do"
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), BLOCK=64)
    return out
"""


def sources_of(path):
    graph = CallGraph(Project().load(path))
    return contract.Sources(graph, analysis.resolve(graph, "frob").chosen.definition, Spec())


def inferred(tmp_path, in_wrapper="pass", in_kernel="pass", above=""):
    text = OPERATOR.format(in_wrapper=in_wrapper.replace("\n", "\n    "), in_kernel=in_kernel, above=above)
    return contract.infer(sources_of(write(tmp_path / "op.py", IMPORTS, text)), None, Narrowing())


def source_line(tmp_path, skipped):
    name, line = skipped.location.split(":")
    return (tmp_path / name).read_text().splitlines()[int(line) - 1].strip()


@pytest.mark.parametrize(
    "code",
    [
        "pass",
        "print(x)",
        "assert x.device == x.device",
        "with torch.cuda.device(x.device):\n    pass",
        "try:\n    import os\nexcept ImportError:\n    os = None",
        "if x.dim() == 9:\n    torch.kron(x, x)",
    ],
)
def test_nothing_is_listed_where_nothing_is_lost(tmp_path, code):
    assert inferred(tmp_path, code).skipped == ()


@pytest.mark.parametrize(
    ("code", "statement", "reason"),
    [
        ("y = torch.kron(x, x)", None, "no rule for `kron`"),
        ("import einops\neinops.reduce(x, 'a b -> a')", "einops.reduce(x, 'a b -> a')", "`einops.reduce`"),
        ("y = [n for n in range(x.shape[0])]", None, "what a comprehension loops over"),
        ("y = (1, *range(x.shape[0]))", None, "what follows `*`"),
        ("y = {1: 2}[x.shape[0]]", None, "the key isn't known"),
        ("y = (1, 2)[x.shape[0]]", None, "the index isn't a known number"),
        ("y = 1 // 0", None, "`//` can't be computed for 1 and 0"),
        ("y = float('1', 2)", None, "`float` isn't followed with these arguments"),
        ("assert hash(x.shape[0])", None, "what this check asks"),
        ("if hash(x.shape[0]):\n    raise ValueError", "if hash(x.shape[0]):", "what this check asks"),
        ("if x.dim() == 9:\n    pass\nelif torch.any(x):\n    pass", "elif torch.any(x):", "no rule for `any`"),
        ("# A remark.\nmatch x.dim():  # another\n    case 2:\n        pass", "match x.dim():", "`match`"),
        ("try:\n    pass\nfinally:\n    assert x.dim() == 3", "finally:", "`finally`"),
    ],
)
def test_what_is_skipped_by_choice_says_why_and_the_walk_goes_on(tmp_path, code, statement, reason):
    found = inferred(tmp_path, code)
    (skipped,) = found.skipped
    assert skipped.statement == (statement or code)
    assert source_line(tmp_path, skipped).startswith(skipped.statement)
    assert reason in skipped.reason and "own error" not in skipped.reason
    assert [constraint.condition for constraint in found.constraints] == ["N % 4 == 0"]


def test_an_error_of_our_own_is_told_apart(tmp_path, monkeypatch):
    def broken(*arguments):
        raise TypeError("a slip")

    monkeypatch.setitem(torch_calls._RULES, "clone", broken)
    found = inferred(tmp_path, "y = x.clone()")
    (skipped,) = found.skipped
    assert skipped.statement == "y = x.clone()"
    assert "testgen's own error" in skipped.reason and "TypeError: a slip" in skipped.reason
    assert found == inferred(tmp_path)


def test_each_is_listed_once_at_its_own_line_in_the_order_of_the_source(tmp_path):
    found = inferred(
        tmp_path,
        "for _ in range(3):\n    torch.kron(x, x)\nTABLE",
        in_kernel="tl.load(x + i.unheard_of)",
        above="TABLE = [n for n in open('sizes')]\ndef logged(f): return f\n@logged",
    )
    statements = ["tl.load(x + i.unheard_of)", "TABLE = [n for n in open('sizes')]", "@logged", "torch.kron(x, x)"]
    assert [skipped.statement for skipped in found.skipped] == statements
    assert [source_line(tmp_path, skipped) for skipped in found.skipped] == statements


def test_a_long_statement_is_shortened_to_one_line(tmp_path):
    (skipped,) = inferred(tmp_path, "y = torch.kron(  # a remark\n" + "    x,\n" * 60 + ")").skipped
    assert skipped.statement.startswith("y = torch.kron(x, x, ") and skipped.statement.endswith(" ...")
    assert len(skipped.statement) <= 100


def test_the_users_reference_is_covered_and_the_catalogue_is_not(tmp_path):
    inferred(tmp_path, above="def frob_reference(x):\n    return torch.cat([x + x])\n")
    sources = sources_of(tmp_path / "op.py")
    reference, _ = oracles.in_file(sources.graph, sources.entry, ["frob_reference"], [])
    (skipped,) = contract.infer(sources, reference, Narrowing()).skipped
    assert skipped.statement == "return torch.cat([x + x])"

    other = Project().load(tmp_path / "op.py").lookup(("frob_reference",))[0]
    assert contract.infer(sources, replace(reference, kind="catalogue", definition=other), Narrowing()).skipped == ()


def test_inspect_shows_it_and_the_generated_test_does_not(tmp_path):
    (skipped,) = inferred(tmp_path, "order = torch.argwhere(x)").skipped
    expected = {"location": skipped.location, "statement": "order = torch.argwhere(x)", "reason": skipped.reason}
    assert warm("inspect", tmp_path / "op.py").result["skipped_statements"] == [expected]
    assert f"not followed {skipped.location}: `order = " in launch("inspect", tmp_path / "op.py").stdout
    warm("gen", tmp_path / "op.py", "--mode", "standalone", "--no-validate")
    assert "argwhere" not in (tmp_path / "test_op.py").read_text()
