import torch
import triton
import triton.language as tl


@triton.jit
def sparse_rows_kernel(starts_ptr, columns_ptr, entries_ptr, x_ptr, out_ptr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    end = tl.load(starts_ptr + row + 1)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(tl.load(starts_ptr + row), end, BLOCK):
        i = start + tl.arange(0, BLOCK)
        column = tl.load(columns_ptr + i, mask=i < end, other=0)
        entry = tl.load(entries_ptr + i, mask=i < end, other=0.0)
        total += entry.to(tl.float32) * tl.load(x_ptr + column).to(tl.float32)
    tl.store(out_ptr + row, tl.sum(total))


def sparse_rows(starts, columns, entries, x):
    out = x.new_empty(len(starts) - 1)
    tensors = starts.contiguous(), columns.contiguous(), entries.contiguous(), x.contiguous()
    sparse_rows_kernel[(len(out),)](*tensors, out, BLOCK=16)
    return out


def sparse_rows_reference(starts, columns, entries, x):
    rows = torch.repeat_interleave(starts.diff())
    products = entries.float() * x.float()[columns]
    return products.new_zeros(len(starts) - 1).index_add(0, rows, products).to(x.dtype)
