"""Compare gated_ball_projection, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.gated_ball_projection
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


for case, dy, radius in [
    ("round", randn(4, 32), 1.0),
    ("odd", randn(2, 3, 19), 2.3),
    ("transposed", randn(19, 6).T, 1.0),
]:
    x, gate = randn(*dy.shape).requires_grad_(), randn(*dy.shape).requires_grad_()
    u = x * gate.sigmoid()
    want = u * radius / u.norm(dim=-1, keepdim=True).clamp(min=radius)
    got = op(x, gate, radius)
    check(case, got, want)
    for a, b in zip(torch.autograd.grad(got, (x, gate), dy), torch.autograd.grad(want, (x, gate), dy), strict=True):
        check(case, a, b)

sys.exit(0 if all(results) else 1)
