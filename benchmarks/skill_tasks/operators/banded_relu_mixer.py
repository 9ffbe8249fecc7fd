"""Token mixing by squared-ReLU scores over a band, within documents."""

import tilelang
import tilelang.language as T
import torch

BLOCK = 64


@tilelang.jit(out_idx=[-1])
def mixer_kernel(batch, length, dim, left, right):
    shape = (batch, length, dim)
    back = (left + BLOCK - 1) // BLOCK
    ahead = (right + BLOCK - 1) // BLOCK

    @T.prim_func
    def main(
        q: T.Tensor(shape, "float16"),
        k: T.Tensor(shape, "float16"),
        v: T.Tensor(shape, "float16"),
        docs: T.Tensor((batch, length), "int32"),
        out: T.Tensor(shape, "float32"),
    ):
        with T.Kernel(length // BLOCK, batch, threads=128) as (row, b):
            queries = T.alloc_shared((BLOCK, dim), "float16")
            keys = T.alloc_shared((BLOCK, dim), "float16")
            values = T.alloc_shared((BLOCK, dim), "float16")
            scores = T.alloc_fragment((BLOCK, BLOCK), "float32")
            weights = T.alloc_fragment((BLOCK, BLOCK), "float16")
            result = T.alloc_fragment((BLOCK, dim), "float32")
            T.copy(q[b, row * BLOCK : (row + 1) * BLOCK, :], queries)
            T.clear(result)
            first = T.max(row - back, 0)
            for step in T.serial(T.min(row + ahead + 1, length // BLOCK) - first):
                col = (first + step) * BLOCK
                T.copy(k[b, col : col + BLOCK, :], keys)
                T.copy(v[b, col : col + BLOCK, :], values)
                T.clear(scores)
                T.gemm(queries, keys, scores, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)
                for i, j in T.Parallel(BLOCK, BLOCK):
                    gap = col + j - row * BLOCK - i
                    same = docs[b, row * BLOCK + i] == docs[b, col + j]
                    hit = T.max(scores[i, j], 0) / dim
                    scores[i, j] = T.if_then_else((gap >= -left) & (gap <= right) & same, hit * hit * dim, 0)
                T.copy(scores, weights)
                T.gemm(weights, values, result, policy=T.GemmWarpPolicy.FullRow)
            T.copy(result, out[b, row * BLOCK : (row + 1) * BLOCK, :])

    return main


def banded_relu_mixer(q, k, v, doc_ids, left, right=0):
    """Return out[b, i] = sum_j relu(q[b, i] . k[b, j])**2 / D * v[b, j], as (B, L, D) float32.

    j ranges over the positions with i - left <= j <= i + right and doc_ids[b, j] == doc_ids[b, i].
    q, k, v: (B, L, D) float16, non-empty, with magnitudes of at most 16. doc_ids: (B, L) int32,
    any values. Each weight is rounded to float16 before it multiplies v, and must fit in it.
    """
    batch, length, dim = q.shape
    assert q.shape == k.shape == v.shape and doc_ids.shape == (batch, length)
    assert q.dtype == k.dtype == v.dtype == torch.float16 and doc_ids.dtype == torch.int32
    assert dim in (32, 64) and left >= 0 and right >= 0
    pad = -length % BLOCK
    assert batch <= 65535 and batch * (length + pad) * dim < 2**31
    q, k, v = (torch.nn.functional.pad(t, (0, 0, 0, pad)).contiguous() for t in (q, k, v))
    doc_ids = torch.nn.functional.pad(doc_ids, (0, pad)).contiguous()
    kernel = mixer_kernel(batch, length + pad, dim, min(left, length), min(right, length))
    return kernel(q, k, v, doc_ids)[:, :length]
