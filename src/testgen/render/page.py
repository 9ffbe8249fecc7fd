"""Fill a template. The decisions are made here, so that the templates read like the tests they produce."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import jinja2

from testgen.model.contract import Argument, Contract, ScalarArgument, SizeArgument, TensorArgument, Values
from testgen.model.header import Header, sealed
from testgen.model.operator import ComputeKind
from testgen.model.plan import Case, ModuleSetup, Oracle, Plan
from testgen.model.resources import cache_folder, resource_folder
from testgen.model.words import listing
from testgen.render import code

RESERVED_NAMES = frozenset(
    {
        *("CASES", "Case", "DEVICE", "NamedTuple", "build_differential_test_cases", "build_operator_api", "case"),
        *("check_case", "compare_case_result", "main", "make_inputs", "operator_api", "partial", "reference"),
        *("run_operator", "torch", "zlib", "VALUES", "GIVEN", "ANSWERS", "known_answer", "with_gradients"),
        *("REPAIRS", "TRAINING", "SCRATCH", "tensors_of", "enliven", "build_reference", "first_reference", "ready"),
        *("reference_for", "first_state", "build_module", "draw_inputs", "run_case", "cache"),
        *("HERE", "OPERATOR", "load_operator", "cases_in", "samples_in", "widened", "dtypes", "parametrize", "subtest"),
    }
)
# Names that an argument can't keep: the helpers of make_inputs, and what linters find ambiguous.
_UNUSABLE = RESERVED_NAMES | {"rng", "draw", "result", "l", "O", "I", "id", "why", "dtype"}
_UNUSABLE |= {"count", "values", "output", "written_out", *Values}
_SPELLED_OUT = {
    "cdiv": "def cdiv(a, b):\n    return -(-a // b)",
    "next_power_of_2": "def next_power_of_2(n):\n    return 1 << (n - 1).bit_length()",
}


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiling the templates takes longer than filling them. Keeping the result is only worth a try."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource_folder("templates")),
        bytecode_cache=_Compiled(str(cache_folder())),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(literal=code.literal, prose=code.prose)
    return environment


def fill(
    header: Header,
    device: str,
    oracle: Oracle | None,
    module: ModuleSetup | None,
    *,
    imports: Sequence[str],
    **parts: Any,
) -> str:
    """What every test has, around the parts that are its own."""
    imports = [*imports, "from typing import NamedTuple", "import torch"]
    if header.mode == "differential":
        imports.append("from functools import partial")
    elif oracle or parts["answers"]:
        imports.append("from npu_compare import compare_case_result")
    if module and module.has_weights:
        imports += ["import zlib", "from functools import cache", *["import copy"] * bool(module.reference)]
    template = environment().get_template(f"{header.mode}.py.jinja")
    shared = {"header": header, "device": device, "oracle": oracle, "module": module, "problem": None}
    compute = header.compute_kind is ComputeKind.COMPUTE
    return sealed(template.render(shared | parts, imports=code.import_block(imports), compute=compute))


def render(
    header: Header,
    device: str,
    contract: Contract,
    plan: Plan,
    oracle: Oracle | None,
    module: ModuleSetup | None,
    gaps: Sequence[str],
) -> str:
    page = _Page(contract, plan, oracle)
    answers = {case.id: case.expected for case in plan.cases if case.expected is not None}
    draws = any(tensor.values not in (Values.BLANK, Values.ZEROS) for tensor in contract.tensors)
    # Starts are computed from lengths, which may be a later argument.
    ordered = sorted(contract.arguments, key=lambda argument: getattr(argument, "values", None) is Values.STARTS)
    inputs = [*map(page.input, ordered), *page.afterwards()]
    return fill(
        header,
        device,
        oracle,
        module,
        imports=[*["import zlib"] * draws, *(oracle.imports if oracle else ())],
        assumptions=contract.assumptions,
        gaps=gaps,
        fields=page.fields(),
        rows=[page.row(case) for case in plan.cases],
        helpers=[source for name, source in _SPELLED_OUT.items() if any(f"{name}(" in line for line in inputs)],
        values={tensor.values for tensor in contract.tensors},
        draws=draws,
        empties=any(case.values == "empty" for case in plan.cases),
        impossibles=any(case.values == "impossible" for case in plan.cases),
        inputs=inputs,
        reshapings=[code.entry(name, f"lambda x: {body}") for name, body in plan.reshapings.items()],
        given=[code.table_entry(case.id, page.written_out(case)) for case in plan.cases if case.given],
        answers=[code.table_entry(name, expected) for name, expected in answers.items()],
        answer_dtype=f"torch.{contract.output_dtype}" if contract.output_dtype else "case.dtype",
        differentiates=bool(contract.differentiable),
        return_inputs=code.returned(page.names, always_tuple=True),
        define_run=code.call("def run_operator(", ["operator_api", *page.names], "):", indent=0),
        run=page.run(),
        define_reference=code.call("def reference(", page.names, "):", indent=0),
        reference=page.reference(oracle, module) if oracle else [],
        mutates=listing(contract.mutates),
    )


class _Page:
    def __init__(self, contract: Contract, plan: Plan, oracle: Oracle | None) -> None:
        self.contract, self.plan = contract, plan
        self.batches = {dimension.name for dimension in contract.dimensions if dimension.ranks}
        self.dimensions = [dimension.name for dimension in contract.dimensions]
        taken = {*_UNUSABLE, oracle.callee if oracle else ""}
        self.local: dict[str, str] = {}
        for argument in contract.arguments:
            name = argument.name.lstrip("_") or "argument"
            while name in taken or not name.isidentifier():
                name = f"{name}_" if name.isidentifier() else f"arg{name}"
            taken.add(name)
            self.local[argument.name] = name
        self.names = list(self.local.values())

    def _varies(self, argument: Argument) -> bool:
        return (
            bool(argument.alternatives)
            if isinstance(argument, ScalarArgument)
            else getattr(argument, "optional", False)
        )

    def fields(self) -> list[str]:
        fields = [f"{name}: {'tuple' if name in self.batches else 'int'}" for name in self.dimensions]
        if self.batches:
            fields[self.dimensions.index(min(self.batches))] += "  # the leading dimensions"
        fields.append("why: str")
        is_marked = any(case.values != "normal" for case in self.plan.cases)
        ranged = any(tensor.values is Values.BETWEEN for tensor in self.contract.tensors)
        if self.plan.reshapings or self.contract.sentinel or self.contract.differentiable or ranged or is_marked:
            fields.append('values: str = "normal"')
        for argument in filter(self._varies, self.contract.arguments):
            name = self.local[argument.name]
            if isinstance(argument, ScalarArgument):
                kind = "object" if argument.value is None else type(argument.value).__name__
                fields.append(f"{name}: {kind} = {code.literal(argument.value)}")
            else:
                fields.append(f"{name}: bool = False  # whether it is given")
        return fields

    def row(self, case: Case) -> str:
        sizes = [f"{name}={size}" for name, size in case.sizes.items()]
        options = [f"{self.local[name]}={code.literal(value)}" for name, value in case.options.items()]
        options += [f"values={code.literal(case.values)}"] if case.values != "normal" else []
        return code.row("Case(", [code.literal(case.id), f"torch.{case.dtype}", *sizes, *options], case.reason)

    def written_out(self, case: Case) -> dict[str, object]:
        return {self.local[name]: value for name, value in case.given.items()}

    def afterwards(self) -> list[str]:
        """What some cases do to the arguments once they are drawn."""
        contract, lines = self.contract, []
        if contract.sentinel:
            tensor, marker = (self.local.get(name, name) for name in contract.sentinel)
            optional = any(t.optional for t in contract.tensors if t.name == contract.sentinel[0])
            lines += ['if case.values == "ignored"' + (f" and {tensor} is not None:" if optional else ":")]
            lines += [f"    {tensor}.view(-1)[1::3] = {marker}"]
        if contract.differentiable:
            lines += ['if case.values == "gradients":']
            lines += [f"    {self.local[name]}.requires_grad_()" for name in contract.differentiable]
        for name in dict.fromkeys(self.local[name] for case in self.plan.cases for name in case.given):
            lines.append(f"{name} = written_out({code.literal(name)}, {name})")
        return lines

    def _size(self, expression: str) -> str:
        if expression in self.batches:
            return f"*case.{expression}"
        return re.sub(r"[A-Za-z_]\w*", lambda m: f"case.{m[0]}" if m[0] in self.dimensions else m[0], expression)

    def input(self, argument: Argument) -> str:
        name = self.local[argument.name]
        if isinstance(argument, ScalarArgument):
            return f"{name} = " + (f"case.{name}" if argument.alternatives else code.literal(argument.value))
        if isinstance(argument, SizeArgument):
            size = argument.size
            return f"{name} = " + (
                self._size(size) if isinstance(size, str) else f"({', '.join(map(self._size, size))},)"
            )
        return self._tensor(name, argument)

    def _tensor(self, name: str, tensor: TensorArgument) -> str:
        arguments = [self._size(size) for size in tensor.shape]
        if tensor.values is Values.STARTS:
            arguments = [self.local[tensor.limit or ""]]
        elif tensor.limit:
            arguments.append(f"limit={self._size(tensor.limit)}")
        if tensor.range:
            arguments += [f"low={code.literal(tensor.range[0])}", f"high={code.literal(tensor.range[1])}"]
        if tensor.name in self.plan.reshaped:
            arguments.append("values=case.values")
        if tensor.dtype:
            arguments.append(f"dtype=torch.{tensor.dtype}")
        if not tensor.optional:
            return code.call(f"{name} = {tensor.values}(", arguments)
        one_line = f"{name} = {tensor.values}({', '.join(arguments)}) if case.{name} else None"
        if len(one_line) + 4 <= code.WIDTH:
            return one_line
        return f"{name} = None\n    if case.{name}:\n        " + code.call(
            f"{name} = {tensor.values}(", arguments, indent=8
        )

    def run(self) -> list[str]:
        contract = self.contract
        positional = self.names[: contract.positional]
        keywords = [f"{a.name}={self.local[a.name]}" for a in contract.arguments[contract.positional :]]
        closing = ")" if contract.selected_output is None else f")[{contract.selected_output}]"
        if contract.destination:
            call = code.call("result = operator_api(", [*positional, *keywords], closing)
            return [call, "return result if {0} is None else {0}".format(self.local[contract.destination])]
        return self._body("operator_api(", [*positional, *keywords], closing, returns_none=contract.returns_none)

    def reference(self, oracle: Oracle, module: ModuleSetup | None) -> list[str]:
        # A catalogue's reference gives its result in its inputs' dtype, and can't know that this operator doesn't.
        cast = self.contract.output_dtype if oracle.kind == "catalogue" else None
        follow_case = {t.name for t in self.contract.tensors if not t.dtype and not t.optional}
        widens = cast == "float32" and self.contract.dtypes != ("float32",)
        values = {name: local + ".float()" * (widens and name in follow_case) for name, local in self.local.items()}
        values |= {self.contract.destination: "None"} if self.contract.destination else {}
        arguments = [values[given] if key is None else f"{key}={values[given]}" for key, given in oracle.arguments]
        arguments += [f"{key}={code.literal(value)}" for key, value in oracle.fixed.items()]
        opening = f"{oracle.callee}().eval()(" if oracle.is_module else f"{oracle.callee}("
        if module and module.reference:
            opening = f"reference_for({', '.join(self.names)})(" if module.has_weights else "build_reference()("
        target = f"torch.{cast}" if cast else None
        if self.contract.rounds_reference:
            fixed, like = self.contract.output_dtype, [self.local[n] for n in self.local if n in follow_case]
            target = f"torch.{fixed}" if fixed else f"{like[0]}.dtype" if like else None
        target = None if oracle.returns_none else target
        lines = [code.call(f"result = {opening}", arguments)] if target else []
        if target:
            opening, arguments = "result.to(", [target]
        if self.contract.returns_none and not oracle.returns_none:
            return [*lines, code.call(f"return {opening}", arguments)]
        return lines + self._body(opening, arguments, ")", returns_none=oracle.returns_none)

    def _body(self, opening: str, arguments: list[str], closing: str, *, returns_none: bool) -> list[str]:
        """The call, and a result that includes the arguments it was meant to write."""
        written = [self.local[name] for name in (self.contract.mutates if returns_none else self.contract.unreturned)]
        if self.contract.differentiable and not returns_none:
            leaves = ["result", *(self.local[name] for name in self.contract.differentiable)]
            rest = "".join(f", {name}" for name in written)
            return [
                code.call(f"result = {opening}", arguments, closing),
                code.call("return with_gradients(", leaves, f"){rest}"),
            ]
        if not written:
            return [code.call(f"return {opening}", arguments, closing)]
        if returns_none:
            return [code.call(opening, arguments, closing), code.returned(written)]
        return [code.call(f"result = {opening}", arguments, closing), code.returned(["result", *written])]
