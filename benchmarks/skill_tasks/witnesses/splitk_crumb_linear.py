"""Compare splitk_crumb_linear, from the file given as the argument, with plain PyTorch."""

import importlib.util
import sys

import torch

spec = importlib.util.spec_from_file_location("operator_under_test", sys.argv[1])
module = importlib.util.module_from_spec(spec)
sys.modules[spec.name] = module
spec.loader.exec_module(module)
op = module.splitk_crumb_linear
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


for depth, group, splits in [(128, 32, 4), (100, 24, 3), (130, 32, 4)]:
    x, book, scales = randn(5, depth), randn(35, 4), randn(-(-depth // group), 35)
    packed = ints(torch.randint(-(2**31), 2**31, (-(-depth // 16), 35)))
    k = torch.arange(depth, device="cuda")
    codes = (packed[k // 16].long() >> (k % 16 * 2)[:, None]) & 3
    w = book.T.gather(0, codes) * scales[k // group]
    check(depth, op(x, packed, book, scales, group, splits), x @ w)

sys.exit(0 if all(results) else 1)
