"""Operators that are right on every small case. Each `$` marks where a cast to 64 bits goes."""

from support import IMPORTS

WIDE = ".to(tl.int64)"


def narrow(source):
    return IMPORTS + source.replace("$", "")


def wide(source):
    return IMPORTS + source.replace("$", WIDE)


def line_of(source, text):
    (number,) = [n for n, line in enumerate(source.splitlines(), 1) if text in line]
    return number


FLAT = """
@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0)$ * BLOCK + tl.arange(0, BLOCK)  # wraps
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n, other=0.0), mask=i < n)

def frob(x):
    assert x.dim() == 1 and x.dtype == torch.float32
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), BLOCK=64)
    return out

def frob_reference(x):
    return 2 * x
"""

ROWS = """
def frob(x):
    assert x.dim() == 2 and x.dtype == torch.float32 and x.shape[1] <= 64
    x = x.contiguous()
    rows, cols = x.shape
    out = torch.empty_like(x)
    LAUNCH
    return out
"""

GATHER = """
@triton.jit
def kernel(x_ptr, order_ptr, out_ptr, width):
    slot = tl.program_id(0).to(tl.int64)
    token = tl.load(order_ptr + slot)$
    source = x_ptr + token * width  # wraps
    cols = tl.arange(0, 64)
    tl.store(out_ptr + slot * width + cols, tl.load(source + cols, mask=cols < width), mask=cols < width)

def frob(x, order):
    '''x: (tokens, width). order: (slots,) int32, each entry a row of x.'''
    assert x.dim() == 2 and order.dim() == 1 and order.dtype == torch.int32
    assert x.shape[1] <= 64 and x.dtype == torch.float32
    x, order = x.contiguous(), order.contiguous()
    out = torch.empty((order.shape[0], x.shape[1]), dtype=x.dtype, device=x.device)
    kernel[(order.shape[0],)](x, order, out, x.shape[1])
    return out
"""

LAST_TRIP = """
@triton.jit
def kernel(x_ptr, out_ptr, rows, cols):
    j = tl.arange(0, 64)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = row$ * cols  # wraps
        tl.store(out_ptr + at + j, tl.load(x_ptr + at + j, mask=j < cols, other=0.0) + 1, mask=j < cols)
""" + ROWS.replace("LAUNCH", "kernel[(4,)](x, out, rows, cols)")

CARRIED = """
@triton.jit
def kernel(x_ptr, out_ptr, rows, cols):
    j = tl.arange(0, 64)
    at = j$
    for _ in range(rows):
        tl.store(out_ptr + at, tl.load(x_ptr + at, mask=j < cols, other=0.0) + 1, mask=j < cols)
        at += cols  # wraps
""" + ROWS.replace("LAUNCH", "kernel[(1,)](x, out, rows, cols)")

EARLY_RETURN = """
@triton.jit
def kernel(x_ptr, out_ptr, rows, cols):
    row = tl.program_id(0).to(tl.int64)
    if tl.program_id(0)$ * cols < 0:  # wraps
        return
    j = tl.arange(0, 64)
    tl.store(out_ptr + row * cols + j, tl.load(x_ptr + row * cols + j, mask=j < cols, other=0.0) + 1, mask=j < cols)
""" + ROWS.replace("LAUNCH", "kernel[(rows,)](x, out, rows, cols)")

PADDED_GRID = """
@triton.jit
def kernel(x_ptr, out_ptr, rows, cols):
    row = tl.program_id(0)$
    if row >= rows:
        return
    at = row * cols  # wraps
    j = tl.arange(0, 64)
    tl.store(out_ptr + at + j, tl.load(x_ptr + at + j, mask=j < cols, other=0.0) + 1, mask=j < cols)
""" + ROWS.replace("LAUNCH", "kernel[(rows + 7,)](x, out, rows, cols)")

PERSISTENT = """
@triton.jit
def kernel(x_ptr, out_ptr, rows, cols):
    row = tl.program_id(0)$
    j = tl.arange(0, 64)
    while row < rows:
        at = row * cols  # wraps
        tl.store(out_ptr + at + j, tl.load(x_ptr + at + j, mask=j < cols, other=0.0) + 1, mask=j < cols)
        row += tl.num_programs(0)
""" + ROWS.replace("LAUNCH", "kernel[(4,)](x, out, rows, cols)")

LATE_SWITCH = """
@triton.jit
def kernel(x_ptr, out_ptr, n, WIDE: tl.constexpr):
    block = tl.program_id(0)$
    if WIDE:
        block = block.to(tl.int64)
    i = block * 64 + tl.arange(0, 64)  # wraps
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n, other=0.0), mask=i < n)

def frob(x):
    assert x.dim() == 1 and x.dtype == torch.float32
    out = torch.empty_like(x := x.contiguous())
    kernel[(triton.cdiv(len(x), 64),)](x, out, len(x), WIDE=len(x) > 2**32)
    return out
"""

BACKWARD = """
@triton.jit
def forward_kernel(x_ptr, out_ptr, n):
    i = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n, other=0.0), mask=i < n)

@triton.jit
def backward_kernel(dy_ptr, dx_ptr, n):
    i = tl.program_id(0)$ * 64 + tl.arange(0, 64)  # wraps
    tl.store(dx_ptr + i, 2 * tl.load(dy_ptr + i, mask=i < n, other=0.0), mask=i < n)

class Frob(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.dim() == 1 and x.dtype == torch.float32
        out = torch.empty_like(x := x.contiguous())
        forward_kernel[(triton.cdiv(len(x), 64),)](x, out, len(x))
        return out

    @staticmethod
    def backward(ctx, dy):
        dx = torch.empty_like(dy := dy.contiguous())
        backward_kernel[(triton.cdiv(len(dy), 64),)](dy, dx, len(dy))
        return dx

def frob(x):
    return Frob.apply(x)
"""

PACKED = """
@triton.jit
def kernel(x_ptr, cu_seqlens, out_ptr, cols):
    sequence = tl.program_id(0).to(tl.int64)
    start = tl.load(cu_seqlens + sequence)$
    j = tl.arange(0, 64)
    first = tl.load(x_ptr + start * cols + j, mask=j < cols, other=0.0)  # wraps
    tl.store(out_ptr + sequence * cols + j, first + 1, mask=j < cols)

def frob(x, cu_seqlens):
    '''x: (total, cols). cu_seqlens: (batch + 1,), from 0 to total.'''
    assert x.dim() == 2 and x.dtype == torch.float32 and x.shape[1] <= 64 and cu_seqlens.dtype == torch.int32
    starts = cu_seqlens.tolist()[:-1]
    out = torch.empty((len(starts), x.shape[1]), dtype=x.dtype, device=x.device)
    kernel[(len(out),)](x.contiguous(), cu_seqlens.contiguous(), out, x.shape[1])
    return out
"""

CUSTOM_OP = FLAT.replace(
    "def frob(x):",
    '@torch.library.custom_op("large::frob", mutates_args=())\ndef frob(x: torch.Tensor) -> torch.Tensor:',
)

OVERFLOWS = {
    "program id": FLAT,
    "loaded index": GATHER,
    "last trip": LAST_TRIP,
    "carried offset": CARRIED,
    "early return": EARLY_RETURN,
    "padded grid": PADDED_GRID,
    "persistent": PERSISTENT,
    "late switch": LATE_SWITCH,
    "backward": BACKWARD,
    "packed sequences": PACKED,
    "custom operator": CUSTOM_OP,
}

HASHED = """
@triton.jit
def kernel(x_ptr, table_ptr, out_ptr, n):
    i = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
    key = tl.program_id(0) * 64 + tl.arange(0, 64)
    noise = tl.load(table_ptr + (HASH))
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n, other=0.0) + noise, mask=i < n)

def frob(x):
    assert x.dim() == 1 and x.dtype == torch.float32
    out = torch.empty_like(x := x.contiguous())
    kernel[(triton.cdiv(len(x), 64),)](x, torch.arange(1024.0, device=x.device), out, len(x))
    return out
"""
HASHES = ("key * 31 & 1023", "(key * 31 % 1000 + 1000) % 1000", "(key * 1640531527 >> 22) + 512")

UNSIGNED = """
@triton.jit
def kernel(x_ptr, out_ptr, n):
    i = (tl.program_id(0).to(tl.uint32) * 64 + tl.arange(0, 64).to(tl.uint32)).to(tl.int64)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n, other=0.0), mask=i < n)

def frob(x):
    assert x.dim() == 1 and x.dtype == torch.float32 and len(x) < 2**32 - 64
    out = torch.empty_like(x := x.contiguous())
    kernel[(triton.cdiv(len(x), 64),)](x, out, len(x))
    return out
"""

ONE_BLOCK = """
@triton.jit
def kernel(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    at = tl.program_id(AXIS).to(tl.int64) * cols + tl.arange(0, BLOCK)
    keep = tl.arange(0, BLOCK) < cols
    tl.store(out_ptr + at, 2 * tl.load(x_ptr + at, mask=keep, other=0.0), mask=keep)

def frob(x):
    assert x.dim() == 2 and x.dtype == torch.float32
    x = x.contiguous()
    rows, cols = x.shape
    out = torch.empty_like(x)
    kernel[GRID](x, out, cols, BLOCK=LENGTH)
    return out

def frob_reference(x):
    return 2 * x
"""


def one_block(length="triton.next_power_of_2(cols)", axis=0):
    grid = ("(rows,)", "(1, rows)")[axis]
    return IMPORTS + ONE_BLOCK.replace("AXIS", str(axis)).replace("GRID", grid).replace("LENGTH", length)


WORKSPACE = """
@triton.jit
def kernel(x_ptr, sums_ptr, n):
    i = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    tl.store(sums_ptr + tl.program_id(0), tl.sum(tl.load(x_ptr + i, mask=i < n, other=0.0)))

def frob(x):
    assert x.dim() == 1 and x.dtype == torch.float32
    sums = torch.zeros(4096, device=x.device)
    kernel[(triton.cdiv(len(x), 1024),)](x.contiguous(), sums, len(x))
    return sums.sum()
"""

STRAYING = """
@triton.jit
def kernel(x_ptr, out_ptr, n, FLIP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    target = i
    if FLIP:
        target = n - 1 - tl.program_id(0)$ * BLOCK - tl.arange(0, BLOCK)  # wraps
    tl.store(out_ptr + target, tl.load(x_ptr + i), mask=i < n)

def frob(x, flip=False):
    assert x.dim() == 1 and x.dtype == torch.float32
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), FLIP=flip, BLOCK=64)
    return out
"""
