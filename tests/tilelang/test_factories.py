"""Kernels and factories that no wrapper hides: their settings come from the file's own call."""

import json

import pytest
import yaml
from support import cli, edited, gen, launch, run, write

import testgen

IMPORTS = "import argparse\nimport tilelang\nimport tilelang.language as T\nimport torch\n"
FACTORY = """
@tilelang.jit(out_idx=[2])
def shifted(rows, width, doubles, dtype, span, threads=128):
    shape = [rows, width]

    @T.prim_func
    def main(X: T.Tensor(shape, dtype), Shift: T.Tensor([width], T.float32), Y: T.Tensor(shape, dtype)):
        with T.Kernel(T.ceildiv(width, span), rows, threads=threads) as (part, row):
            for i in T.Parallel(span):
                Y[row, part * span + i] = X[row, part * span + i] * (2 if doubles else 3) + Shift[part * span + i]

    return main

def ref_program(X, Shift, doubles):
    return (X.float() * (2 if doubles else 3) + Shift).to(X.dtype)

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("-r", "--row-count", type=int, default=4096)
    parser.add_argument("--span", type=int, default=48)
    parser.add_argument("--doubles", action="store_true")
    args = parser.parse_args()
    shifted(args.row_count, 9600, args.doubles, T.bfloat16, args.span).get_profiler().do_bench()
"""
TUNED = edited(FACTORY, "@tilelang.jit", "@tilelang.autotune(configs=[{'span': 32}, {'span': 64}])\n@tilelang.jit")
TUNED = edited(TUNED, ", args.span)", ")")
SEGMENTS = """
@tilelang.jit
def segment_sums(X, cu_seqlens, Scratch):
    count, total = T.const("count, total")
    X: T.Tensor((total,), T.float32)
    cu_seqlens: T.Tensor((count + 1,), T.int32)
    Scratch: T.Tensor((count,), T.float32)
    Y = T.empty((count,), T.float32)
    with T.Kernel(count, threads=1) as segment:
        Scratch[segment] = 0
        for step in T.serial(cu_seqlens[segment + 1] - cu_seqlens[segment]):
            Scratch[segment] += X[cu_seqlens[segment] + step]
        Y[segment] = Scratch[segment]
    return Y

def ref_program(X, cu_seqlens, Scratch):
    return torch.stack([X[start:end].sum() for start, end in zip(cu_seqlens[:-1], cu_seqlens[1:])])
"""
CHUNKS = """
@tilelang.jit
def firsts(Y, X, chunk_size):
    length, width = T.const("length, width")
    Y: T.Tensor((length // chunk_size, width), T.float8_e4m3)
    X: T.Tensor((length, width), T.float8_e4m3)
    with T.Kernel(length // chunk_size) as chunk:
        for i in T.Parallel(width):
            Y[chunk, i] = X[chunk * chunk_size, i]

kernel = firsts.compile(length=4096, width=64, chunk_size=12)
"""


def spec_of(folder, *parts, api=None):
    return yaml.safe_load(testgen.inspect(write(folder / "op.py", IMPORTS, *parts), api=api).spec)


def test_a_lone_factory_is_refused_and_named_as_the_way_on(tmp_path):
    inputs = "def prepare_input(n):\n    return shifted(n, n, True, 'float16', 8)(torch.randn(n, n), torch.randn(n))\n"
    result = testgen.inspect(write(tmp_path / "op.py", IMPORTS, FACTORY, inputs))
    assert (result.status, result.candidates) == ("refused", ("shifted",))
    assert "--api shifted" in result.findings[0].next


def test_sizes_vary_and_settings_are_those_of_the_files_own_call(tmp_path):
    spec = spec_of(tmp_path, FACTORY, api="shifted")
    arguments = spec["args"]
    assert (arguments["X"], spec["dtypes"]) == (["rows", "width"], ["bfloat16"])
    assert (arguments["rows"], arguments["span"], arguments["dtype"]) == ({"size": "rows"}, 48, "bfloat16")
    assert arguments["doubles"] == {"value": False, "also": [True]}


def test_what_the_tuner_supplies_is_left_out(tmp_path):
    assert "span" not in spec_of(tmp_path, TUNED, api="shifted")["args"]


def test_a_spec_wins_over_the_files_own_call(tmp_path):
    write(tmp_path / "op.testgen.yaml", "api: shifted\nargs: {span: 16, dtype: float16}\n")
    spec = spec_of(tmp_path, FACTORY)
    assert (spec["args"]["span"], spec["dtypes"]) == (16, ["float16"])


def test_an_input_that_is_named_like_a_size_gets_an_underscore(tmp_path):
    clashing = FACTORY.replace("Shift", "rows").replace("shape = [rows,", "count = rows\n    shape = [count,")
    arguments = spec_of(tmp_path, edited(clashing, "span), rows,", "span), count,"), api="shifted")["args"]
    assert arguments["rows"] == {"size": "rows"} and "rows_" in arguments


def test_a_size_that_a_later_tensor_settles_is_tied_and_divides_evenly(tmp_path):
    spec = spec_of(tmp_path, CHUNKS)
    length, width = spec["args"]["X"]
    assert (spec["dtypes"], spec["args"]["Y"]["shape"]) == (["float8_e4m3fn"], [f"{length} // 12", width])
    assert f"{length} % 12 == 0" in spec["where"]


def test_offsets_are_bounded_by_the_axis_that_they_index(tmp_path):
    arguments = spec_of(tmp_path, SEGMENTS)["args"]
    assert (arguments["cu_seqlens"]["values"], [arguments["cu_seqlens"]["limit"]]) == ("offsets", arguments["X"])


def test_a_search_for_a_block_that_fits_asks_for_the_smallest(tmp_path):
    wrapper = """
    def span_for(width):
        for span in (512, 96):
            if width % span == 0:
                return span
        raise ValueError(width)

    def frob(x, shift):
        rows, width = x.shape
        return shifted(rows, width, True, "float16", span_for(width))(x, shift)
    """
    assert spec_of(tmp_path, FACTORY.partition("def ref_program")[0], wrapper)["where"] == ["width % 96 == 0"]


def test_a_factory_passes_and_its_test_catches_a_dropped_tail(tmp_path):
    assert gen(write(tmp_path / "op.py", IMPORTS, FACTORY), "--api", "shifted").verdict == "passed"
    wrong = write(tmp_path / "wrong.py", IMPORTS, edited(FACTORY, "T.ceildiv(width, span)", "max(width // span, 1)"))
    assert "output-unwritten" in run(tmp_path / "test_op.py", wrong, "--case", "ragged").codes


@pytest.mark.slow
def test_every_config_of_a_tuned_factory_is_tried(tmp_path):
    source = edited(TUNED, "+ Shift[part * span + i]", "+ Shift[part * 32 + i]")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source), "--api", "shifted", mode="differential")
    assert outcome.verdict == "failed config-dependent"


@pytest.mark.slow
def test_a_workspace_that_the_reference_only_lists_may_be_written(tmp_path):
    assert gen(write(tmp_path / "op.py", IMPORTS, SEGMENTS)).verdict == "passed"


@pytest.mark.slow
def test_a_module_that_tilelang_has_moved_is_found_and_reported(tmp_path):
    older = write(tmp_path / "op.py", "from tilelang.utils.target import determine_target\n", IMPORTS, FACTORY)
    outcome = gen(older, "--api", "shifted")
    assert outcome.verdict == "passed" and any("tilelang.backend.target" in gap for gap in outcome.result["gaps"])
    absent = write(tmp_path / "absent.py", "from tilelang.utils.target import frob\n", IMPORTS, FACTORY)
    assert run(tmp_path / "test_op.py", absent).verdict == "not_run missing-module"


@pytest.mark.slow
def test_a_factory_is_scored(tmp_path):
    operator = write(tmp_path / "op.py", IMPORTS, FACTORY)
    gen(operator, "--api", "shifted")
    mutants = cli("score", tmp_path / "test_op.py", "--operator", operator, "--jobs", 1).result["mutants"]
    assert mutants["killed"] == mutants["witnessed"] > 5


def test_a_reference_that_takes_the_tensors_repacked_is_set_aside(tmp_path):
    source = edited(FACTORY, "    return (X.float()", "    batch, rows, width = X.shape\n    return (X.float()")
    result = testgen.inspect(write(tmp_path / "op.py", IMPORTS, source), api="shifted")
    assert (result.status, result.oracle.kind) == ("ok", "none")
    assert any("ref_program isn't used" in gap for gap in result.gaps)


def test_configs_that_are_misread_are_left_to_the_tuner(tmp_path):
    configs = "[{'span': a * b} for a, b in itertools.product((4, 8), repeat=2)]"
    source = "import itertools\n" + edited(TUNED, "[{'span': 32}, {'span': 64}]", configs)
    assert "span" not in spec_of(tmp_path, source, api="shifted")["args"]


@pytest.mark.slow
def test_an_atomic_on_four_elements_adds_each(tmp_path):
    source = """
    @tilelang.jit
    def frob(X, Total):
        rows = T.const("rows")
        X: T.Tensor((rows, 8), T.float32)
        Total: T.Tensor((8,), T.float32)
        with T.Kernel(rows) as row:
            for i in T.Parallel(2):
                T.atomic_addx4(Total[4 * i], X[row, 4 * i])

    def frob_reference(X, Total):
        Total += X.sum(0)
    """
    assert gen(write(tmp_path / "op.py", IMPORTS, source)).verdict == "passed"


@pytest.mark.slow
def test_a_factory_and_an_eager_function_learn_from_a_recording(tmp_path):
    script = """
    if __name__ == "__main__":
        x, shift = torch.randn(5, 96, device="cuda").half(), torch.randn(96, device="cuda")
        kernel = shifted(*x.shape, True, T.float16, int("3" + "2"))
        torch.testing.assert_close(kernel(x, shift), (x.float() * 2 + shift).half())
        segment_sums(shift, torch.tensor([0, 7, 96], device="cuda").int(), torch.empty(2, device="cuda"))
    """
    kernels = (each.partition("def ref_program")[0] for each in (FACTORY, SEGMENTS))
    operator = write(tmp_path / "op.py", IMPORTS, *kernels, script)
    assert launch("record", "--", "op.py", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "op.calls.json").read_text())["entrypoints"].keys() == {"shifted", "segment_sums"}
    arguments = yaml.safe_load(testgen.inspect(operator, api="shifted").spec)["args"]
    assert (arguments["span"], arguments["rows"]) == (32, {"size": "rows"})
    outcome = gen(operator, "--api", "shifted", "--fail-on", "wrong")
    assert (outcome.status, outcome.result["values"]) == ("passed", "matched")


@pytest.mark.slow
@pytest.mark.parametrize(("store", "verdict"), [("Z[row, 0] = 1", "unverified"), ("pass", "failed output-unwritten")])
def test_an_output_that_a_setting_switches_off_is_no_fault_but_a_forgotten_one_is(tmp_path, store, verdict):
    source = edited(FACTORY, "out_idx=[2]", "out_idx=[2, 3]").replace("ref_program", "unrelated")
    source = edited(source, "Y: T.Tensor(shape, dtype))", "Y: T.Tensor(shape, dtype), Z: T.Tensor([rows, 1], dtype))")
    source = edited(source, "\n    return main", f"            if doubles:\n                {store}\n    return main")
    assert gen(write(tmp_path / "op.py", IMPORTS, source), "--api", "shifted", "--budget", 5).verdict == verdict


@pytest.mark.slow
def test_a_reference_that_fails_on_every_declared_input_is_set_aside(tmp_path):
    source = edited(FACTORY, "Shift, doubles):", "Shift, doubles, dtype):").replace("to(X.dtype)", "type_as(dtype)")
    outcome = gen(write(tmp_path / "op.py", IMPORTS, source), "--api", "shifted", "--budget", 5)
    assert outcome.status == "unverified"
    assert any("ref_program isn't used" in gap and "TypeError" in gap for gap in outcome.result["gaps"])


def test_a_driver_that_only_prints_and_a_timing_are_demo_code(tmp_path, analyse):
    driver = "def show(n=64):\n    print(shifted(n, n, True, 'float16', 8).get_kernel_source())\n"
    assert testgen.inspect(write(tmp_path / "lone.py", IMPORTS, FACTORY, driver)).candidates == ("shifted",)
    timing = "from tilelang.profiler import do_bench\ntook = do_bench(lambda: torch.randn(9).sum())\n"
    assert len(analyse(IMPORTS, SEGMENTS, timing).demo_lines) == 1
