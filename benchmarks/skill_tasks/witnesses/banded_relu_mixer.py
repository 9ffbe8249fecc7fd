"""Compare banded_relu_mixer, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.banded_relu_mixer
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


for length, dim, left, right in [(64, 64, 16, 0), (150, 32, 65, 3), (5, 32, 0, 200)]:
    q, k, v = (randn(2, length, dim).half() for _ in range(3))
    docs = ints([[t // 50 % 2 for t in range(length)], [0] * length])
    pos = torch.arange(length, device="cuda")
    gap = pos[None] - pos[:, None]
    mask = (gap >= -left) & (gap <= right) & (docs[:, None] == docs[:, :, None])
    weights = ((q.float() @ k.float().mT).relu() ** 2 / dim * mask).half().float()
    check(length, op(q, k, v, docs, left, right), weights @ v.float(), 2e-2)

sys.exit(0 if all(results) else 1)
