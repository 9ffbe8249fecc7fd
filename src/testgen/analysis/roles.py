"""Definitions that live in operator files without being the operator."""

import re
from collections.abc import Iterator

import libcst as cst

from testgen.model.words import REFERENCE_WORDS, words
from testgen.source import kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_HARNESS_NAME = re.compile(
    r"^(run |do |unit |self |smoke |quick )?(tests?|bench|benchmarks?|main|demo|example|profile|perf|warmup)( |$)"
    r"|^(run )?(check|verify|validate|compare|sanity)( |$)| (tests?|bench|benchmark|demo)$"
)
_INPUTS_NAME = re.compile(r"^(prepare|generate|gen|make|create|get|build) (.* )?(inputs?|data)$")
_HARNESS_CALLS = ("triton.testing.", "pytest.", "unittest.")
_COMPARISONS = ("torch.testing.", "torch.allclose")
_CLOCKS = (
    *("time.time", "time.perf_counter", "time.monotonic", "timeit."),
    *("torch.profiler.profile", "torch.utils.benchmark."),
)
_PROFILERS = (("get_profiler",), ("do_bench",))
_MAKES_INPUTS = ("torch.rand", "torch.manual_seed")
_WEAK_REFERENCE_WORDS = {"cpu", "expected", "oracle", "py", "python", "pt", "std", "standard", "gold", "slow"}
_REFERENCE_DOCSTRING = re.compile(r"\b(reference|golden|ground.truth)\b", re.IGNORECASE)


def harness_role(definition: Definition, graph: CallGraph) -> str | None:
    """Why this is a test, a benchmark or scaffolding; None if it could be an operator."""
    node = definition.node
    if definition.name in ("get_inputs", "get_init_inputs"):
        return "supplies example inputs"
    if _only_makes_inputs(definition):
        return "supplies example inputs"
    if any(definition in helpers for helpers in graph.supports.values()):
        return "registered as part of a torch.library op"
    if _compares_or_times(definition) and not _launches_itself(definition, graph) and not _has_reference(definition):
        return "a test or benchmark: it compares or times"
    if _is_timed_by_a_decorator(definition):
        return "a benchmark: its decorator returns the time that it takes"
    if _drives_tilelang(definition, graph):
        return "a test or benchmark: it makes its own inputs, or profiles a kernel"
    if isinstance(node, cst.FunctionDef) and not any(isinstance(n, cst.Param) for n in syntax.walk(node.params)):
        return "takes no arguments"
    if is_named_as_a_test(definition) and not _works_like_an_operator(definition, graph):
        return "a test or benchmark, by its name"
    return None


def is_named_as_a_test(definition: Definition) -> bool:
    return any(_HARNESS_NAME.search(" ".join(words(d.name))) for d in (definition, definition.parent) if d)


def compares_with_reference(definition: Definition, graph: CallGraph) -> bool:
    """One expression holds the results of both the operator and a reference. A fallback has them apart."""
    for node in definition.body:
        if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Subtract):
            sides = [side.func for side in (node.left, node.right) if isinstance(side, cst.Call)]
            called = [t for side in sides for t in definition.resolve(side) if isinstance(t, Definition)]
            if any(map(graph.launches_kernels, called)) and any(is_reference(target, graph) for target in called):
                return True
    return False


def _drives_tilelang(definition: Definition, graph: CallGraph) -> bool:
    """TileLang's tests go straight to a kernel, and take only sizes."""
    node = definition.node
    if not isinstance(node, cst.FunctionDef) or not any(
        graph.language(d) == "tilelang" for d in graph.reached(definition)
    ):
        return False
    profiles = any(syntax.dotted(call.func)[-1:] in _PROFILERS for call in definition.calls)
    profiles |= _only_tunes(definition, graph)
    if profiles or definition.name.startswith(("run_test", "run_regression")):
        return True
    makes_inputs = any(definition.external(call.func).startswith(_MAKES_INPUTS) for call in definition.calls)
    needs_nothing = all(parameter.default is not None for parameter in syntax.named_parameters(node.params))
    compiles = any(definition.external(call.func) in kinds.TILELANG_COMPILERS for call in definition.calls)
    gives_nothing = not _returns_value(definition) and not any(is_write for _, _, is_write in _changes(definition))
    return (needs_nothing and (compiles or gives_nothing)) or (
        makes_inputs and (needs_nothing or _compares_or_times(definition))
    )


def _only_tunes(definition: Definition, graph: CallGraph) -> bool:
    """It runs an AutoTuner, or prints what one found, and nothing in it asks for a tensor's shape."""
    reached = [each for each in graph.reached(definition) if not graph.language(each)]
    tunes = any(each.external(call.func).endswith("AutoTuner.from_kernel") for each in reached for call in each.calls)
    asked = {node.attr.value for node in definition.body if isinstance(node, cst.Attribute)}
    return (tunes or "latency" in asked) and not asked & {"shape", "size", "numel"}


def _only_makes_inputs(definition: Definition) -> bool:
    """It may well run a kernel on the way, to give its inputs their structure."""
    draws = any(definition.external(call.func).startswith(_MAKES_INPUTS) for call in definition.calls)
    return draws and bool(_INPUTS_NAME.search(" ".join(words(definition.name))))


def _compares_or_times(definition: Definition) -> bool:
    used = [*kinds.decorators(definition), *(definition.external(call.func) for call in definition.calls)]
    if any(name.startswith(_HARNESS_CALLS) for name in used):
        return True
    if "torch.equal" in used and not _returns_value(definition):
        return True
    if any(name.startswith((*_COMPARISONS, "timeit.")) for name in used):
        return not _hands_on_a_result(definition)
    # An operator may log its own time, but doesn't return it.
    timed = any(_reads_a_clock(call, definition) for call in definition.calls)
    returned = [node.value for node in definition.body if isinstance(node, cst.Return) and node.value]
    is_local = any(_is_local_result(value, definition) for value in returned)
    return timed and not is_local and not _hands_on_a_result(definition)


def _is_timed_by_a_decorator(definition: Definition) -> bool:
    decorators = definition.node.decorators if isinstance(definition.node, cst.FunctionDef) else ()
    own = [t for each in decorators for t in definition.resolve(each.decorator) if isinstance(t, Definition)]
    wrappers = [member for decorator in own for member in decorator.members.values()]
    timed = [each for each in wrappers if any(_reads_a_clock(call, each) for call in each.calls)]
    return any(_returns_value(each) and not _hands_on_a_result(each) for each in timed)


def _reads_a_clock(call: cst.Call, definition: Definition) -> bool:
    return definition.external(call.func).startswith(_CLOCKS) or syntax.dotted(call.func)[-1:] == ("elapsed_time",)


def _hands_on_a_result(definition: Definition) -> bool:
    """What it returns or writes comes from its arguments: not from a clock, a comparison or inputs of its own."""
    if _calls_a_public_one(definition):
        return False
    changes = list(_changes(definition))
    parameters = set(_parameters(definition))
    flow = [node.value for node in definition.body if isinstance(node, cst.Return) and node.value]
    flow = flow or [value for name, value, is_write in changes if is_write and name in parameters]
    names: set[str] = set()
    for value in flow:
        if isinstance(value, cst.IfExp):  # a comparison may choose the result
            flow += [value.body, value.orelse]
            continue
        for node in syntax.walk(value):
            if isinstance(node, cst.Call):
                is_a_tests = definition.external(node.func).startswith((*_COMPARISONS, *_MAKES_INPUTS))
                if is_a_tests or _reads_a_clock(node, definition):
                    return False
            elif isinstance(node, cst.Name) and node.value not in names:
                names.add(node.value)
                flow += [source for name, source, _ in changes if name == node.value]
    return bool(names & parameters)


def _calls_a_public_one(definition: Definition) -> bool:
    """Of its own file, as a test does."""
    called = (other for call in definition.calls for other in definition.resolve(call.func))
    return any(other in definition.module.definitions and not other.name.startswith("_") for other in called)


def _changes(definition: Definition) -> Iterator[tuple[str, cst.BaseExpression, bool]]:
    """Each variable that gets a value, what that comes from, and whether it is written as a tensor is."""
    for node in definition.body:
        if assigned := syntax.assignment(node):
            for target in assigned[0]:
                yield from ((name, assigned[1], False) for name in syntax.bound_names(target))
                if isinstance(target, cst.Subscript):
                    yield syntax.root(target.value), assigned[1], True
        elif isinstance(node, cst.AugAssign):
            yield from ((syntax.root(node.target), part, True) for part in (node.target, node.value))
        elif isinstance(node, cst.Expr) and isinstance(node.value, cst.Call):
            name, *methods = syntax.dotted(node.value.func) or ("",)
            if methods and name in definition.variables:
                yield name, node.value, methods[-1].endswith("_")


def _parameters(definition: Definition) -> list[str]:
    return [node.name.value for node in definition.body if isinstance(node, cst.Param)]


def _has_reference(definition: Definition) -> bool:
    """Nobody writes a `frob_reference` for a benchmark."""
    name = words(definition.name)
    for other in definition.module.definitions:
        theirs = words(other.name)
        rest = [word for word in theirs if word not in REFERENCE_WORDS]
        if rest == theirs or other is definition or not isinstance(other.node, cst.FunctionDef):
            continue
        takes_the_same = _parameters(other) == _parameters(definition) and _returns_value(definition)
        if rest == name or (not rest and takes_the_same and not _calls_a_public_one(definition)):
            return True
    return False


def _is_local_result(node: cst.BaseExpression, definition: Definition) -> bool:
    """A call of a function in the file, or a name that holds what one returned."""
    held = [value for targets, value in definition.assignments if any(target.deep_equals(node) for target in targets)]
    calls = [value for value in (node, *held) if isinstance(value, cst.Call)]
    return any(isinstance(target, Definition) for call in calls for target in definition.resolve(call.func))


def _works_like_an_operator(definition: Definition, graph: CallGraph) -> bool:
    """`check_finite` and `compare` may well be operators: they take their inputs, and stand right over a kernel."""
    names = [words(d.name) for d in (definition, definition.parent) if d]
    if any(name[:1] in (["test"], ["tests"]) for name in names):
        return False
    makes_inputs = any(definition.external(call.func).startswith(_MAKES_INPUTS) for call in definition.calls)
    if _launches_itself(definition, graph):
        return not makes_inputs
    launchers = [target for target in graph.mentions(definition) if graph.launches_kernels(target)]
    only_private = bool(launchers) and all(target.name.startswith("_") for target in launchers)
    return only_private and _returns_value(definition) and not makes_inputs


def is_reference(definition: Definition, graph: CallGraph) -> bool:
    """Plain PyTorch that its name or docstring presents as the thing to compare with."""
    is_function = isinstance(definition.node, cst.FunctionDef)
    if not (is_function or kinds.is_module_class(definition)) or harness_role(definition, graph):
        return False
    if graph.runs_device_code(definition):
        return False
    if definition.name == "Model":
        return "ModelNew" in definition.module.bindings
    name = words(definition.name)
    if REFERENCE_WORDS.intersection(name) or _REFERENCE_DOCSTRING.search(definition.docstring.partition("\n")[0]):
        return True
    rest = [word for word in name if word not in _WEAK_REFERENCE_WORDS]
    sharing = [definition.module.names_by_word.get(word, set()) for word in rest]
    return rest != name and (not rest or bool(set.intersection(*sharing) - {definition.name}))


def _launches_itself(definition: Definition, graph: CallGraph) -> bool:
    return any(graph.language(target) for target in graph.mentions(definition))


def _returns_value(definition: Definition) -> bool:
    return any(isinstance(node, cst.Return) and node.value is not None for node in definition.body)
