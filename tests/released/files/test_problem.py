# test-mode: standalone
# compute-kind: compute
# api-name: Model
# api-kind: torch-module
# kernels: none
# oracle: none
# mutates: none
# operator: problem.py
# testgen-options: {"init_inputs": true}
# testgen-sources: 6516f09be3b6910b
# testgen-format: 1
# testgen-digest: 6be48f3979353ff1

"""Standalone test of Model, written by testgen.

NO REFERENCE: nothing here checks that the operator's values are right, so a clean
run is `unverified`. To get one, regenerate with `--ref FILE:NAME`.

Assumptions:
- inputs come from get_inputs(), with batch_size 128 to 2 and features 4096 to 256
- the module is in eval mode; `training: true` in a spec changes that

Gaps:
- the file's own sizes aren't tried
"""

import zlib
from functools import cache
from typing import NamedTuple

import torch

DEVICE = "cuda"
TRAINING = False
SCRATCH = ("scratch", "work", "lock", "count", "cache", "tmp", "acc")  # not weights


class Case(NamedTuple):
    id: str  # also seeds the inputs
    dtype: torch.dtype
    batch_size: int
    why: str
    values: str = "normal"


# fmt: off
CASES = [
    Case("plain", torch.float32, batch_size=2,
         why="the file's own inputs, at smaller sizes"),
    Case("signed", torch.float32, batch_size=2, values="signed",
         why="values of both signs, which torch.rand never gives"),
    Case("negative", torch.float32, batch_size=2, values="negative",
         why="all negative, so a padding or a start of 0 shows"),
    Case("ragged", torch.float32, batch_size=3, values="signed",
         why="sizes that no tile divides"),
    Case("batch-1", torch.float32, batch_size=1, values="signed",
         why="a batch of one"),
]
# fmt: on

VALUES = {
    "signed": torch.randn,
    "negative": lambda *shape, **kw: -torch.randn(*shape, **kw).abs() - 0.5,
    "large": lambda *shape, **kw: 100 * torch.randn(*shape, **kw),
}

# The file's constants. These go into the module, so they are the same in every case.
features = 256  # the file has 4096


def draw_inputs(case):
    """The file's get_inputs(), at this case's sizes and with its own seed."""
    rand = VALUES.get(case.values, torch.rand)
    batch_size = case.batch_size

    def get_inputs():
        return [rand(batch_size, features)]

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(zlib.crc32(case.id.encode()))
        return get_inputs()


def make_inputs(case):
    """Fresh arguments, which depend on the case alone."""
    return tuple(
        x.to(case.dtype if x.dtype == torch.float32 else x.dtype).to(DEVICE)
        if torch.is_tensor(x)
        else x
        for x in draw_inputs(case)
    )


@torch.no_grad()
def run_operator(operator_api, *inputs):
    return operator_api(*inputs)


def get_init_inputs():
    return [features]


def build_module(operator_module):
    # A faster version goes by this name, with the old one beside it or not.
    name = "ModelNew" if hasattr(operator_module, "ModelNew") else "Model"
    if not hasattr(operator_module, name):
        raise AttributeError(f"the operator file defines no {name}")
    torch.manual_seed(0)  # the same parameters for every version of the operator
    return getattr(operator_module, name)(*get_init_inputs()).train(TRAINING)


def build_operator_api(operator_module):
    return build_module(operator_module).to(DEVICE)


def tensors_of(module):
    return dict([*module.named_parameters(), *module.named_buffers()])


def enliven(module, order=()):
    """Weights of all ones or all zeros hide bugs, so those get seeded values."""
    seen, tensors = [], tensors_of(module)
    for name in order if set(order) == set(tensors) else tensors:
        tensor = tensors[name]
        x = tensor.detach().cpu()
        is_scratch = any(word in name.split(".")[-1] for word in SCRATCH)
        is_buffer = not isinstance(tensor, torch.nn.Parameter)
        is_weight = not is_buffer or (x.numel() > 1 and not is_scratch)
        if is_weight and x.is_floating_point() and x.numel() and x.min() == x.max():
            role = [word for word in ("mean", "var") if word in name.split(".")[-1]]
            seen.append(key := (x.numel(), x.max().item(), *role))
            seed = zlib.crc32(repr((key, seen.count(key))).encode())
            noise = torch.rand(x.shape, generator=torch.Generator().manual_seed(seed))
            tensor.data = (x + (noise - 0.5) / 2 * (abs(key[1]) or 1)).to(tensor)
    return module


@cache
def first_state(module):
    ours = tensors_of(enliven(module))
    state = {name: tensor.detach().cpu().clone() for name, tensor in ours.items()}
    return state


@torch.no_grad()
def ready(module):
    """Put the module back in its first state, so that no case depends on another."""
    state = first_state(module)
    module.to(DEVICE).train(TRAINING)
    for name, tensor in tensors_of(module).items():
        if name in state and tensor.shape == state[name].shape:
            tensor.copy_(state[name])
    return module


def check_case(operator_api, case):
    ready(operator_api)
    run_operator(operator_api, *make_inputs(case))


def main(operator_api):
    for case in CASES:
        check_case(operator_api, case)
    print("UNVERIFIED: every case ran, but there is no reference to compare with.")
