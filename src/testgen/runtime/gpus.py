"""The GPUs that kernels can be compiled for."""

from dataclasses import dataclass

from testgen.model.findings import Code, FindingError

# Shared memory that one program may use, in KiB: CUDA's opt-in maximum for a block, and AMD's LDS for a workgroup.
_CUDA = {70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227}
_CUDA |= {100: 227, 101: 227, 103: 227, 110: 227, 120: 99, 121: 99}
_HIP = dict.fromkeys(("908", "90a", "940", "941", "942", "1030", "1100", "1101", "1102", "1103"), 64)
_HIP |= dict.fromkeys(("1150", "1151", "1152", "1153", "1200", "1201"), 64) | {"950": 160, "1250": 320}


@dataclass(frozen=True)
class Target:
    name: str
    backend: str
    arch: int | str
    warp_size: int
    shared_memory: int  # in bytes

    @property
    def assembly(self) -> str:
        return "ptx" if self.backend == "cuda" else "amdgcn"


_TARGETS = {f"sm_{arch}": Target(f"sm_{arch}", "cuda", arch, 32, kib * 1024) for arch, kib in _CUDA.items()} | {
    f"gfx{arch}": Target(f"gfx{arch}", "hip", f"gfx{arch}", 64 if arch[0] == "9" else 32, kib * 1024)
    for arch, kib in _HIP.items()
}

EMULATED = _TARGETS["sm_80"]  # what the emulator says that it is
ASCEND = Target("npu", "npu", "Ascend910B4", 0, 1)  # and for the device `npu`; as Triton-Ascend's driver answers


def parse_target(name: str) -> Target:
    """Accepts `sm_90`, `sm90`, `sm_90a` and `gfx942`."""
    spelling = name.strip().lower()
    if spelling.startswith("sm"):
        spelling = "sm_" + spelling[2:].removeprefix("_").removesuffix("a")
    if spelling not in _TARGETS:
        raise FindingError(Code.USAGE, f"{name!r} is not a known target", next=f"Choose one of {', '.join(_TARGETS)}.")
    return _TARGETS[spelling]
