"""A test's table of cases: the names and fields that it has, and its rows as text."""

import keyword
import re
import textwrap
from dataclasses import replace

from testgen.model.case import Case
from testgen.model.contract import Argument, Contract, ScalarArgument, TensorArgument, Values
from testgen.model.plan import Oracle, Plan
from testgen.model.repair import Repair
from testgen.testfile import code

RESERVED_NAMES = frozenset(
    {
        *("CASES", "Case", "DEVICE", "NamedTuple", "build_differential_test_cases", "build_operator_api", "case"),
        *("check_case", "compare_case_result", "main", "make_inputs", "operator_api", "partial", "reference"),
        *("run_operator", "torch", "zlib", "VALUES", "GIVEN", "ANSWERS", "known_answer", "with_gradients"),
        *("REPAIRS", "TRAINING", "SCRATCH", "tensors_of", "enliven", "build_reference", "first_reference", "ready"),
        *("reference_for", "first_state", "build_module", "draw_inputs", "run_case", "cache"),
        *("HERE", "OPERATOR", "load_operator", "cases_in", "samples_in", "widened", "dtypes", "parametrize", "subtest"),
        *("own_class", "with_attributes"),
    }
)
# Names that an argument can't keep: the helpers of make_inputs, and what linters find ambiguous.
_UNUSABLE = RESERVED_NAMES | {"rng", "draw", "result", "l", "O", "I", "id", "why", "dtype"}
_UNUSABLE |= {"count", "values", "output", "written_out", "SimpleNamespace", *Values}
REPAIRS_COMMENT = "# What runs of this test have taught testgen. Regenerating keeps it."
_PROBLEM_FAMILIES = ("signed", "negative", "large")  # as problem.py.jinja defines them


def local_names(contract: Contract, oracle: Oracle | None) -> dict[str, str]:
    """What the test calls each argument, and then each container."""
    taken = {*_UNUSABLE, oracle.callee if oracle else ""}
    if contract.containers or any(getattr(argument, "form", None) for argument in contract.arguments):
        taken |= {"cls", "device", "getattr", "list"}
    if contract.weights:
        taken.add("weights")
    if contract.builder:
        taken.add("placed")
    names = {}
    for path in (*(argument.name for argument in contract.arguments), *contract.containers):
        name = re.sub(r"\W", "_", path).lstrip("_") or "argument"
        name += "_" * keyword.iskeyword(name)
        while name in taken or not name.isidentifier():
            name = f"{name}_" if name.isidentifier() else f"arg{name}"
        taken.add(name)
        names[path] = name
    return names


def tabulated(plan: Plan, contract: Contract, oracle: Oracle | None) -> Plan:
    """A planner's plan in the test's own terms, as loading the test would give it."""
    names = local_names(contract, oracle)
    cases = tuple(
        replace(
            case,
            options={names[name]: value for name, value in case.options.items()},
            given={names[name]: value for name, value in case.given.items()},
        )
        for case in plan.cases
    )
    fields = [names[argument.name] for argument in contract.arguments if _varies(argument)]
    if _chooses_values(plan, contract):
        fields.insert(0, "values")
    stated = frozenset(case.id for case in cases if case.given or case.expected is not None)
    return replace(plan, cases=cases, optional_fields=tuple(fields), families=tuple(plan.reshapings), stated=stated)


def tabulated_for_problem(plan: Plan, *, draws_uniformly: bool) -> Plan:
    """Other values can take the place of `torch.rand`'s, and of no others."""
    return replace(plan, optional_fields=("values",), families=_PROBLEM_FAMILIES) if draws_uniformly else plan


def _varies(argument: Argument) -> bool:
    if isinstance(argument, ScalarArgument):
        return bool(argument.alternatives)
    return isinstance(argument, TensorArgument) and argument.optional


def _chooses_values(plan: Plan, contract: Contract) -> bool:
    is_marked = any(case.values != "normal" for case in plan.cases)
    has_ranges = any(tensor.values is Values.BETWEEN for tensor in contract.tensors)
    return bool(plan.reshapings or contract.sentinel or contract.differentiable or has_ranges or is_marked)


def field_lines(plan: Plan, contract: Contract, oracle: Oracle | None) -> list[str]:
    """The body of the class `Case`, after its id and dtype."""
    batches = [dimension.name for dimension in contract.dimensions if dimension.ranks]
    lines = []
    for dimension in contract.dimensions:
        line = f"{dimension.name}: {'tuple' if dimension.ranks else 'int'}"
        if dimension.name == min(batches, default=None):
            line += "  # the leading dimensions"
        lines.append(line)
    lines.append("why: str")
    if "values" in plan.optional_fields:
        lines.append('values: str = "normal"')
    names = local_names(contract, oracle)
    for argument in filter(_varies, contract.arguments):
        if isinstance(argument, ScalarArgument):
            kind = "object" if argument.value is None else type(argument.value).__name__
            lines.append(f"{names[argument.name]}: {kind} = {code.literal(argument.value)}")
        else:
            lines.append(f"{names[argument.name]}: bool = False  # whether it is given")
    return lines


def case_row(case: Case) -> str:
    fields = [f"{name}={code.literal(value)}" for name, value in (case.sizes | case.settings).items()]
    return code.row("Case(", [code.literal(case.id), f"torch.{case.dtype}", *fields], case.reason)


def repair_row(repair: Repair) -> str:
    parts = textwrap.wrap(repair.why, 66, drop_whitespace=False, break_on_hyphens=False)
    return (
        f'    {{"{repair.change}": {code.literal(repair.value)},\n'
        f'     "learned_on": {code.literal(repair.learned_on)}, "sources": {code.literal(repair.sources)},\n'
        f'     "why": ' + "\n            ".join(map(code.literal, parts)) + "},"
    )
