import torch
import triton
import triton.language as tl


@triton.jit
def _unpack(words, scales, out, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    byte = tl.load(words + row * (width // 2) + i // 2, mask=i < width, other=0)
    nibble = (byte >> (i % 2 * 4)) & 15
    tl.store(out + row * width + i, (nibble.to(tl.float32) - 8) * tl.load(scales + row), mask=i < width)


def widen(words, scales, out):
    """Writes to out."""
    assert out.is_contiguous() and words.is_contiguous() and scales.is_contiguous()
    if out.dtype != torch.float32:
        raise ValueError("out holds float32")
    rows, width = out.shape
    _unpack[(rows, triton.cdiv(width, 64))](words, scales, out, width, 64)
