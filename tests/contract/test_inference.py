"""What the source alone says of an operator's inputs, read back through the spec that `inspect` prints."""

import pytest
import yaml
from support import IMPORTS, write

import testgen

ROWS = """
@triton.jit
def rows_kernel(x, w, s, y, N, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    j = tl.arange(0, BLOCK)
    v = tl.load(x + row * N + j, mask=j < N).to(tl.float32)
    tl.store(y + row * N + j, v * tl.load(w + j, mask=j < N) * tl.load(s + row), mask=j < N)
"""

PRODUCT = """
@triton.jit
def product_kernel(a, b, bias, c, M, N, K, sam, sak, sbk, sbn, B: tl.constexpr):
    m = tl.program_id(0) * B + tl.arange(0, B)
    n = tl.program_id(1) * B + tl.arange(0, B)
    k = tl.arange(0, B)
    a += m[:, None] * sam + k[None, :] * sak
    b += k[:, None] * sbk + n[None, :] * sbn
    acc = tl.zeros((B, B), tl.float32)
    for step in range(0, tl.cdiv(K, B)):
        left = tl.load(a, mask=(m[:, None] < M) & (k[None, :] < K - step * B), other=0.0)
        acc += tl.dot(left, tl.load(b, mask=(k[:, None] < K - step * B) & (n[None, :] < N), other=0.0))
        a += B * sak
        b += B * sbk
    acc += tl.load(bias + n, mask=n < N)[None, :]
    tl.store(c + m[:, None] * N + n[None, :], acc, mask=(m[:, None] < M) & (n[None, :] < N))
"""

FLAT = """
@triton.jit
def flat_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)
"""

LAUNCH_FLAT = """
    out = torch.empty_like(x)
    flat_kernel[(triton.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64)
    return out
"""


def inferred(tmp_path, *parts):
    result = testgen.inspect(write(tmp_path / "op.py", IMPORTS, "".join(parts)))
    assert result.status == "ok", result.findings
    return yaml.safe_load(result.spec), result


def test_shapes_come_from_the_kernels_indexing_where_nothing_is_asserted(tmp_path):
    spec, _ = inferred(
        tmp_path,
        ROWS,
        """
def frob(x, p, q):
    M, N = x.shape
    y = torch.empty_like(x)
    rows_kernel[(M,)](x, p, q, y, N, BLOCK=triton.next_power_of_2(N))
    return y
""",
    )
    assert spec["args"] == {"x": ["M", "N"], "p": ["N"], "q": ["M"]}


@pytest.mark.parametrize(
    ("unpack", "strides", "shape"),
    [("_, N", "b.stride(0), b.stride(1)", ["K", "N"]), ("N, _", "b.stride(1), b.stride(0)", ["N", "K"])],
)
def test_the_inner_dimension_of_a_product_is_shared(tmp_path, unpack, strides, shape):
    spec, _ = inferred(
        tmp_path,
        PRODUCT,
        f"""
def frob(a, b, extra):
    M, K = a.shape
    {unpack} = b.shape
    c = a.new_empty((M, N))
    product_kernel[(triton.cdiv(M, 32), triton.cdiv(N, 32))](a, b, extra, c, M, N, K, *a.stride(), {strides}, B=32)
    return c
""",
    )
    assert spec["args"] == {"a": ["M", "K"], "b": shape, "extra": ["N"]}


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ("assert x.dim() == y.dim() == 3", {"rank": 3}),
        ("if x.ndim != 4: raise ValueError", {"rank": 4}),
        ("assert all(t.dtype == torch.float16 for t in (x, y))", {"dtypes": ["float16"]}),
        ("assert x.dtype in {torch.float32, torch.bfloat16}", {"dtypes": ["float32", "bfloat16"]}),
        ("if x.dtype is not torch.int32 or y.dtype != x.dtype: raise TypeError", {"every_dtype": "int32"}),
        ("M, N = x.shape; assert N % 8 == 0", {"where": ["N % 8 == 0"]}),
        ("M, N = x.shape\n    if N > 512: raise ValueError", {"where": ["N <= 512"]}),
        ("M, N = x.shape; assert N & (N - 1) == 0", {"where": ["N & N - 1 == 0"]}),
    ],
)
def test_checks_are_honoured(tmp_path, checks, expected):
    spec, _ = inferred(tmp_path, FLAT, f"\ndef frob(x, y):\n    {checks}", LAUNCH_FLAT)
    x, y = spec["args"]["x"], spec["args"]["y"]
    assert x == y
    seen = spec | {"rank": len(x), "every_dtype": x["dtype"] if isinstance(x, dict) else spec["dtypes"][0]}
    assert {key: seen.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    "definition",
    [
        'def frob(x: Float[Tensor, "b t d"], y: Float[Tensor, "b t d"]):',
        'def frob(x, y):\n    """Args:\n        x (Tensor): of shape [b, t, d]\n        y: (b, t, d)\n    """',
    ],
)
def test_documented_shapes_are_used(tmp_path, definition):
    spec, _ = inferred(tmp_path, FLAT, f"\n{definition}", LAUNCH_FLAT)
    assert spec["args"] == {"x": ["b", "t", "d"], "y": ["b", "t", "d"]}


@pytest.mark.parametrize(
    "example",
    [
        "def get_inputs():\n    return [torch.rand(2, 3, 4, 5), torch.rand(2, 3, 4, 5)]",
        "def test_it():\n    a = torch.rand(2, 3, 4, 5).cuda()\n    frob(a, a)",
        'if __name__ == "__main__":\n    shape = (2, 3, 4, 5)\n    print(frob(torch.rand(shape), torch.rand(*shape)))',
    ],
)
def test_the_files_own_calls_give_the_rank(tmp_path, example):
    spec, _ = inferred(tmp_path, FLAT, "\ndef frob(x, y):", LAUNCH_FLAT, f"\n{example}\n")
    assert len(spec["args"]["x"]) == 4 and spec["args"]["x"] == spec["args"]["y"]


def test_an_integer_may_be_a_size_and_a_tensor_an_output(tmp_path):
    spec, _ = inferred(
        tmp_path,
        FLAT,
        """
def frob(x, y, z, n):
    flat_kernel[(triton.cdiv(n, 64),)](x, y, z, n, BLOCK=64)
""",
    )
    assert spec["args"] == {"x": ["n"], "y": ["n"], "z": {"shape": ["n"], "values": "blank"}, "n": {"size": "n"}}
    assert spec["outputs"] == ["z"]


GATHER = """
@triton.jit
def pick_kernel(table, picks, out, D, BLOCK: tl.constexpr):
    row, j = tl.program_id(0), tl.arange(0, BLOCK)
    source = tl.load(picks + row)
    tl.store(out + row * D + j, tl.load(table + source * D + j, mask=j < D), mask=j < D)

def frob(table, picks):
    V, D = table.shape
    T = picks.shape[0]
    out = table.new_empty((T, D))
    pick_kernel[(T,)](table, picks, out, D, BLOCK=triton.next_power_of_2(D))
    return out
"""

SEGMENTS = """
@triton.jit
def segment_kernel(x, bounds, out, BLOCK: tl.constexpr):
    s = tl.program_id(0)
    start, end = tl.load(bounds + s), tl.load(bounds + s + 1)
    total = tl.zeros((BLOCK,), tl.float32)
    for at in range(start, end, BLOCK):
        i = at + tl.arange(0, BLOCK)
        total += tl.load(x + i, mask=i < end, other=0.0)
    tl.store(out + s, tl.sum(total))

def frob(x, bounds):
    (T,) = x.shape
    (S,) = bounds.shape
    out = x.new_empty(S - 1)
    segment_kernel[(S - 1,)](x, bounds, out, BLOCK=32)
    return out
"""

PADDED = """
@triton.jit
def padded_kernel(x, used, out, T, BLOCK: tl.constexpr):
    b, t = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + b, tl.sum(tl.load(x + b * T + t, mask=t < tl.load(used + b), other=0.0).to(tl.float32)))

def frob(x, used):
    B, T = x.shape
    out = x.new_empty(B)
    padded_kernel[(B,)](x, used, out, T, BLOCK=triton.next_power_of_2(T))
    return out
"""


@pytest.mark.parametrize(
    ("source", "name", "expected"),
    [
        (GATHER, "picks", {"shape": ["T"], "values": "index", "limit": "V"}),
        (SEGMENTS, "bounds", {"shape": ["S"], "values": "offsets", "limit": "T"}),
        (PADDED, "used", {"shape": ["B"], "values": "lengths", "limit": "T"}),
    ],
)
def test_integer_tensors_get_their_meaning_from_the_kernel(tmp_path, source, name, expected):
    spec, _ = inferred(tmp_path, source)
    assert spec["args"][name] == expected | {"dtype": "int64"}


def test_a_logarithm_needs_positive_values(tmp_path):
    kernel = FLAT.replace("+ tl.load(y + i, mask=i < n)", "+ tl.log(tl.load(y + i, mask=i < n))")
    spec, _ = inferred(tmp_path, kernel, "\ndef frob(x, y):", LAUNCH_FLAT)
    assert spec["args"]["y"]["values"] == "positive" and isinstance(spec["args"]["x"], list)
    assert spec["dtypes"] == ["float32"]  # the logarithm doesn't compile for half precision


def test_a_check_on_one_tensors_dtype_leaves_the_others_alone(tmp_path):
    spec, _ = inferred(tmp_path, FLAT, "\ndef frob(y, x):\n    assert y.dtype == torch.uint8", LAUNCH_FLAT)
    assert spec["args"]["y"]["dtype"] == "uint8" and isinstance(spec["args"]["x"], list)
    assert spec["dtypes"][0] == "float32"


def test_a_bias_that_only_torch_adds_has_one_value_for_each_column(tmp_path):
    spec, _ = inferred(tmp_path, "\ndef frob(x, bias, other):\n    return x.float() + bias + other\n")
    assert spec["args"]["bias"] == spec["args"]["x"][-1:] and spec["args"]["other"] == spec["args"]["x"]


def test_a_catalogue_entry_whose_shapes_do_not_fit_is_passed_over(tmp_path):
    source = """
@triton.jit
def merge_kernel(parts, weights, used, out, stride, PAGE: tl.constexpr):
    b = tl.program_id(0)
    total = 0.0
    for page in range(tl.cdiv(tl.load(used + b), PAGE)):
        total += tl.load(parts + b * stride + page) * tl.load(weights + b * stride + page)
    tl.store(out + b, total)

def flash_decode_stage2(parts, weights, used, out, block):
    B, P = parts.shape
    assert weights.shape == parts.shape
    merge_kernel[(B,)](parts, weights, used, out, parts.stride(0), PAGE=block)
"""
    _, result = inferred(tmp_path, source)
    assert result.oracle.kind == "none"


def test_heads_that_share_a_key_and_channels_in_groups_are_followed(tmp_path):
    spec, result = inferred(
        tmp_path,
        """
@triton.jit
def heads_kernel(q, k, w, out, H, G, D, BLOCK_D: tl.constexpr):
    head, d = tl.program_id(0), tl.arange(0, BLOCK_D)
    v = tl.load(q + head * D + d, d < D) * tl.load(k + head // G * D + d, d < D)
    tl.store(out + head * D + d, v * tl.load(w + head // G * G + head % G), d < D)


def frob(q, k, w):
    HQ, D = q.shape
    H = k.shape[0]
    out = torch.empty_like(q)
    heads_kernel[(HQ,)](q, k, w, out, H, HQ // H, D, BLOCK_D=settings.block())
    return out
""",
    )
    assert spec["args"] == {"q": ["HQ", "D"], "k": ["H", "D"], "w": ["HQ"]}
    assert not any("guessed" in line for line in result.assumptions)
