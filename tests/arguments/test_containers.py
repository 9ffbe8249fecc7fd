"""Lists, dicts, objects, dtypes and enums as arguments."""

import shutil
from pathlib import Path

import pytest
from support import IMPORTS, KERNEL, edited, gen, run, warm, write

FILES = Path(__file__).parent / "files"
BLEND = """
def blend(x, y):
    out = torch.empty_like(x)
    blend_kernel[(triton.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64)
    return out
"""


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FILES, tmp_path / "ops"))


def inspected(operator, spec=None):
    flags = ["--spec", write(operator.with_name("spec.yaml"), spec)] if spec else []
    return warm("inspect", operator, *flags)


def test_the_operator_gets_its_own_classes_and_the_reference_the_same_values(folder):
    outcome = gen(folder / "mix.py")
    assert outcome.verdict == "passed"
    assert "config.mode-subtract" in [case["id"] for case in outcome.result["cases"]]
    assert not [gap for gap in outcome.result["gaps"] if "check" in gap]
    wrong = edited((folder / "mix.py").read_text(), "x * w - b if", "b - x * w if")
    outcome = run(folder / "test_mix.py", write(folder / "wrong.py", wrong), "--case", "config.mode-subtract")
    assert outcome.verdict == "failed mismatch"


def test_star_args_keywords_and_a_write_into_an_object_are_archived(folder):
    spec = """
    dtypes: [fp32]
    args:
      tally: {class: settings.py:Tally, attributes: {total: [N]}}
      terms: {tuple: [[N], [N]]}
      factor: 0.5
    """
    write(folder / "gather_up.testgen.yaml", spec)
    assert gen(folder / "gather_up.py", mode="differential").verdict == "passed"
    text = (folder / "differential_test_gather_up.py").read_text()
    assert "# mutates: tally.total" in text and "operator_api(tally, *terms, factor=factor)" in text
    assert "gather_up_reference(tally, *terms, factor=factor)" in text


def test_a_change_to_a_tensor_in_a_dataclass_is_seen(folder):
    source = edited((folder / "mix.py").read_text(), "    return out\n", "    bias.zero_()\n    return out\n")
    assert gen(folder / "mix.py", "--no-validate").status == "ok"
    outcome = run(folder / "test_mix.py", write(folder / "spoils.py", source), "--case", "ragged")
    assert outcome.verdict == "failed input-mutated"
    assert "config.affine.bias" in outcome.findings[0]["message"]


@pytest.mark.parametrize(
    ("wrapper", "expected"),
    [
        ("def frob(pair):\n    x, y = pair\n    return blend(x, y)", ["pair: a tuple of 2", "pair.0", "pair.1"]),
        ("def frob(state):\n    return blend(state['m'], state['v'])", ["state: a dict of 2", "state.m", "state.v"]),
        ("def frob(cache):\n    return blend(cache.k, cache.v)", ["cache: an object", "cache.k", "cache.v"]),
        (
            "def frob(xs: list[torch.Tensor]):\n    assert len(xs) == 2\n    return blend(xs[0], xs[1])",
            ["xs: a list of 2", "xs.0", "xs.1"],
        ),
        (
            "def frob(x, *ys):\n    return [blend(x, y) for y in ys]",
            ["ys: a tuple of 3", "x", "ys.0", "ys.1", "ys.2"],
        ),
    ],
)
def test_containers_are_inferred_and_their_spec_reads_back_the_same(tmp_path, wrapper, expected):
    operator = write(tmp_path / "frob.py", IMPORTS, KERNEL, BLEND, wrapper)
    result = inspected(operator).result
    container, *tensors = result["inputs"]
    assert [container, *(line.partition(":")[0] for line in tensors)] == expected
    assert len({line.partition(":")[2] for line in tensors}) == 1
    assert inspected(operator, result["spec"]).result["spec"] == result["spec"]


def test_plain_values_that_stand_for_objects(tmp_path):
    wrapper = "def frob(x, y, axes, kind, where, table):\n    return blend(x, y)"
    operator = write(tmp_path / "frob.py", IMPORTS, KERNEL, BLEND, wrapper)
    spec = """
    args:
      axes: {type: list, value: [0, 1]}
      kind: {type: dtype, value: bf16}
      where: {type: device}
      table: {dict: {"a'); b": {list: [text, {size: 3}]}, 2: {tuple: []}}}
    """
    printed = inspected(operator, spec).result["spec"]
    assert inspected(operator, printed).result["spec"] == printed
    assert gen(operator, "--no-validate", "--spec", tmp_path / "spec.yaml").status == "ok"
    text = (tmp_path / "test_frob.py").read_text()
    compile(text, "test", "exec")
    for line in "axes = [0, 1]", "kind = torch.bfloat16", "where = torch.device(DEVICE)", """{"a'); b": """:
        assert line in text


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{class: Confg, fields: {}}", "has no class Confg"),
        ("{class: absent.py:Config, fields: {}}", "absent.py"),
        ("{class: Config, fields: {gain: 1}}", "also needs affine and mode"),
        ("{class: Config, fields: {gian: 1}}", "no field 'gian'"),
        ("{class: Affine, attributes: {weight: [N]}}", "a named tuple has `fields`"),
        ("{fields: {gain: 1}}", "need a `class`"),
        ("{class: Config}", "needs `fields` or `attributes`"),
        ("{attributes: {a-b: 1}}", "can't be the name of an attribute"),
        ("{enum: Mode, value: SUM}", "no member 'SUM'"),
        ("{list: 3}", "takes a list of its items"),
        ("{type: dtyp}", "did you mean 'dtype'"),
    ],
)
def test_a_bad_container_is_refused_with_its_line(folder, config, cause):
    outcome = inspected(folder / "mix.py", f"args:\n  config: {config}\n")
    assert outcome.verdict == "refused bad-spec"
    assert cause in outcome.findings[0]["message"] and outcome.findings[0]["location"].endswith("spec.yaml:2")
