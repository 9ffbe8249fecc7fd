"""Compare ragged_weighted_moments, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.ragged_weighted_moments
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


for offsets, padding, unbiased in [
    ([0, 16, 48], [], False),
    ([0, 0, 1, 40], [5], True),
    ([0, 18, 30], [16, 17], False),
]:
    table, ids = randn(20, 70), ints(torch.randint(0, 20, (offsets[-1],)))
    repeats = ints(torch.randint(1, 4, (offsets[-1],)))
    for p in padding:
        ids[p] = -1
    mean, var = table.new_zeros(2, len(offsets) - 1, 70)
    for b in range(len(offsets) - 1):
        entries = range(offsets[b], offsets[b + 1])
        rows = [int(ids[p]) for p in entries if p not in padding for _ in range(int(repeats[p]))]
        if rows:
            mean[b] = table[rows].mean(0)
        if len(rows) > 1:
            var[b] = table[rows].var(0, unbiased=unbiased)
    got = op(table, ids, repeats, ints(offsets), -1, unbiased)
    check(offsets, got[0], mean)
    check(offsets, got[1], var)

sys.exit(0 if all(results) else 1)
