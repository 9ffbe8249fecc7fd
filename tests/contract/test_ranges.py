"""Values that have to cover the whole of what is valid."""

from support import IMPORTS, edited, gen, warm, write

GROUPED = """
@triton.jit
def pick_kernel(q, cache, pages, out, H, GROUP, stride_page, stride_head, D: tl.constexpr):
    b, h, d = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
    row = tl.load(cache + tl.load(pages + b) * stride_page + h // GROUP * stride_head + d)
    tl.store(out + (b * H + h) * D + d, row * tl.load(q + (b * H + h) * D + d))

def frob(q, cache, pages):
    (B, H, D), (N, G, _) = q.shape, cache.shape
    assert H % G == 0 and cache.shape[2] == D and pages.shape == (B,) and pages.dtype == torch.int32
    out = torch.empty_like(q)
    pick_kernel[(B, H)](q, cache, pages, out, H, H // G, cache.stride(0), cache.stride(1), D)
    return out
"""


def test_an_index_ranges_over_the_axis_that_it_picks_from(tmp_path):
    inputs = warm("inspect", write(tmp_path / "op.py", IMPORTS, GROUPED)).result["inputs"]
    pool = inputs[1].removeprefix("cache: (").partition(",")[0]
    assert inputs[2] == f"pages: (B) int32, index within {pool}"


def test_gates_near_one_show_a_forgotten_past(tmp_path):
    source = """
    def frob(gates, x):
        return (gates[-32:].flip(0).cumprod(0) * x[-32:].flip(0)).sum()

    def frob_reference(gates, x):
        return (gates.flip(0).cumprod(0) * x.flip(0)).sum()
    """
    write(tmp_path / "op.testgen.yaml", "dtypes: [fp32]\nargs: {gates: {shape: [T], range: [0, 1]}, x: [T]}")
    assert "near-high" in gen(write(tmp_path / "op.py", "import torch\n", source)).failed_cases
    assert (
        gen(
            write(tmp_path / "op.py", "import torch\n", edited(source, "gates[-32:]", "gates").replace("[-32:]", ""))
        ).verdict
        == "passed"
    )
