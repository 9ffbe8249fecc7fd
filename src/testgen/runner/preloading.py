"""TileLang's import takes seconds, so a keeper makes it once for all its workers.

With a real device the import might touch that, which wouldn't survive a fork.
"""

import glob
from dataclasses import replace

from testgen.model.operator import Operator
from testgen.model.run import Place

_DEVICES = ("/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/davinci*", "/dev/devmm_svm", "/dev/hisi_hdc", "/dev/dxg")


def device_files() -> list[str]:
    return [path for pattern in _DEVICES for path in glob.glob(pattern)]


def with_tilelang(place: Place) -> Place:
    return replace(place, preload=("tilelang",))


def place_for(operator: Operator | None, place: Place) -> Place:
    """Before any run has shown whether kernels are emulated there."""
    is_tilelang = operator and any(kernel.language == "tilelang" for kernel in operator.kernels)
    return with_tilelang(place) if is_tilelang and not place.remote and not device_files() else place
