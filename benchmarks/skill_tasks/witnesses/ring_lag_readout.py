"""Compare ring_lag_readout, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.ring_lag_readout
torch.manual_seed(0)
results = []


def randn(*shape):
    return torch.randn(*shape, device="cuda")


def ints(values):
    return torch.as_tensor(values, dtype=torch.int32, device="cuda")


def check(case, got, want, tol=1e-3):
    ok = got.shape == want.shape and torch.allclose(got.float(), want.float(), rtol=tol, atol=tol)
    print(case, "matches" if ok else "DIFFERS")
    results.append(ok)


for counts, lags, hop, inter in [([32, 64], 16, 1, False), ([0, 21], 19, 2, True), ([32, 37], 16, 1, False)]:
    ring, w, angle = randn(2, 32, 70), randn(2, lags), randn(lags, 6)
    cos, sin = angle.cos(), angle.sin()
    u, v = (slice(0, 12, 2), slice(1, 12, 2)) if inter else (slice(0, 6), slice(6, 12))
    want = ring.new_zeros(2, 70)
    for b, n in enumerate(counts):
        for lag in range(lags):
            if lag * hop < min(n, 32):
                x = ring[b, (n - 1 - lag * hop) % 32]
                y = x.clone()
                y[u], y[v] = x[u] * cos[lag] - x[v] * sin[lag], x[v] * cos[lag] + x[u] * sin[lag]
                want[b] += w[b, lag] * y
    check(counts, op(ring, ints(counts), w, cos, sin, hop, inter), want)

sys.exit(0 if all(results) else 1)
