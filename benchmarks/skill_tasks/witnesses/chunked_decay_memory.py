"""Compare chunked_decay_memory, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.chunked_decay_memory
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


for steps, dk, dv, chunk, warm in [(32, 16, 32, 16, False), (37, 9, 35, 32, True), (1, 20, 3, 16, True)]:
    q, k, v = randn(2, steps, 2, dk), randn(2, steps, 2, dk), randn(2, steps, 2, dv)
    g = -randn(2, steps, 2).abs() / 4
    first = randn(2, 2, dv, dk).transpose(2, 3) if warm else None
    state, ys = first if warm else q.new_zeros(2, 2, dk, dv), []
    for t in range(steps):
        state = state * g[:, t, :, None, None].exp()
        ys.append((q[:, t, :, :, None] * state).sum(2))
        state = state + k[:, t, :, :, None] * v[:, t, :, None]
    y, last = op(q, k, v, g, first, chunk)
    check(steps, y, torch.stack(ys, 1))
    check(steps, last, state)

sys.exit(0 if all(results) else 1)
