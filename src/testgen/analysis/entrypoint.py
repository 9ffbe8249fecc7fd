"""Choose the entrypoint: gather candidates, then let each rule in turn set some aside."""

from dataclasses import dataclass

import libcst as cst

from testgen.analysis import roles
from testgen.analysis.ranking import RULES, Candidate, exported_names, further_operators
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.operator import Considered
from testgen.model.words import listing
from testgen.source import factories, kinds, syntax
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition, is_main_guard

_WRAPPING_CALLS = ("torch.compile", "torch.no_grad", "torch.library.", "torch.amp.", "functools.", "torch.jit.")
_AN_ENTRYPOINT = "a public entrypoint"


@dataclass(frozen=True)
class Resolution:
    """The entrypoint, or the finding that says why there is none."""

    chosen: Candidate | None
    refusal: Finding | None
    candidates: tuple[str, ...]  # the best ones: more than one is a tie
    considered: tuple[Considered, ...]


def resolve(graph: CallGraph, api: str | None = None, *, init_inputs: bool = False) -> Resolution:
    verdicts: dict[Candidate, str] = {}
    best: list[Candidate] = []
    chosen = refusal = None
    try:
        best = [_named(graph, api)] if api is not None else _narrow(graph, _gather(graph, verdicts), verdicts)
        for candidate in best:
            verdicts[candidate] = "ties with the others" if len(best) > 1 else _why_chosen(candidate, graph, api)
        _check(best, init_inputs)
        chosen = best[0]
    except FindingError as error:
        refusal = error.finding
        if refusal.code is Code.NO_ENTRYPOINT and api is None:
            best = _factories(graph)
    return Resolution(chosen, refusal, tuple(candidate.name for candidate in best), _considered(verdicts))


def resolve_all(graph: CallGraph) -> tuple[tuple[str, ...], tuple[Considered, ...]]:
    """Each public entrypoint, the best first, and the verdict on every definition. Raises if there is none."""
    verdicts: dict[Candidate, str] = {}
    candidates = _gather(graph, verdicts)
    chosen = _narrow(graph, candidates, verdicts)
    while rest := further_operators(chosen, candidates, graph):
        chosen = [*chosen, *_narrow(graph, rest, verdicts)]
    for candidate in chosen:
        if candidate.definition.module is not graph.module:
            verdicts[candidate] = "only imported: its tests belong to the file that defines it"
        elif len(chosen) > 1 and candidate.name.startswith("_") and not graph.kernels(candidate.definition):
            verdicts[candidate] = "a private helper"
        else:
            verdicts[candidate] = _AN_ENTRYPOINT
    if not (public := tuple(c.name for c in chosen if verdicts[c] == _AN_ENTRYPOINT)):
        message = "the file has no public entrypoint of its own, only imported or private ones"
        raise FindingError(Code.NO_OPERATOR, message, where=Location.of(graph.module.path, 1))
    return public, _considered(verdicts)


def _considered(verdicts: dict[Candidate, str]) -> tuple[Considered, ...]:
    in_order = sorted(verdicts, key=lambda candidate: candidate.definition.location.line or 0)
    return tuple(Considered(c.name, c.definition.location.shown, verdicts[c]) for c in in_order)


def _why_chosen(candidate: Candidate, graph: CallGraph, api: str | None) -> str:
    if api:
        return "the entrypoint: named with --api"
    if graph.kernels(candidate.definition):
        return "the entrypoint: reaches the kernels"
    return "the entrypoint: the one left"


def _check(best: list[Candidate], init_inputs: bool) -> None:
    first = best[0].definition
    if len(best) > 1:
        message = f"{listing(candidate.name for candidate in best)} are equally good entrypoints"
        raise FindingError(Code.AMBIGUOUS_ENTRYPOINT, message, where=first.location)
    required = kinds.required_constructor_arguments(first) if kinds.is_module_class(first) else []
    if required and not init_inputs:
        message = f"the entrypoint is the module {first.name}, whose constructor needs {listing(required)}"
        raise FindingError(Code.CONSTRUCTOR_ARGUMENTS, message, where=first.location)


def _named(graph: CallGraph, api: str) -> Candidate:
    parts = tuple(api.split("."))
    found = [target for target in graph.module.lookup(parts) if isinstance(target, Definition)]
    where = Location.of(graph.module.path)
    if not found or not all(part.isidentifier() for part in parts):
        hint = (
            "`testgen inspect` lists what the file defines. If an entrypoint was renamed, `gen --all-apis --force` "
            "hands its tests on. If it is gone for good, delete them."
        )
        raise FindingError(Code.USAGE, f"--api {api!r}: the file defines no such name", where=where, next=hint)
    definition = found[-1]
    is_kernel = graph.language(definition) or kinds.builds_kernel(definition)
    if is_kernel and not (kinds.is_eager_kernel(definition) or factories.kernel_inputs(definition)):
        message = f"{api} is a kernel, and tests call the function that launches it"
        raise FindingError(Code.NO_ENTRYPOINT, message, where=definition.location)
    if kinds.is_autograd_function(definition) and parts[1:] in ((), ("apply",)):
        return Candidate(f"{parts[0]}.apply", definition)
    is_static = len(parts) == 2 and _is_static(definition)
    is_plain_class = isinstance(definition.node, cst.ClassDef) and not kinds.is_module_class(definition)
    is_constant = definition.value is not None and not graph.mentions(definition)
    is_unknown_attribute = len(parts) > 1 and definition.name != parts[-1]
    needs_instance = definition.parent is not None and not is_static
    if is_plain_class or is_constant or is_unknown_attribute or needs_instance:
        message = f"--api {api!r} isn't a function, an nn.Module or an autograd.Function's apply"
        raise FindingError(Code.USAGE, message, where=definition.location)
    return Candidate(api, definition)


def _is_static(definition: Definition) -> bool:
    return bool({"staticmethod", "classmethod"}.intersection(kinds.decorators(definition)))


def _callables(graph: CallGraph) -> list[Candidate]:
    """Everything at module level that a test could call."""
    found: dict[str, Candidate] = {}
    exported = exported_names(graph)
    reexported = [t for name in exported for t in graph.module.lookup((name,)) if isinstance(t, Definition)]
    for definition in (*graph.module.definitions, *(d for d in reexported if d.module is not graph.module)):
        name = definition.name
        if isinstance(definition.node, cst.FunctionDef) and not graph.language(definition):
            found[name] = Candidate(name, definition)
        elif kinds.is_autograd_function(definition):
            found[name] = Candidate(f"{name}.apply", definition)
        elif kinds.is_module_class(definition):
            found[name] = Candidate(name, definition)
        elif isinstance(definition.node, cst.ClassDef):
            for method in filter(_is_static, definition.members.values()):
                if not graph.language(method):
                    found[f"{name}.{method.name}"] = Candidate(f"{name}.{method.name}", method)
        elif _is_public_alias(definition, graph, exported):
            found.setdefault(name, Candidate(name, definition))
    return list(found.values())


def _is_public_alias(definition: Definition, graph: CallGraph, exported: list[str]) -> bool:
    """`op = Function.apply`, or a function under a public name that it otherwise lacks."""
    value = definition.value
    if isinstance(value, cst.Call) and definition.external(value.func).startswith(_WRAPPING_CALLS):
        value = next((arg.value for arg in value.args if syntax.dotted(arg.value)), None)
    if value is None:
        return False
    for target in definition.resolve(value):
        if isinstance(target, Definition) and kinds.is_autograd_function(target):
            return syntax.dotted(value)[-1] == "apply"
        if isinstance(target, Definition) and isinstance(target.node, cst.FunctionDef) and not graph.language(target):
            return definition.name in exported or (target.name[0] == "_" and definition.name[0] != "_")
    return False


def _gather(graph: CallGraph, verdicts: dict[Candidate, str]) -> list[Candidate]:
    module = graph.module
    eligible = []
    references = []
    for candidate in _callables(graph):
        if role := roles.harness_role(candidate.definition, graph):
            verdicts[candidate] = role
        elif kinds.builds_kernel(candidate.definition):
            verdicts[candidate] = "builds a kernel, and doesn't run it"
        elif roles.compares_with_reference(candidate.definition, graph):
            verdicts[candidate] = "a test: it measures the error against a reference"
        elif roles.is_reference(candidate.definition, graph):
            verdicts[candidate] = "a reference"
            references.append(candidate)
        else:
            eligible.append(candidate)
    launchers = [c for c in eligible if graph.launches_kernels(c.definition) or c.name == "ModelNew"]
    kernels = [d for d in module.definitions if graph.language(d) or kinds.builds_kernel(d)]
    hosts = [each for each in module.definitions if isinstance(each.node, cst.FunctionDef) and each not in kernels]
    tests = [each for each in hosts if roles.is_named_as_a_test(each)]
    kernels += [inner for test in tests for inner in test.members.values() if graph.language(inner)]
    if launchers or kernels:
        verdicts.update((c, "launches no kernel") for c in eligible if not graph.launches_kernels(c.definition))
    if launchers:
        return launchers
    if eager := [Candidate(kernel.name, kernel) for kernel in kernels if kinds.is_eager_kernel(kernel)]:
        return eager  # they take tensors, and so need no wrapper
    if kernels:
        message = f"the file lacks an operator API: no function launches {listing(k.name for k in kernels)}"
        hint = ""
        if any(map(graph.launches_kernels, hosts)):
            is_suite = "pytest" in module.bindings and not any(map(is_main_guard, module.tree.body))
            command = f"testgen sanitize -- {'pytest ' * is_suite}{module.path}"
            hint = f"Add a Python function that launches the kernel. Or watch the file's own test with `{command}`."
        if named := listing(f"--api {each.name}" for each in _factories(graph)):
            hint = f"Test a factory and the kernel that it gives, with {named}. Or add a function that launches it."
        raise FindingError(Code.NO_ENTRYPOINT, message, where=kernels[0].location, next=hint)
    bound = (target for name in module.bindings for target in module.lookup((name,)))
    uses_torch = any(isinstance(target, str) and target.startswith("torch") for target in bound)
    # A lone `torch_softmax` is the operator, with nothing to be a reference for.
    if (plain := eligible or references) and (uses_torch or _uses_torch_inside(plain)):
        return plain
    message = "the file holds no kernel, PyTorch function or nn.Module"
    raise FindingError(Code.NO_OPERATOR, message, where=Location.of(module.path, 1))


def _factories(graph: CallGraph) -> list[Candidate]:
    """Those that `--api` could name, the likeliest first."""
    found = [Candidate(each.name, each) for each in graph.module.definitions if factories.kernel_inputs(each)]
    meant = [each for each in found if not roles.is_named_as_a_test(each.definition)]
    return list(dict.fromkeys([*_narrow(graph, meant, {}), *found]))


def _uses_torch_inside(candidates: list[Candidate]) -> bool:
    return any(i.parts[:1] == ("torch",) for candidate in candidates for i in candidate.definition.imports.values())


def _narrow(graph: CallGraph, candidates: list[Candidate], verdicts: dict[Candidate, str]) -> list[Candidate]:
    for rule in RULES:
        losers = dict(rule(candidates, graph))
        if len(losers) < len(candidates):  # a rule that would leave nobody doesn't apply
            verdicts.update(losers)
            candidates = [candidate for candidate in candidates if candidate not in losers]
    return candidates
