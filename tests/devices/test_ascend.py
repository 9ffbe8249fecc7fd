"""Ascend operators, from the command line."""

from pathlib import Path

from devices.support import FROB, by_case, gaps, generate, statuses
from support import edited, gen, write

SWIGLU = (Path(__file__).parents[2] / "examples" / "ascend" / "swiglu.py").read_text()


def install_torch_npu(folder, source):
    """With the entry point that makes `import torch` load it."""
    write(folder / "torch_npu.py", source, "\ndef _autoload(): pass\n")
    write(folder / "torch_npu-1.dist-info" / "METADATA", "Metadata-Version: 2.1\nName: torch_npu\nVersion: 1\n")
    write(folder / "torch_npu-1.dist-info" / "entry_points.txt", "[torch.backends]\ntorch_npu = torch_npu:_autoload\n")


def test_the_example_is_emulated_where_torch_npu_has_no_cann(tmp_path):
    install_torch_npu(tmp_path, "raise ImportError('libhccl.so: cannot open shared object file')")
    outcome = generate(tmp_path, SWIGLU)
    assert (outcome.verdict, outcome.result["backend"]["emulated"]) == ("passed", True)
    assert 'DEVICE = "npu"' in (tmp_path / "test_frob.py").read_text()
    assert "libhccl.so" in gaps(outcome)


def test_a_wrong_slice_is_caught(tmp_path):
    assert generate(tmp_path, edited(SWIGLU, "both, [WIDTH],", "both, [WIDTH - 1],")).verdict == "failed mismatch"


def test_it_runs_natively_where_torch_npu_works(tmp_path):
    install_torch_npu(tmp_path, "import python_backend\nnpu = python_backend.register('npu')")
    outcome = generate(
        tmp_path, "import torch_npu\n" + edited(FROB, "return x *", "return x.npu() *"), "--require", "npu"
    )
    assert (outcome.verdict, outcome.result["backend"]["emulated"]) == ("passed", False)


def test_torch_npus_own_operators_are_not_run(tmp_path):
    operators = """
    import torch, torch_npu
    from torch_npu.contrib import transfer_to_npu

    def function(x): return torch_npu.npu_rms_norm(x, x[0])
    def operator(x): return torch.ops.npu.npu_gelu(x)
    """
    cases = dict.fromkeys(("function", "operator"), "r(2, 3)")
    outcome = by_case(tmp_path, operators, cases, device="npu")
    assert (outcome.verdict, statuses(outcome)) == ("not_run not-emulated", dict.fromkeys(cases, "not_run"))


STRIDING = """
import torch, torch_npu, triton
import triton.language as tl

@triton.jit
def kernel(x, out, M, N: tl.constexpr, ROWS: tl.constexpr):
    for start in range(tl.program_id(0) * ROWS, M, tl.num_programs(0) * ROWS * 2):
        rows = start + tl.arange(0, ROWS)[:, None]
        at = rows * N + tl.arange(0, N)[None, :]
        tl.store(out + at, tl.load(x + at, rows < M) + 1, rows < M)

def frob(x):
    x, out = x.contiguous(), torch.empty(x.shape, dtype=x.dtype, device=x.device)
    M, N = x.shape
    kernel[(torch.npu.get_device_properties(0).vector_core_num,)](x, out, M, N, 3)
    return out
"""


def test_a_loop_over_the_cores_goes_round_on_rows_of_any_length(tmp_path):
    outcome = gen(write(tmp_path / "op.py", STRIDING))
    assert outcome.verdict == "failed output-unwritten"
    assert "next_power_of_2" not in " ".join(outcome.result["assumptions"])


def test_loaded_booleans_add_as_bytes_under_the_profiler(tmp_path):
    operators = """
    import torch, torch_npu, triton, triton.language as tl

    @triton.jit
    def count_kernel(x, y, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.load(x + i) + tl.load(y + i))

    def count(x):
        out = torch.empty_like(x, dtype=torch.int32)
        with torch_npu.profiler.profile(activities=[torch_npu.profiler.ProfilerActivity.NPU]) as session:
            count_kernel[(1,)](x > -99, x < 99, out, 3)
            session.step()
        assert out.tolist() == [2, 2, 2]
        return out
    """
    assert statuses(by_case(tmp_path, operators, {"count": "r(3)"}, device="npu")) == {"count": "unverified"}
