"""A standalone test in the device-generic style of PyTorch's own."""

from dataclasses import replace

from testgen.model.header import Header, sealed
from testgen.model.style import PytorchStyle
from testgen.model.words import words
from testgen.testfile import code
from testgen.testfile.generated import GeneratedTest
from testgen.testfile.templates import environment

_BUILT_IN = ("cpu", "cuda", "xpu", "mps")
_IMPORTS = (
    "import importlib.util",
    "import os",
    "import sys",
    "from functools import cache",
    "from pathlib import Path",
    "import pytest",
)


def styled_header(test: GeneratedTest) -> Header:
    return replace(test.header, style="pytorch")


def in_pytorch_style(test: GeneratedTest, style: PytorchStyle, *, opinfo: str | None, tf32: bool) -> str:
    """The same cases, inputs and reference, with a TestCase in place of the contract's hooks."""
    imports = [*test.imports(), *_IMPORTS]
    if opinfo:
        imports.append("import inspect")
    kind = test.device.partition(":")[0]
    text = (
        environment()
        .get_template("pytorch.py.jinja")
        .render(
            test.parts(inputs_take_device=True),
            header=styled_header(test),
            title="Test",
            imports=code.import_block(imports),
            name="Test" + "".join(map(str.capitalize, words(test.header.api_name or ""))),
            kind=kind,
            device_module=style.device_module or (None if kind in _BUILT_IN else f"torch_{kind}"),
            style=style,
            dtypes=test.plan.dtypes,
            opinfo=opinfo,
            tf32=tf32,
        )
    )
    return sealed(text)
