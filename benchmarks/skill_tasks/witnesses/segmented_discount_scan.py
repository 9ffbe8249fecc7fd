"""Compare segmented_discount_scan, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.segmented_discount_scan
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


for steps, run, reverse in [(64, 16, False), (150, 140, False), (131, 37, True), (1, 1, True)]:
    x, gamma = randn(steps, 2).T, (randn(2, steps) + 5).sigmoid()
    seg = ints([[t // run % 2 for t in range(steps)], [0] * steps])
    want = x.clone()
    for t in range(steps - 2, -1, -1) if reverse else range(1, steps):
        p = t + 1 if reverse else t - 1
        want[:, t] += gamma[:, t] * want[:, p] * (seg[:, t] == seg[:, p])
    check(steps, op(x, gamma, seg, reverse), want)

sys.exit(0 if all(results) else 1)
