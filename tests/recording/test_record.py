"""One small project is recorded once. Each test works on a copy of it."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from support import BARE, Outcome, edited, gen, launch, run, warm, write

from testgen.pipeline.inferred_inputs import _judge
from testgen.source.modules import Project
from testgen.source.reference import Reference

PROJECT = Path(__file__).parent / "project"


def record(folder, *words):
    process = launch("record", "--json", *words, cwd=folder)
    assert "Traceback" not in process.stderr, process.stderr
    return Outcome(process.returncode, json.loads(process.stdout), process.stderr)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = Path(shutil.copytree(PROJECT, tmp_path_factory.mktemp("recorded") / "project"))
    return folder, record(folder, "--", "pytest", "-q", "checks/suite.py")


@pytest.fixture
def kernels(original, tmp_path):
    return Path(shutil.copytree(original[0], tmp_path / "moved")) / "kernels"


def calls(operator, api):
    return json.loads(operator.with_suffix(".calls.json").read_text())["entrypoints"][api]


def change(path, old, new):
    path.write_text(edited(path.read_text(), old, new))
    return path


def spec_of(operator):
    return warm("inspect", operator).result["spec"]


def test_each_entrypoint_gets_a_result_and_a_small_file(original):
    folder, outcome = original
    assert (outcome.status, outcome.exit_code) == ("ok", 0)
    found = {each["api_name"]: each["oracle"]["kind"] for each in outcome.results[1:]}
    assert found == dict.fromkeys(["recall", "recall_in_halves", "widen", "fetch", "Bend", "_Bend.apply"], "recorded")
    for path in folder.rglob("*.calls.json"):
        assert path.parent.name == "kernels"
        assert path.stat().st_size < 16_000
        assert str(folder) not in path.read_text()


def test_a_large_call_is_noted_with_its_reference_and_not_emulated(original):
    folder, outcome = original
    (large,) = [case for case in outcome.results[0]["cases"] if "4-64-512" in case["id"]]
    assert (large["status"], large["launch_count"]) == ("skipped", 0)
    (call,) = [each for each in calls(folder / "kernels/memory.py", "recall") if "4-64-512" in each["test"]]
    assert set(call["reference"]["outputs"]) == {"result[0]", "result[1]"}
    assert call["tolerance"] == {"rtol": 1e-4, "atol": 1e-4}


def test_an_expected_error_is_no_valid_call_and_a_stated_difference_no_reference(kernels):
    assert {call["arguments"]["out"]["tensor"]["dtype"] for call in calls(kernels / "unpack.py", "widen")} == {
        "float32"
    }
    assert ["reference" in call for call in calls(kernels / "twice.py", "recall_in_halves")] == [True, False]


def test_the_spec_shows_what_was_learned_and_from_where(kernels):
    text = spec_of(kernels / "memory.py")
    given = yaml.safe_load(text)["args"]
    rows, steps, width = given["a"]["shape"]
    assert len({rows, steps, width}) == 3
    assert given["a"]["values"] == "unit_rows"
    assert given["c"]["range"][1] <= 0
    assert given["start"] == {"shape": [rows, width], "optional": True}
    assert "checks/suite.py" in text
    assert "made by randn, normalize" in text
    assert yaml.safe_load(spec_of(kernels / "unpack.py"))["args"]["words"]["shape"] == ["rows", "width // 2"]


@pytest.mark.parametrize("name", ["memory", "twice", "unpack", "paged", "layer"])
def test_a_right_operator_passes_against_its_projects_reference(kernels, name):
    outcome = gen(kernels / f"{name}.py", "--budget", "1")
    assert (outcome.verdict, outcome.result["oracle"]["kind"], outcome.notices_of_cases) == ("passed", "recorded", [])
    text = (kernels / f"test_{name}.py").read_text()
    assert "suite.py::test_" in text
    assert "kernels." not in text


def test_a_fault_beyond_the_calls_is_a_hazard(kernels):
    operator = change(kernels / "unpack.py", "triton.cdiv(width, 64)", "max(width // 64, 1)")
    outcome = gen(operator, "--budget", "1")
    assert outcome.status == "failed"
    assert {each["severity"] for each in outcome.findings} == {"hazard"}
    assert "width % 64 == 0" in outcome.findings[0]["message"]
    again = run(kernels / "test_unpack.py", operator, "--fail-on", "wrong", "--budget", "1")
    assert (again.status, again.result["values"]) == ("passed", "matched")


def test_a_fault_that_needs_no_unusual_size_is_wrong(kernels):
    """The project's own test has weights of 1, and compares no weight's gradient."""
    outcome = gen(change(kernels / "layer.py", "(x * x * upstream).sum(0)", "(x * upstream).sum(0)"))
    assert (outcome.verdict, outcome.result["values"]) == ("failed mismatch", "wrong")
    assert outcome.findings[0]["severity"] == "wrong"


def test_a_fault_under_an_option_is_tried_at_sizes_like_the_calls(kernels):
    outcome = gen(change(kernels / "memory.py", "state += tl.load(s0", "state -= tl.load(s0"))
    assert (outcome.verdict, outcome.findings[0]["severity"]) == ("failed mismatch", "wrong")


@pytest.mark.parametrize(("factor", "verdict", "notices"), [("1.0005", "passed", ["imprecise"]), ("1.1", "failed", [])])
def test_an_error_within_the_projects_tolerance_is_a_notice(kernels, factor, verdict, notices):
    outcome = gen(change(kernels / "unpack.py", "- 8) *", f"- 8) * {factor} *"), "--budget", "1")
    assert (outcome.status, outcome.notices_of_cases) == (verdict, notices)


def test_a_reference_that_reaches_the_kernels_is_not_used(kernels):
    change(kernels.parent / "checks/suite.py", "    seen = []\n", "    seen = [recall(keys, targets, decays)]\n")
    change(kernels.parent / "checks/suite.py", "from kernels.memory", "from ..kernels.memory")
    result = warm("inspect", kernels / "memory.py").result
    assert result["oracle"]["kind"] == "none"
    assert any("reaches a kernel" in gap for gap in result["gaps"])


@pytest.mark.parametrize("file", ["kernels/memory.calls.json", "checks/suite.py"])
def test_the_recording_and_its_reference_count_in_staleness(kernels, file):
    assert gen(kernels / "memory.py", "--no-validate").status == "ok"
    assert gen(kernels / "memory.py", "--check").status == "ok"
    change(kernels.parent / file, *(("0.0001", "0.0002") if "json" in file else ("decay.exp()", "decay.exp2()")))
    assert gen(kernels / "memory.py", "--check").status == "stale"


def test_a_spec_joins_the_recording(kernels):
    write(kernels / "memory.testgen.yaml", "args:\n  b: {shape: [B, T], values: positive}\n")
    given = yaml.safe_load(spec_of(kernels / "memory.py"))["args"]
    assert (given["a"]["shape"][:2], given["a"]["values"], given["b"]["values"]) == (
        ["B", "T"],
        "unit_rows",
        "positive",
    )


def test_a_recording_of_other_parameters_is_set_aside(kernels):
    operator = change(kernels / "unpack.py", "def widen(words, scales, out)", "def widen(words, scales, out, rest)")
    result = warm("inspect", operator).result
    assert result["recording"] is None
    assert any("parameters have changed" in gap for gap in result["gaps"])


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"testgen_recording": 1', '"testgen_recording": 2', "format 2"),
        ('"entrypoints"', '<<<<<<< HEAD\n"entrypoints"', "isn't valid JSON"),
        ('"dtype": "uint8"', '"dtype": "uint8); import os; ("', "isn't a dtype"),
        ('"shape": [', '"shape": ["4", ', "damaged"),
        ('"statements": [', '"statements": ["import os", ', "isn't assignments"),
    ],
)
def test_a_damaged_recording_is_refused(kernels, old, new, problem):
    change(kernels / "unpack.calls.json", old, new)
    outcome = gen(kernels / "unpack.py", "--no-validate")
    assert outcome.verdict == "refused bad-recording"
    assert problem in outcome.findings[0]["message"]


def test_a_script_adds_to_what_the_tests_recorded(kernels):
    script = """
        import torch
        from kernels.unpack import widen

        words = torch.randint(0, 256, (512, 2048), dtype=torch.uint8, device="cuda")
        for _ in range(50):
            widen(words, torch.rand(512, device="cuda"), torch.empty(512, 4096, device="cuda"))
        """
    write(kernels.parent / "step.py", script)
    assert record(kernels.parent, "--", "step.py").status == "ok"
    tests = [call["test"].partition("::")[0] for call in calls(kernels / "unpack.py", "widen")]
    assert tests == ["../checks/suite.py", "../checks/suite.py", "../step.py"]


def test_integers_that_nothing_explains_are_kept_as_they_were(tmp_path):
    source = """
        @triton.jit
        def hop(x, table, out, n, BLOCK: tl.constexpr):
            i = tl.arange(0, BLOCK)
            first = tl.load(table + tl.load(table + tl.program_id(0)))
            tl.store(out + tl.program_id(0) * n + i, tl.load(x + first + i, mask=i < n), mask=i < n)

        def hops(x, table, n):
            out = x.new_empty(2, n)
            hop[(2,)](x, table, out, n, 8)
            return out

        if __name__ == "__main__":
            hops(torch.randn(40, device="cuda"), torch.tensor([3, 2, 35, 11], device="cuda"), 5)
        """
    operator = write(tmp_path / "op.py", BARE.partition("\n\n\n")[0] + "\n", source)
    assert record(tmp_path, "--", "op.py").status == "ok"
    outcome = gen(operator, "--fail-on", "wrong", "--budget", "1")
    assert outcome.status == "unverified"
    assert "elements=[3, 2, 35, 11]" in (tmp_path / "test_op.py").read_text()


def test_a_helper_of_an_autograd_function_is_not_asked_for_gradients(kernels):
    script = """
        import torch
        from kernels.unpack import widen

        class Widen(torch.autograd.Function):
            @staticmethod
            def forward(ctx, words, scales):
                widen(words, scales, out := scales.new_empty(2, 128))
                return out

            @staticmethod
            def backward(ctx, upstream):
                return None, upstream.sum(1)

        scales = torch.rand(2, device="cuda", requires_grad=True)
        Widen.apply(torch.randint(0, 256, (2, 64), dtype=torch.uint8, device="cuda"), scales).sum().backward()
        """
    write(kernels.parent / "step.py", script)
    assert record(kernels.parent, "--force", "--", "step.py").status == "ok"
    assert [call.get("has_backward", False) for call in calls(kernels / "unpack.py", "widen")] == [False]
    assert all(call["has_backward"] for call in calls(kernels / "layer.py", "_Bend.apply"))


def test_a_script_that_calls_no_operator_is_refused(tmp_path):
    write(tmp_path / "idle.py", "print('nothing')\n")
    outcome = record(tmp_path, "--", "idle.py")
    assert (outcome.verdict, outcome.exit_code) == ("refused no-operator", 2)


SUMS = """
    @triton.jit
    def add_up(x, w, offsets, out, GROUP: tl.constexpr, D: tl.constexpr, H: tl.constexpr, BLOCK: tl.constexpr):
        n, h, i = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK)
        total = tl.zeros([BLOCK], tl.float32)
        for t in range(tl.load(offsets + n), tl.load(offsets + n + 1)):
            total += tl.load(x + (t * H + h) * D + i, mask=i < D, other=0).to(tl.float32)
        scale = tl.load(w + h // GROUP * D + i, mask=i < D, other=0).to(tl.float32)
        tl.store(out + (n * H + h) * D + i, total * scale, mask=i < D)

    def sums(x, w, cu_seqlens):
        (T, H, D), N = x.shape, len(cu_seqlens) - 1
        out = x.new_empty(N, H, D, dtype=torch.float32)
        add_up[(N, H)](x, w, cu_seqlens, out, H // w.shape[0], D, H, triton.next_power_of_2(D))
        return out
    """
SUMS_SUITE = """
    import pytest
    import torch
    from op import sums

    def plain(x, w, ends):
        return torch.stack([x[a:b].float().sum(0) * w.float() for a, b in zip(ends[:-1], ends[1:])])

    def inputs(ends, H, G, D, dtype=torch.float32):
        x, w = (torch.randn(shape, dtype=dtype, device="cuda") for shape in [(ends[-1], H, D), (G, D)])
        return x, w, torch.tensor(ends, dtype=torch.int32, device="cuda")

    @pytest.mark.parametrize("sizes", [([0, 4, 9], 3, 3, 16), ([0, 2, 7, 11], 5, 5, 32), ([0, 3, 7], 6, 2, 16)])
    def test_values(sizes):
        x, w, ends = inputs(*sizes)
        wide = w if len(w) == x.shape[1] else w.repeat_interleave(x.shape[1] // len(w), dim=0)
        torch.testing.assert_close(sums(x, w, ends), plain(x, wide, ends))

    def test_half():
        assert sums(*inputs([0, 1, 10], 4, 4, 32, torch.float16)).isfinite().all()
    """


@pytest.mark.slow
def test_offsets_that_were_all_aligned_prove_nothing_of_others(tmp_path):
    kernel = edited(SUMS, "tl.load(offsets + n + 1))", "tl.load(offsets + n + 1) // 16 * 16)")
    operator = write(tmp_path / "op.py", BARE.partition("\n\n\n")[0] + "\n", kernel)
    check = """
    def test_aligned():
        for ends in [0, 16, 48], [0, 32, 48, 64]:
            x, w, ends = inputs(ends, 3, 3, 16)
            torch.testing.assert_close(sums(x, w, ends), plain(x, w, ends))
    """
    write(tmp_path / "suite.py", SUMS_SUITE.partition("@pytest")[0], check)
    assert record(tmp_path, "--", "pytest", "-q", "suite.py").status == "ok"
    outcome = gen(operator, "--fail-on", "wrong")
    assert outcome.status == "passed"
    assert any("one recorded call" in str(each) for each in outcome.result["repairs"])


def test_the_reference_holds_at_sizes_and_dtypes_that_few_calls_have(tmp_path):
    operator = write(tmp_path / "op.py", BARE.partition("\n\n\n")[0] + "\n", SUMS)
    write(tmp_path / "suite.py", SUMS_SUITE)
    assert record(tmp_path, "--", "pytest", "-q", "suite.py").status == "ok"
    assert "a guess" not in spec_of(operator)
    outcome = gen(operator, "--fail-on", "wrong", "--budget", "1")
    assert [bool(call.get("reference")) for call in calls(operator, "sums")] == [False, True, True, True]
    assert (outcome.status, outcome.result["repairs"]) == ("passed", [])
    assert "mismatch" not in [notice["code"] for notice in outcome.result["notices"]]
    assert "repeat_interleave" in (tmp_path / "test_op.py").read_text()


def test_only_the_condition_that_the_reference_needs_is_learned(tmp_path):
    source = """
        @triton.jit
        def shift(x, y, out, n, m, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < m, other=0), mask=i < n)

        def shifted(x, y):
            out = torch.empty_like(x)
            shift[(triton.cdiv(len(x), 32),)](x, y, out, len(x), len(y), 32)
            return out

        def plain(x, y):
            return x + y.gather(0, torch.arange(len(x), device=x.device))

        if __name__ == "__main__":
            for n, m in (64, 96), (128, 160):
                x, y = torch.randn(n, device="cuda"), torch.randn(m, device="cuda")
                torch.testing.assert_close(shifted(x, y), plain(x, y))
        """
    operator = write(tmp_path / "op.py", BARE.partition("\n\n\n")[0] + "\n", source)
    assert record(tmp_path, "--", "op.py").status == "ok"
    outcome = gen(operator, "--fail-on", "wrong")
    assert outcome.status == "passed"
    assert [repair.partition(",")[0] for repair in outcome.result["repairs"]] == ["only sizes with N >= M"]


def test_a_module_that_recomputes_is_not_blamed_for_the_cases_weights(kernels):
    layer = change(
        kernels / "layer.py", "import triton\n", "import triton\nfrom torch.utils.checkpoint import checkpoint\n"
    )
    again = "checkpoint(lambda x: _Bend.apply(x, self.weight), x, use_reentrant=False)"
    outcome = gen(change(layer, "_Bend.apply(x, self.weight)", again), "--api", "Bend", "--budget", "1")
    assert outcome.status == "passed"
    assert any(gap.startswith("gradients aren't compared") for gap in outcome.result["gaps"])


def test_an_object_of_tritons_gets_no_stand_in(kernels):
    operator = change(
        kernels / "unpack.py", "def widen(words, scales, out", "def widen(words, scales, out, kind=tl.int8"
    )
    recording = json.loads(operator.with_suffix(".calls.json").read_text())
    kind = {"sort": "object", "members": {"name": {"value": "int8"}}, "origin": "triton.language.core:dtype"}
    for call in recording["entrypoints"]["widen"]:
        call["arguments"]["kind"] = kind
    operator.with_suffix(".calls.json").write_text(json.dumps(recording))
    assert "recorded calls" in spec_of(operator)
    assert "kind" not in spec_of(operator)


@pytest.mark.parametrize("kind, knows", [("recorded", False), ("in-file", True)])
def test_torchs_epsilon_is_not_taken_for_the_kernels(tmp_path, kind, knows):
    path = write(tmp_path / "ref.py", "import torch\ndef plain(x):\n    return torch.nn.functional.normalize(x)\n")
    (definition,) = Project().load(path).lookup(("plain",))
    assert _judge(Reference(kind, definition, {"x": "x"})).knows_epsilon is knows
