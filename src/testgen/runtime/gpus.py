"""The GPUs that kernels can be compiled for, and the one that the emulator claims to be."""

from dataclasses import dataclass
from types import SimpleNamespace

from testgen.model.findings import Code, FindingError

GRID_LIMITS = (2**31 - 1, 65535, 65535)  # CUDA's

# Shared memory that one program may use, in KiB: CUDA's opt-in maximum for a block, and AMD's LDS for a workgroup.
_CUDA = {70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227}
_CUDA |= {100: 227, 101: 227, 103: 227, 110: 227, 120: 99, 121: 99}
_HIP = dict.fromkeys(("908", "90a", "940", "941", "942", "1030", "1100", "1101", "1102", "1103"), 64)
_HIP |= dict.fromkeys(("1150", "1151", "1152", "1153", "1200", "1201"), 64) | {"950": 160, "1250": 320}


@dataclass(frozen=True)
class CompileTarget:
    name: str
    backend: str
    arch: int | str
    warp_size: int
    shared_memory: int  # in bytes

    @property
    def assembly(self) -> str:
        return "ptx" if self.backend == "cuda" else "amdgcn"


def _known_targets() -> list[CompileTarget]:
    nvidia = [CompileTarget(f"sm_{arch}", "cuda", arch, 32, kib * 1024) for arch, kib in _CUDA.items()]
    amd = [
        CompileTarget(f"gfx{arch}", "hip", f"gfx{arch}", 64 if arch[0] == "9" else 32, kib * 1024)
        for arch, kib in _HIP.items()
    ]
    return nvidia + amd


_TARGETS = {target.name: target for target in _known_targets()}

EMULATED = _TARGETS["sm_80"]  # what the emulator says that it is
ASCEND = CompileTarget("npu", "npu", "Ascend910B4", 0, 1)  # and for the device `npu`; as Triton-Ascend's driver answers


def parse_target(name: str) -> CompileTarget:
    """Accepts `sm_90`, `sm90`, `sm_90a` and `gfx942`."""
    spelling = name.strip().lower()
    if spelling.startswith("sm"):
        spelling = "sm_" + spelling[2:].removeprefix("_").removesuffix("a")
    if spelling not in _TARGETS:
        raise FindingError(Code.USAGE, f"{name!r} is not a known target", next=f"Choose one of {', '.join(_TARGETS)}.")
    return _TARGETS[spelling]


class Properties(SimpleNamespace):
    """A class of its own, so that asking for a missing property is known to be the emulator's shortcoming."""


# Few multiprocessors, so that persistent kernels go round their loops even on small inputs.
PROPERTIES = Properties(
    name="NVIDIA GPU (emulated)",
    gcnArchName="",
    major=8,
    minor=0,
    multi_processor_count=4,
    warp_size=EMULATED.warp_size,
    total_memory=16 << 30,
    L2_cache_size=4 << 20,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=EMULATED.shared_memory,
    shared_memory_per_multiprocessor=EMULATED.shared_memory + 1024,
    is_integrated=0,
    is_multi_gpu_board=0,
)
# Ascend's: fewer than a case's three tiles, so a loop over tasks goes round.
CORES = {"num_aicore": 2, "num_vectorcore": 2}
