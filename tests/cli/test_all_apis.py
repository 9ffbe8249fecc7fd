"""Files with several entrypoints, and tests in a mirror tree."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from support import BARE, CORRECT, IMPORTS, cli, differential_test, edited, gen, run, warm, write


def operator(name, value="x + 1", *, kernel=None):
    kernel = kernel or f"{name}_kernel"
    return f"""

@triton.jit
def {kernel}(X, Y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    x = tl.load(X + i, i < n, 0.0)
    tl.store(Y + i, {value}, i < n)


def {name}(x):
    assert x.dtype == torch.float32
    x = x.contiguous()
    y = torch.empty_like(x)
    {kernel}[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), B=64)
    return y
"""


def operators(*names):
    return IMPORTS + "".join(map(operator, names))


def written(path, *flags, mode="standalone"):
    return gen(path, "--no-validate", *flags, mode=mode)


def statuses(outcome):
    return {result["api_name"]: result["status"] for result in outcome.results}


def apis_in(folder):
    tests = folder.glob("*test_*.py")
    return {test.name: test.read_text().split("# api-name: ")[1].split()[0] for test in tests}


ACTS = IMPORTS + operator("neg", "-x") + operator("relu", "tl.maximum(x, 1.0)")
FUNCTION = """

class Frob(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return frob_forward(x)

    @staticmethod
    def backward(ctx, grad):
        return frob_backward(grad)
"""
AUTOGRAD = operators("frob_forward", "frob_backward") + FUNCTION
MODULE = "\n\nclass Layer(torch.nn.Module):\n    def forward(self, x):\n        return one(x)\n"


def test_a_second_api_gets_a_second_test_and_both_stay_in_sight(tmp_path):
    acts = write(tmp_path / "acts.py", ACTS)
    tie = gen(acts)
    assert tie.verdict == "refused ambiguous-entrypoint" and "--all-apis" in tie.findings[0]["next"]
    assert gen(acts, "--api", "relu").status == "failed"
    first = (tmp_path / "test_acts.py").read_bytes()
    assert warm("gen", acts, "--api", "neg").status == "passed"
    assert apis_in(tmp_path) == {"test_acts.py": "relu", "test_acts__neg.py": "neg"}
    assert (tmp_path / "test_acts.py").read_bytes() == first
    assert statuses(warm("gen", acts)) == {"relu": "failed", "neg": "passed"}
    assert statuses(warm("gen", tmp_path, "--check", "--all-apis")) == {"relu": "ok", "neg": "ok"}
    written(acts, mode="differential")
    assert [apis_in(tmp_path)[f"differential_test_acts{suffix}.py"] for suffix in ("", "__neg")] == ["relu", "neg"]
    assert written(acts, "--spec", write(tmp_path / "s.yaml", "api: neg\n")).verdict == "refused usage"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (operators("one", "two", "_three"), ["one", "two"]),
        (operators("_one", "_two"), ["_one", "_two"]),
        (AUTOGRAD + operator("other_bwd"), ["Frob.apply", "other_bwd"]),
        (AUTOGRAD + "\n__all__ = ['Frob', 'frob_forward', 'frob_backward']\n", ["Frob.apply"]),
        (AUTOGRAD + "\nfrob = Frob.apply\nagain = Frob.apply\n", ["frob"]),
        (operators("one", "two") + "\n__all__ = ['two']\n", ["two"]),
        (operators("one") + "\n\ndef twice(x):\n    return one(one(x))\n", ["twice"]),
        (operators("one") + "\n\ndef twice(x):\n    return one(one(x))\n__all__ = ['one', 'twice']", ["twice", "one"]),
        (operators("one") + MODULE + operator("two", kernel="one_kernel"), ["Layer", "two"]),
        (CORRECT + "\n\ndef blocks(n):\n    return n // 64\n\n\ndef test_frob(x):\n    frob(x, x)\n", ["frob"]),
    ],
    ids=["tie", "private", "autograd", "exported", "alias", "hidden", "part", "exported part", "module", "harness"],
)
def test_which_entrypoints_are_public(tmp_path, source, expected):
    outcome = warm("inspect", write(tmp_path / "op.py", source), "--all-apis")
    assert list(statuses(outcome).items()) == [(name, "ok") for name in expected]


def test_a_package_that_only_exports_them_gets_no_second_tests(tmp_path):
    write(tmp_path / "ops/impl.py", operators("one", "two"))
    write(tmp_path / "ops/__init__.py", "from .impl import one, two\n__all__ = ['one', 'two']\n")
    assert statuses(written(tmp_path, "--all-apis")) == {None: "skipped", "one": "ok", "two": "ok"}


def test_names_survive_adding_reordering_and_removing(tmp_path):
    op = write(tmp_path / "op.py", operators("abs", "abs_", "fold"))
    write(tmp_path / "op__late.py", "")
    written(op, "--all-apis")
    names = {"test_op.py": "abs", "test_op__abs_.py": "abs_", "test_op__fold.py": "fold"}
    assert apis_in(tmp_path) == names
    write(op, operators("Fold", "late", "fold", "abs_", "abs", "frob_forward", "frob_backward"), FUNCTION)
    assert set(statuses(warm("gen", op, "--check", "--all-apis")).values()) == {"stale"}
    assert written(op).status == warm("gen", op, "--check").status == "ok"
    checked = statuses(warm("gen", op, "--check", "--all-apis"))
    assert {name for name in checked if checked[name] == "stale"} == {"Fold", "late", "Frob.apply"}
    warm("gen", op, "--no-validate", "--all-apis")
    names |= {"test_op__Fold_2.py": "Fold", "test_op__late_2.py": "late", "test_op__Frob.py": "Frob.apply"}
    assert apis_in(tmp_path) == names
    write(op, operators("fold"))
    for flags in ["--check"], ["--check", "--all-apis"], ["--no-validate", "--all-apis"]:
        outcome = statuses(warm("gen", op, *flags))
        assert outcome.keys() == set(names.values()) and outcome["abs"] != "ok"
    assert apis_in(tmp_path) == names and outcome["fold"] == "ok"


def test_a_test_that_was_written_alone_keeps_its_entrypoint(tmp_path):
    op = write(tmp_path / "op.py", operators("one"))
    written(op)
    text = (tmp_path / "test_op.py").read_bytes()
    assert written(op, "--all-apis").status == "ok" and (tmp_path / "test_op.py").read_bytes() == text
    write(op, operators("two", "one"))
    written(op, "--api", "two")
    assert statuses(written(op)) == {"one": "ok", "two": "ok"}
    assert apis_in(tmp_path) == {"test_op.py": "one", "test_op__two.py": "two"}
    assert "testgen-options" not in (tmp_path / "test_op.py").read_text()
    write(op, operators("two", "uno"))
    assert statuses(written(op, "--all-apis", "--force")) == {"uno": "ok", "two": "ok"}
    assert apis_in(tmp_path) == {"test_op.py": "uno", "test_op__two.py": "two"}


def test_each_has_its_own_spec_and_archive(tmp_path):
    op = write(tmp_path / "op.py", IMPORTS, operator("one", "x + 1"), operator("two", "x + 2"))
    write(tmp_path / "answers.py", "def wrong(x):\n    return x\n\n\ndef right(x):\n    return x + 2\n")
    write(tmp_path / "op__two.testgen.yaml", "reference: answers.py:right\n")
    outcome = gen(op, "--all-apis", "--jobs", 1, mode="differential")
    assert statuses(outcome) == {"one": "unverified", "two": "passed"}
    archives = [tmp_path / "op_result.pt", tmp_path / "op__two_result.pt"]
    assert [result["archive"] for result in outcome.results] == list(map(str, archives))
    assert [result["oracle"]["kind"] for result in warm("inspect", op, "--all-apis").results] == ["none", "spec"]
    assert warm("inspect", op, "--api", "two").result["oracle"]["kind"] == "spec"

    test = (tmp_path / "differential_test_op__two.py").rename(tmp_path / "renamed.py")
    first = archives[0].read_bytes()
    assert run(test, op).result["archive"] == str(archives[1]) and archives[0].read_bytes() == first
    assert run(test, shutil.copy(op, tmp_path / "new.py"), "--ref", op).status == "passed"
    assert {path.name for path in tmp_path.glob("*.pt")} == {"new__two_result.pt", *(each.name for each in archives)}


def test_a_spec_or_a_named_reference_is_about_one_entrypoint(tmp_path):
    op = write(tmp_path / "op.py", operators("one", "two"))
    write(tmp_path / "answers.py", "def right(x):\n    return x + 1\n")
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nall-apis = true\napi = "two"\nref = "answers.py:right"\n')
    kinds = {result["api_name"]: result["oracle"]["kind"] for result in written(op).results}
    assert kinds == {"two": "ref", "one": "none"}
    assert statuses(written(op, "--api", "one")) == {"one": "ok"}
    write(tmp_path / "pyproject.toml", "[tool.testgen]\nall-apis = true\n")
    write(tmp_path / "op.testgen.yaml", "api: one\n")
    outcome = written(op)
    assert statuses(outcome) == {"two": "refused", "one": "ok"}
    assert "op__one.testgen.yaml" in outcome.findings[0]["next"]


@pytest.mark.parametrize("flags", [("--api", "one"), ("-o", "t.py"), ("--spec", "s.yaml"), ("--ref", "r.py:f")])
def test_flags_for_one_entrypoint_are_refused(tmp_path, flags):
    outcome = written(write(tmp_path / "op.py", operators("one")), "--all-apis", *flags)
    assert outcome.verdict == "refused usage" and "one entrypoint" in outcome.findings[0]["message"]


def test_one_that_is_refused_loses_no_other(tmp_path):
    needy = MODULE + "\n    def __init__(self, size):\n        super().__init__()\n"
    op = write(tmp_path / "op.py", operators("one", "two", "three"), needy)
    assert statuses(written(op, "--all-apis")) == {"two": "ok", "three": "ok", "Layer": "refused"}
    test = tmp_path / "test_op__three.py"
    write(test, edited(test.read_text(), '"__three"', '"/../three"'))
    for flags in [], ["--all-apis"]:
        outcome = written(op, *flags)
        assert statuses(outcome)["two"] == "ok" and "bad-test" in outcome.codes
    assert statuses(written(op, "--all-apis", "--force"))["three"] == "ok"


def test_shards_and_jobs_cover_each_entrypoint_once_and_checking_parses_nothing(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.py", operators(f"{name}_one", f"{name}_two"))
    shards = [("--shard", f"{index}/2", "--jobs", 2, "--mode", "standalone", "--no-validate") for index in (1, 2)]
    results = [result for flags in shards for result in cli("gen", tmp_path, "--all-apis", *flags).results]
    assert sorted(result["api_name"] for result in results) == sorted(apis_in(tmp_path).values())
    checked = cli("gen", tmp_path, "--all-apis", "--check", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert list(statuses(checked).values()) == ["ok"] * 6
    assert "testgen.project.suite" in checked.stderr and "libcst" not in checked.stderr
    (tmp_path / "test_b__b_two.py").unlink()
    assert statuses(warm("gen", tmp_path, "--all-apis", "--check"))["b_two"] == "stale"


def test_a_mirror_tree_keeps_the_package_clean(tmp_path, monkeypatch):
    settings = 'mode = "differential"\nall-apis = true\ntest-root = "tests/ops"\nsource-root = "src/lib"\n'
    write(tmp_path / "pyproject.toml", "[tool.testgen]\n", settings)
    package, tests = tmp_path / "src/lib", tmp_path / "tests/ops"
    write(package / "a/op.py", BARE)
    op = write(package / "b/op.py", operators("one", "two"))
    write(package / "c/op.py", operators("one", "two"))
    by_hand = write(tests / "c/differential_test_op__two.py", differential_test("{'x': (r(3),)}", api="two"))
    shipped = set(package.rglob("*"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(package / "a")
    assert warm("gen", ".", "../b", "--jobs", 1).status == "unverified"
    assert {path.relative_to(tests).as_posix() for path in tests.glob("[ab]/*")} == {
        *("a/differential_test_op.py", "b/differential_test_op.py", "b/differential_test_op__two.py"),
        *("a/op_result.pt", "b/op_result.pt", "b/op__two_result.pt"),
    }
    monkeypatch.chdir(tmp_path.parent)
    assert [each["status"] for each in warm("gen", package, "--check").results] == [*["ok"] * 4, "stale"]
    assert run(by_hand, package / "c/op.py").result["archive"] == str(tests / "c/op__two_result.pt")

    write(op, IMPORTS, operator("one"), operator("two", "x + 3"))
    command = [sys.executable, "-m", "pytest", "-rf", "-p", "no:cacheprovider", tests]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    failed = {line.split()[1].partition("::")[0] for line in printed.splitlines() if line.startswith("FAILED")}
    assert failed == {f"{tmp_path.name}/tests/ops/b/differential_test_op__two.py"}, printed
    assert "error" not in printed.splitlines()[-1]
    assert set(package.rglob("*")) == shipped


def test_tests_and_specs_that_lie_beside_the_operator_stay_in_use(tmp_path):
    op = write(tmp_path / "ops/op.py", operators("one", "two"))
    write(tmp_path / "ops/op.testgen.yaml", "reference: none\n")
    written(op, "--api", "one")
    write(tmp_path / "pyproject.toml", '[tool.testgen]\ntest-root = "tests"\n')
    assert warm("gen", op, "--check").status == "ok"
    write(tmp_path / "tests/ops/op__two.testgen.yaml", "unknown: 1\n")
    assert written(op, "--all-apis").codes == {"bad-spec"}
    for settings in 'test-root = "tests"\nsource-root = "absent"', 'test-root = "."', 'source-root = "ops"':
        write(tmp_path / "pyproject.toml", "[tool.testgen]\n", settings)
        assert written(op).verdict == "refused usage"


def test_tests_that_are_moved_into_the_mirror_tree_keep_their_entrypoints(tmp_path):
    op = write(tmp_path / "ops/op.py", operators("one", "two"))
    for api in "two", "one":
        written(op, "--api", api)
    write(tmp_path / "pyproject.toml", '[tool.testgen]\ntest-root = "tests"\nsource-root = "ops"\n')
    (tmp_path / "tests").mkdir()
    for name in apis_in(op.parent):
        shutil.move(op.parent / name, tmp_path / "tests")
    assert statuses(warm("gen", op, "--check")) == {"two": "stale", "one": "stale"}
    assert written(op.parent).status == warm("gen", op, "--check").status == "ok"
    assert apis_in(tmp_path / "tests") == {"test_op.py": "two", "test_op__one.py": "one"}


def test_findings_are_accepted_for_one_entrypoint_and_from_the_mirror_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pyproject.toml", '[tool.testgen]\nall-apis = true\ntest-root = "tests"\n')
    # They share a kernel, so their hazards differ in nothing but the entrypoint.
    loose = edited(operator("one"), "    x = x.contiguous()\n", "")
    write(tmp_path / "ops/op.py", IMPORTS, loose, "\n\ndef two(", loose.partition("def one(")[2])
    written("ops")
    assert statuses(warm("accept", "ops/op.py", "--api", "two", "--reason", "known")) == {"two": "ok"}
    assert statuses(warm("gen", "ops", "--jobs", 1)) == {"one": "failed", "two": "unverified"}
    assert statuses(warm("accept", "tests", "--api", "one", "--reason", "known too")) == {"one": "ok"}
    blocks = tomllib.loads((tmp_path / "testgen-accepted.toml").read_text())["accepted"]
    assert {(block["operator"], block["api"]) for block in blocks} == {("ops/op.py", "one"), ("ops/op.py", "two")}
    assert [path.name for path in (tmp_path / "ops").iterdir()] == ["op.py"]
