"""`--require` means that device's own output, or no pass."""

import pytest
from devices.support import FROB, by_case, gaps, generate, on_devices, statuses
from support import CORRECT, edited, handwritten, write

FAULTY = """\
import ctypes, torch, python_backend
from torch_toy import toy

def fail(*args):
    raise RuntimeError("no reply")

def breaking(a, b):
    toy.synchronize = fail
    return a * b

"""


def with_fault(folder, fault, *flags):
    write(folder / "faulty.py", FAULTY, fault)
    return generate(folder, FROB, "--device", "toy", "--device-module", "faulty", *flags)


def test_an_absent_device_runs_nothing(tmp_path):
    source = edited(FROB, "def frob_reference(x, y):\n", "def frob_reference(x, y):\n    print('reference ran')\n")
    outcome = generate(tmp_path, source, "--device", "rbln", "--require", "rbln")
    assert outcome.verdict == "not_run device-absent"
    assert "torch_rbln" in outcome.findings[0]["message"]
    assert not outcome.result["cases"]
    assert "reference ran" not in str(outcome.document)


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("toy.is_available = lambda: False", "not_run device-absent"),
        ("toy.device_count = fail", "failed device-broken"),
        ("toy.is_available = lambda: ctypes.string_at(0)", "failed device-broken"),
        ("toy.synchronize = fail", "failed device-broken"),
        ("python_backend.KERNELS[torch.ops.aten.mul.Tensor] = breaking", "failed device-broken"),
    ],
    ids=["unavailable", "probe raises", "probe crashes", "synchronise fails", "synchronise fails later"],
)
def test_a_device_that_does_not_work(tmp_path, fault, verdict):
    assert with_fault(tmp_path, fault, "--require", "toy").verdict == verdict


def test_without_require_a_broken_device_is_emulated_and_said_to_be(tmp_path):
    outcome = with_fault(tmp_path, "toy.synchronize = fail")
    assert (outcome.status, outcome.result["backend"]["emulated"]) == ("passed", True)
    assert "the toy device is broken: RuntimeError: no reply" in gaps(outcome)


def test_a_device_that_triton_has_no_driver_for(tmp_path):
    assert generate(tmp_path, CORRECT, "--device", "toy", "--require", "toy").verdict == "not_run device-absent"
    outcome = generate(tmp_path, CORRECT, "--device", "toy")
    assert (outcome.status, outcome.result["backend"]["emulated"]) == ("passed", True)
    assert "Triton can't launch on it" in gaps(outcome)


OPERATORS = """\
import os
import warnings

import numpy as np
import python_backend
import torch

warnings.filterwarnings("ignore")
SAYS = "The operator 'aten::{}' is not currently supported on the toy backend and will fall back to run on the CPU.\\n"
once = [SAYS.format("cosh").encode()]
python_backend.KERNELS[torch.ops.aten.sinh.default] = lambda x: warnings.warn(SAYS.format("sinh")) or x.sinh()
python_backend.KERNELS[torch.ops.aten.cosh.default] = lambda x: (once and os.write(2, once.pop()), x.cosh())[1]

def there_and_back(x): return x.cpu().exp().to(x.device)
def stays_on_host(x): return x.to("cpu") * 2
def partly(x): return (x * 2).cpu().softmax(-1).to(x.device) + x
def through_numpy(x): return torch.from_numpy(np.exp(x.cpu().numpy())).to(x.device) * 2
def through_lists(x): return torch.tensor([v + 1 for v in x.flatten().tolist()], device=x.device)
def into_an_argument(x, out): out.copy_(x.cpu() + 1)
def to_a_number(x): return x.cpu().sum().item()
def on_integers(i): return (i.cpu() + 1).to(i.device)
def python_warning(x): return x.sinh()
def native_warning(x): return x.cosh()
def warned_before(x): return torch.cosh(x)

class Backward(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: (grad.cpu() * 2).to(grad.device))

def in_backward(x): return Backward.apply(x)

def item(x): return x / x.abs().max().item()
def scalar(x): return torch.tensor(x.sum().item(), device=x.device)
def constants(x): return x * torch.arange(x.shape[-1]).float().exp().to(x.device)
def offsets(x, i): return x[(i.cpu().cumsum(0) % len(x)).to(x.device)]
def lengths(x, i): return x[torch.tensor([n // 2 for n in i.tolist()], device=x.device)]
def downloads_its_result(x): return (x * 2).cpu()
def uploads_its_inputs(x): return x.to("toy") * 2
def gradients(x): return (x * x).tanh()
def view(x): return x.t()

def checks(x):
    assert x.cpu().isfinite().all()
    return x * torch.tensor([2.0]).to(x.device)
"""
X, INDICES, LEAF = "r(4, 3)", "torch.tensor([1, 3, 2]).to(DEVICE)", "r(4, 3).requires_grad_()"
FALLBACKS = dict.fromkeys(("there_and_back", "stays_on_host", "partly", "through_numpy", "through_lists"), X)
FALLBACKS |= dict.fromkeys(("to_a_number", "python_warning", "native_warning", "warned_before"), X)
FALLBACKS |= {"into_an_argument": f"{X}, {X}", "on_integers": INDICES, "in_backward": LEAF}
HONEST = dict.fromkeys(("item", "scalar", "constants", "downloads_its_result", "view", "checks"), X)
HONEST |= dict.fromkeys(("offsets", "lengths"), f"{X}, {INDICES}")
HONEST |= {"uploads_its_inputs": "torch.randn(3)", "gradients": LEAF}


def test_work_on_the_cpu_fails(tmp_path):
    outcome = by_case(tmp_path, OPERATORS, FALLBACKS, "--require", "toy")
    assert outcome.verdict == "failed cpu-fallback"
    assert statuses(outcome) == dict.fromkeys(FALLBACKS, "failed")
    first = outcome.findings[0]
    assert (first["case_id"], first["location"]) == ("there_and_back", f"{tmp_path}/ops.py:14")


def test_bookkeeping_on_the_cpu_is_no_fallback(tmp_path):
    outcome = by_case(tmp_path, OPERATORS, HONEST, "--require", "toy")
    assert statuses(outcome) == dict.fromkeys(HONEST, "unverified"), outcome
    assert "given up" not in gaps(outcome)


def test_without_require_a_fallback_is_a_gap(tmp_path):
    outcome = by_case(tmp_path, OPERATORS, {"there_and_back": X})
    assert outcome.status == "unverified"
    assert "computes on the CPU" in gaps(outcome)


def test_a_test_whose_tensors_never_reach_the_device(tmp_path):
    body = """
    from npu_compare import compare_case_result

    def main(api):
        for name, device in ("there", "toy"), ("here", "cpu"):
            x = torch.randn(5)
            golden, actual = api(x, x), api(x.to(device), x.to(device))
            compare_case_result(case_id=name, actual=actual, golden=golden.clone(), inputs=[x], compute=True)
    """
    test = write(tmp_path / "test_frob.py", handwritten("standalone", body, kind="torch-function"))
    outcome = on_devices(tmp_path, "run", test, "--operator", write(tmp_path / "frob.py", FROB), "--require", "toy")
    assert outcome.verdict == "not_run device-absent"
    assert statuses(outcome) == {"there": "passed", "here": "not_run"}
