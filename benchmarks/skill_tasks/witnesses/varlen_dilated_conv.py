"""Compare varlen_dilated_conv, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.varlen_dilated_conv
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


for cu, dim, taps, dil in [([0, 32, 64], 32, 4, 1), ([0, 37, 39, 39, 44], 35, 3, 3)]:
    hist = (taps - 1) * dil
    x, w, state = randn(cu[-1], dim), randn(taps, dim), randn(len(cu) - 1, hist, dim)
    ys, states = [], []
    for i in range(len(cu) - 1):
        z = torch.cat([state[i], x[cu[i] : cu[i + 1]]])
        ys.append(sum(w[j] * z[j * dil : j * dil + len(z) - hist] for j in range(taps)))
        states.append(z[-hist:])
    y, last = op(x, w, state, ints(cu), dil)
    check(cu, y, torch.nn.functional.silu(torch.cat(ys)))
    check(cu, last, torch.stack(states))

sys.exit(0 if all(results) else 1)
