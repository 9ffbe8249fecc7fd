"""A test as a value, and its text. The decisions are made here, so that the templates read like their tests."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from testgen.model.contract import Contract
from testgen.model.header import Header, sealed
from testgen.model.operator import ComputeKind
from testgen.model.plan import InputCode, ModuleSetup, Oracle, Plan
from testgen.model.problem import ProblemCode
from testgen.testfile import code, functions, objects, table
from testgen.testfile.templates import environment


@dataclass(frozen=True)
class GeneratedTest:
    """To change a test, replace a field of this."""

    header: Header
    device: str
    contract: Contract
    plan: Plan
    oracle: Oracle | None
    module: ModuleSetup | None
    problem: ProblemCode | None  # the file's own code for the inputs, in place of the contract's arguments
    gaps: tuple[str, ...]  # for the docstring
    input_code: InputCode = field(default_factory=InputCode)

    @cached_property
    def text(self) -> str:
        imports = self.imports()
        if self.header.mode == "differential":
            imports.append("from functools import partial")
        elif self.oracle or self.has_answers:
            imports.append("from npu_compare import compare_case_result")
        template = environment().get_template(f"{self.header.mode}.py.jinja")
        return sealed(template.render(self.parts(), imports=code.import_block(imports)))

    @property
    def has_answers(self) -> bool:
        return any(case.expected is not None for case in self.plan.cases)

    def imports(self) -> list[str]:
        """Those that every format needs."""
        imports = ["from typing import NamedTuple", "import torch", *self.input_code.imports]
        imports += objects.Objects(self.contract, self.input_code, {}).imports
        if self.problem or functions.draws(self.contract):
            imports.append("import zlib")
        if self.problem:
            imports += self.problem.imports
        if self.oracle:
            imports += self.oracle.imports
        if self.module and "SimpleNamespace(" in self.module.init_arguments:
            imports.append("from types import SimpleNamespace")
        if self.module and self.module.has_weights:
            imports += ["import zlib", "from functools import cache"]
            if self.module.reference:
                imports.append("import copy")
        return imports

    def parts(self, *, inputs_take_device: bool = False) -> dict[str, Any]:
        """What the templates of every format are filled with."""
        cases = self.plan.cases
        parts = {
            "header": self.header,
            "title": f"{self.header.mode.capitalize()} test",
            "device": self.device,
            "inputs_take_device": inputs_take_device,
            "oracle": self.oracle,
            "module": self.module,
            "problem": self.problem,
            "compute": self.header.compute_kind is ComputeKind.COMPUTE,
            "assumptions": self.contract.assumptions,
            "gaps": self.gaps,
            "fields": table.field_lines(self.plan, self.contract, self.oracle),
            "rows": [table.case_row(case) for case in cases],
            "repairs": [table.repair_row(repair) for repair in self.plan.repairs],
            "repairs_comment": table.REPAIRS_COMMENT,
            "given": [code.table_entry(case.id, case.given) for case in cases if case.given],
            "answers": [code.table_entry(case.id, case.expected) for case in cases if case.expected is not None],
        }
        if self.problem is None:
            device = "device" if inputs_take_device else "DEVICE"
            parts |= functions.function_parts(
                self.contract, self.plan, self.oracle, self.module, self.input_code, device
            )
        return parts
