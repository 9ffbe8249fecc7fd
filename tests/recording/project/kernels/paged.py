from dataclasses import dataclass

import torch
import triton
import triton.language as tl


@dataclass
class Pages:
    store: torch.Tensor
    order: torch.Tensor
    gain: float


@triton.jit
def _fetch(store, order, out, gain, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    i = tl.arange(0, BLOCK)
    page = tl.load(store + tl.load(order + row) * width + i, mask=i < width)
    tl.store(out + row * width + i, page * gain + row, mask=i < width)


def fetch(pages):
    store = pages.store.contiguous()
    out = torch.empty_like(store)
    width = store.shape[1]
    _fetch[(len(store),)](store, pages.order.contiguous(), out, pages.gain, width, triton.next_power_of_2(width))
    return out
