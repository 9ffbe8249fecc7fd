"""A project's own tests, in the several ways that people write them."""

import pytest
import torch
from kernels.layer import Bend
from kernels.memory import recall
from kernels.paged import Pages, fetch
from kernels.twice import recall_in_halves
from kernels.unpack import widen
from torch.nn import functional


def stepwise(keys, targets, decays, state=None):
    """Time comes first."""
    state = torch.zeros_like(keys[0]) if state is None else state
    seen = []
    for key, target, decay in zip(keys, targets, decays, strict=True):
        state = state * decay.exp()[:, None]
        seen.append((state * key).sum(-1))
        state = state + (target - seen[-1])[:, None] * key
    return torch.stack(seen), state


def sequences(rows, steps, width):
    keys = functional.normalize(torch.randn(rows, steps, width, device="cuda"), dim=-1)
    return keys, torch.randn(rows, steps, device="cuda"), functional.logsigmoid(torch.randn(rows, steps, device="cuda"))


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize(("rows", "steps", "width"), [(2, 8, 16), (3, 16, 32), (4, 64, 512)])
def test_recall(rows, steps, width, has_start):
    a, b, c = sequences(rows, steps, width)
    start = torch.randn(rows, width, device="cuda") if has_start else None
    out, last = recall(a.clone(), b, c, start=start)
    expected, state = stepwise(a.transpose(0, 1), b.t(), c.t(), start)
    torch.testing.assert_close(out.t(), expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(last, state, rtol=1e-4, atol=1e-4)


def test_halves():
    a, b, c = sequences(2, 8, 16)
    assert torch.allclose(recall_in_halves(a, b, c), recall(a, b, c)[0], atol=1e-4)
    assert not torch.allclose(recall_in_halves(a, b, c * 2), b)


@pytest.mark.parametrize(("rows", "width"), [(4, 64), (3, 128)])
def test_widen(rows, width):
    words = torch.randint(0, 256, (rows, width // 2), dtype=torch.uint8, device="cuda")
    scales = torch.rand(rows, device="cuda")
    out = torch.empty(rows, width, device="cuda")
    widen(words, scales, out)
    nibbles = torch.stack([words & 15, words >> 4], dim=-1).view(rows, width)
    assert (out - (nibbles.float() - 8) * scales[:, None]).abs().max() < 1e-2


def test_widen_turns_halves_away():
    words = torch.zeros(2, 4, dtype=torch.uint8, device="cuda")
    with pytest.raises(ValueError, match="float32"):
        widen(words, torch.ones(2, device="cuda"), torch.empty(2, 8, dtype=torch.float16, device="cuda"))


@pytest.mark.parametrize(("count", "width"), [(4, 32), (6, 16)])
def test_fetch(count, width):
    pages = Pages(torch.randn(count, width, device="cuda"), torch.randperm(count, device="cuda"), 0.5)

    def plainly(given):
        return given.store[given.order] * given.gain + torch.arange(count, device="cuda")[:, None]

    assert torch.allclose(fetch(pages), plainly(pages), atol=1e-5)


class PlainBend(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x.square() * self.scale + 0.25


def test_bend():
    x = torch.randn(4, 24, device="cuda", requires_grad=True)
    out, expected = Bend(24, shift=0.25).cuda()(x), PlainBend(24).cuda()(x)
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x), torch.autograd.grad(expected.sum(), x))
