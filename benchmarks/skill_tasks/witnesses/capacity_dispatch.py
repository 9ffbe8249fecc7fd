"""Compare capacity_dispatch, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.capacity_dispatch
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


for tokens, topk, dim, cap in [(16, 2, 32, 16), (27, 3, 131, 15), (1, 1, 1, 1)]:
    x, gates = randn(dim, tokens).T, randn(tokens, topk).sigmoid()
    ids = torch.randint(-1, 3, (tokens, topk)).tolist()
    slots, load = [[-1] * topk for _ in ids], [0] * 3
    for j in range(topk):
        for t in range(tokens):
            if (e := ids[t][j]) >= 0 and load[e] < cap:
                slots[t][j] = load[e]
                load[e] += 1
    kept = ints(slots) >= 0
    buffers = x.new_zeros(3, cap, dim)
    for t, j in kept.nonzero().tolist():
        buffers[ids[t][j], slots[t][j]] = x[t] * gates[t, j] / gates[t][kept[t]].sum()
    for got, want in zip(op(x, ints(ids), gates, 3, cap), (buffers, ints(slots), ints(load)), strict=True):
        check(tokens, got, want)

sys.exit(0 if all(results) else 1)
