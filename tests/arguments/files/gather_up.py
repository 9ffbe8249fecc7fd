import triton
import triton.language as tl
from settings import Tally


@triton.jit
def add_kernel(x_ptr, out_ptr, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    tl.store(out_ptr + i, tl.load(out_ptr + i, mask=i < n) + factor * x, mask=i < n)


def gather_up(tally: Tally, *terms, **options):
    assert isinstance(tally, Tally) and tally.total.is_contiguous()
    n = tally.total.numel()
    for term in terms:
        assert term.shape == tally.total.shape
        add_kernel[(triton.cdiv(n, 64),)](term.contiguous(), tally.total, options.get("factor", 1.0), n, BLOCK=64)


def gather_up_reference(tally, *terms, factor=1.0):
    for term in terms:
        tally.total += factor * term
