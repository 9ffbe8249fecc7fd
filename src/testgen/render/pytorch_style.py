"""A standalone test, restated in the device-generic style of PyTorch's own."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from testgen.model.header import Header, sealed
from testgen.model.operator import ComputeKind
from testgen.model.style import PytorchStyle
from testgen.model.words import words
from testgen.render import code
from testgen.render.page import environment

_BUILT_IN = ("cpu", "cuda", "xpu", "mps")
_IMPORTS = (
    "import importlib.util",
    "import os",
    "import sys",
    "from functools import cache",
    "from pathlib import Path",
)


def in_pytorch_style(
    standalone: str, header: Header, style: PytorchStyle, dtypes: Sequence[str], *, opinfo: str | None, tf32: bool
) -> str:
    """The same cases, inputs and reference, with a TestCase in place of the contract's hooks."""
    tree, lines = ast.parse(standalone), standalone.split("\n")
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    device = next(str(ast.literal_eval(n.value)) for n in tree.body if isinstance(n, ast.Assign))
    kind, inputs = device.partition(":")[0], functions["make_inputs"]
    for number in range(inputs.lineno - 1, inputs.end_lineno or 0):
        lines[number] = re.sub(r"\bDEVICE\b", "device", lines[number]).replace("inputs(case):", "inputs(case, device):")
    kept = [ast.unparse(node) for node in imports if "npu_compare" not in ast.unparse(node)]
    text = (
        environment()
        .get_template("pytorch.py.jinja")
        .render(
            header=replace(header, style="pytorch"),
            docstring="\n".join(lines[tree.body[0].lineno - 1 : tree.body[0].end_lineno]).replace(
                "Standalone t", "T", 1
            ),
            imports=code.import_block([*kept, *_IMPORTS, "import pytest", *["import inspect"] * bool(opinfo)]),
            body="\n".join(lines[imports[-1].end_lineno : functions["check_case"].lineno - 1]).strip(),
            defined=functions,
            moves="ready" in functions and len(functions["ready"].args.args) > 1,
            name="Test" + "".join(map(str.capitalize, words(header.api_name or ""))),
            kind=kind,
            device_module=style.device_module or (None if kind in _BUILT_IN else f"torch_{kind}"),
            style=style,
            dtypes=dtypes,
            exact=header.compute_kind is ComputeKind.NON_COMPUTE,
            opinfo=opinfo,
            tf32=tf32,
        )
    )
    return sealed(text)
