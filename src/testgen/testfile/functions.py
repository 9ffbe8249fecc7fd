"""The functions of a test whose inputs were inferred: `make_inputs`, `run_operator` and `reference`."""

import re
from dataclasses import replace
from typing import Any

from testgen.model.contract import Argument, Contract, ScalarArgument, SizeArgument, TensorArgument, Values
from testgen.model.plan import InputCode, ModuleSetup, Oracle, Plan
from testgen.model.words import listing
from testgen.testfile import code
from testgen.testfile.builder import built_inputs, is_built
from testgen.testfile.objects import Objects, converted
from testgen.testfile.table import local_names

_NOT_DRAWN = (Values.BLANK, Values.ZEROS, Values.POSITIONS, Values.COUNTING, Values.LISTED)
_SPELLED_OUT = {
    "cdiv": "def cdiv(a, b):\n    return -(-a // b)",
    "next_power_of_2": "def next_power_of_2(n):\n    return 1 << (n - 1).bit_length()",
}


def draws(contract: Contract) -> bool:
    return contract.builder is not None or any(tensor.values not in _NOT_DRAWN for tensor in contract.tensors)


def function_parts(
    contract: Contract, plan: Plan, oracle: Oracle | None, module: ModuleSetup | None, copied: InputCode, device: str
) -> dict[str, Any]:
    """What inferred.py.jinja is filled with. `device` is what `make_inputs` calls that of its tensors."""
    functions = _Functions(contract, plan, oracle, device)
    objects = Objects(contract, copied, functions.local)
    theirs = [given for _, given in oracle.arguments] if oracle else []
    # Starts are computed from lengths, which may be a later argument.
    ordered = sorted(contract.arguments, key=lambda argument: getattr(argument, "values", None) is Values.STARTS)
    built = built_inputs(contract, copied.builder, functions.local)
    inputs = [
        *(functions.input(each) for each in ordered if not is_built(each, contract)),
        *built,
        *functions.afterwards(),
    ]
    return {
        "helpers": [source for name, source in _SPELLED_OUT.items() if any(f"{name}(" in line for line in inputs)],
        "values": {tensor.values for tensor in contract.tensors},
        "draws": draws(contract),
        "draws_itself": any(t.values not in (Values.BLANK, Values.ZEROS, Values.BUILT) for t in contract.tensors),
        "builds": contract.builder is not None,
        "empties": any(case.values == "empty" for case in plan.cases),
        "has_ends": any(case.values in ("low", "high") for case in plan.cases),
        "impossibles": any(case.values == "impossible" for case in plan.cases),
        "inputs": inputs,
        "reshapings": [code.entry(name, f"lambda x: {body}") for name, body in plan.reshapings.items()],
        "answer_dtype": f"torch.{contract.output_dtype}" if contract.output_dtype else "case.dtype",
        "differentiates": bool(contract.differentiable),
        "every_output": contract.differentiates_every_output,
        "return_inputs": code.returned(functions.names, always_tuple=True),
        "define_run": code.call("def run_operator(", ["operator_api", *functions.names], "):", indent=0),
        "copied": copied.source,
        "finds_classes": objects.finds_classes,
        "sets_attributes": objects.sets_attributes,
        "run": [*objects.statements(contract.passed, for_operator=True), *functions.run()],
        "define_reference": code.call("def reference(", functions.names, "):", indent=0),
        "reference": [*objects.statements(theirs), *functions.reference(oracle, module)] if oracle else [],
        "mutates": listing(contract.mutates),
    }


class _Functions:
    def __init__(self, contract: Contract, plan: Plan, oracle: Oracle | None, device: str) -> None:
        self.device = device
        self.contract = contract
        self.plan = plan
        self.batches = {dimension.name for dimension in contract.dimensions if dimension.ranks}
        self.dimensions = [dimension.name for dimension in contract.dimensions]
        self.local = local_names(contract, oracle)
        self.names = [self.local[argument.name] for argument in contract.arguments]

    def afterwards(self) -> list[str]:
        """What some cases do to the arguments once they are drawn."""
        contract = self.contract
        lines = []
        if contract.sentinel:
            marked, marker = (self.local.get(name, name) for name in contract.sentinel)
            optional = any(t.optional for t in contract.tensors if t.name == contract.sentinel[0])
            lines.append('if case.values == "ignored"' + (f" and {marked} is not None:" if optional else ":"))
            lines.append(f"    {marked}.view(-1)[1::3] = {marker}")
        if any(case.values == "signed" for case in self.plan.cases) and contract.precedent:
            name = self.local[contract.precedent.unsigned or ""]
            lines += ['if case.values == "signed":', f"    {name} = 2 * {name} - 1"]
        if contract.differentiable:
            lines.append('if case.values.endswith("gradients"):')
            for tensor in (each for each in contract.tensors if each.name in contract.differentiable):
                name = self.local[tensor.name]
                lines += [f"    if case.{name}:"] * tensor.optional
                lines.append(f"{'    ' * (1 + tensor.optional)}{name}.requires_grad_()")
        for name in dict.fromkeys(name for case in self.plan.cases for name in case.given):
            lines.append(f"{name} = written_out({code.literal(name)}, {name})")
        return lines

    def _size(self, expression: str) -> str:
        if expression in self.batches:
            return f"*case.{expression}"
        return re.sub(r"[A-Za-z_]\w*", lambda m: f"case.{m[0]}" if m[0] in self.dimensions else m[0], expression)

    def input(self, argument: Argument) -> str:
        name = self.local[argument.name]
        if isinstance(argument, ScalarArgument):
            return f"{name} = {converted(argument, f'case.{name}', self.device)}"
        if isinstance(argument, SizeArgument):
            size = argument.size
            return f"{name} = " + (
                self._size(size) if isinstance(size, str) else f"({', '.join(map(self._size, size))},)"
            )
        assert isinstance(argument, TensorArgument)  # any other is the builder's
        return self._tensor(name, argument)

    def _tensor(self, name: str, tensor: TensorArgument) -> str:
        arguments = [self._size(size) for size in tensor.shape]
        if tensor.values is Values.STARTS:
            arguments = [self.local[tensor.limit or ""]]
        elif tensor.values is Values.OFFSETS and len(arguments) != 1:  # one list, in whatever shape
            shape = ", ".join(arguments)
            listed = replace(tensor, shape=(" * ".join(f"({size})" for size in tensor.shape),), optional=False)
            return f"{self._tensor(name, listed)}.view({shape})" + (f" if case.{name} else None" * tensor.optional)
        elif tensor.limit:
            arguments.append(f"limit={self._size(tensor.limit)}")
        if tensor.range:
            arguments += [f"low={code.literal(tensor.range[0])}", f"high={code.literal(tensor.range[1])}"]
        if tensor.elements:
            arguments.append(f"elements={code.literal(list(tensor.elements))}")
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
        positional = ["*" * (name == contract.starred) + self.local[name] for name in contract.passed]
        keywords = [f"{name}={self.local[name]}" for name in contract.passed[contract.positional :]]
        del positional[contract.positional :]
        closing = f"){contract.selection}" if contract.selected_output is None else f")[{contract.selected_output}]"
        if contract.weights:
            weights = [f"{code.literal(own)}: {self.local[name]}" for name, own in contract.weights.items()]
            given = ["operator_api", "weights", f"({', '.join(positional)},)" if positional else "()"]
            given += [f"dict({', '.join(keywords)})"] if keywords else []
            body = self._body("torch.func.functional_call(", given, closing, returns_none=contract.returns_none)
            return [code.call("weights = {", weights, "}"), *body]
        if contract.is_factory:
            body = self._body("operator_kernel(", positional, closing, returns_none=contract.returns_none)
            return [code.call("operator_kernel = operator_api(", keywords), *body]
        if contract.destination:
            call = code.call("result = operator_api(", [*positional, *keywords], closing)
            return [call, "return result if {0} is None else {0}".format(self.local[contract.destination])]
        return self._body("operator_api(", [*positional, *keywords], closing, returns_none=contract.returns_none)

    def reference(self, oracle: Oracle, module: ModuleSetup | None) -> list[str]:
        opening = f"{oracle.callee}().eval()(" if oracle.is_module else f"{oracle.callee}("
        if module and module.reference:
            opening = f"reference_for({', '.join(self.names)})(" if module.has_weights else "build_reference()("
        arguments = self._reference_arguments(oracle)
        lines = []
        if dtype := self._dtype_of_reference(oracle):
            lines.append(code.call(f"result = {opening}", arguments))
            opening, arguments = "result.to(", [dtype]
        if self.contract.returns_none and not oracle.returns_none:
            return [*lines, code.call(f"return {opening}", arguments)]
        return lines + self._body(opening, arguments, ")", returns_none=oracle.returns_none)

    @property
    def _in_case_dtype(self) -> list[str]:
        return [tensor.name for tensor in self.contract.tensors if not tensor.dtype and not tensor.optional]

    def _reference_arguments(self, oracle: Oracle) -> list[str]:
        contract = self.contract
        values = dict(self.local)
        if oracle.kind == "catalogue" and contract.output_dtype == "float32" and contract.dtypes != ("float32",):
            values |= {name: f"{values[name]}.float()" for name in self._in_case_dtype}
        if contract.destination:
            values[contract.destination] = "None"
        arguments = []
        for key, given in oracle.arguments:
            is_unpacked = key == "*" and given in contract.containers and contract.containers[given].is_sequence
            arguments.append("*" * is_unpacked + values[given] if key in (None, "*") else f"{key}={values[given]}")
        return arguments + [f"{key}={code.literal(value)}" for key, value in oracle.fixed.items()]

    def _dtype_of_reference(self, oracle: Oracle) -> str | None:
        """To cast its result to. A catalogue's is in its inputs' dtype, and can't know that this operator's isn't."""
        contract = self.contract
        if oracle.returns_none:
            return None
        if contract.output_dtype and (oracle.kind == "catalogue" or contract.rounds_reference):
            return f"torch.{contract.output_dtype}"
        if contract.rounds_reference and self._in_case_dtype:
            return f"{self.local[self._in_case_dtype[0]]}.dtype"
        return None

    def _body(self, opening: str, arguments: list[str], closing: str, *, returns_none: bool) -> list[str]:
        """The call, and a result that includes the arguments it was meant to write."""
        written = [self.local[name] for name in (self.contract.mutates if returns_none else self.contract.unreturned)]
        if self.contract.differentiable and not returns_none:
            compared = [name for name in self.contract.differentiable if name not in self.contract.uncompared]
            leaves = ["result", *(self.local[name] for name in compared)]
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
