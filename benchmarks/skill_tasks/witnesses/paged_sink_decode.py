"""Compare paged_sink_decode, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.paged_sink_decode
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


for lens, window, sinks, cap in [([64, 128], 32, 4, 30.0), ([0, 131], 7, 35, 1.0), ([3, 97], 1, 0, 30.0)]:
    q, k, v = randn(2, 4, 24), randn(24, 12, 2, 24), randn(24, 12, 2, 24)
    table = ints(torch.randperm(24).view(2, 12))
    want = torch.zeros_like(q)
    for b, n in enumerate(lens):
        pos = ints([p for p in range(n) if p < sinks or p >= n - window]).long()
        keys, values = (t[table[b].long()].flatten(0, 1)[pos].repeat_interleave(2, 1) for t in (k, v))
        scores = ((keys * q[b]).sum(-1) / 24**0.5).clamp(-cap, cap)
        want[b] = (scores.softmax(0)[..., None] * values).sum(0)
    check(lens, op(q, k, v, table, ints(lens), window, sinks, cap), want)

sys.exit(0 if all(results) else 1)
