"""Where the reference comes from: `--ref`, the spec, a recording, the operator's file, its project or the catalogue."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from testgen import contract, oracles, planning
from testgen.model.contract import Contract, Narrowing
from testgen.model.findings import Code, FindingError
from testgen.model.result import OracleInfo
from testgen.pipeline.subject import Subject
from testgen.project.options import is_importable, split_reference
from testgen.source.graph import CallGraph
from testgen.source.reference import Reference
from testgen.source.surroundings import Surroundings


def find_references(subject: Subject, option: str | None) -> tuple[list[Reference], list[str]]:
    """One that was given or found, or those to try with the likeliest first, or none; and the gaps."""
    stated = subject.spec.reference
    if (option or stated or "").lower() == "none" and not Path(option or "").is_file():
        return [], []
    spare = _spare_arguments(subject)
    if option is not None:
        return [_named(subject, option, Path(), spare)], []
    if stated is not None:
        return [_from_spec(subject, stated, spare)], []
    if subject.teaching and subject.teaching.recorded:
        return [subject.teaching.recorded.reference], []
    reference, reasons = oracles.in_file(subject.graph, subject.entry, subject.operator.references, spare)
    if reference is not None and _takes_other_inputs(subject, reference):
        name = reference.definition.name
        reasons = [*reasons, f"{name} isn't used as the reference: it doesn't fit what the kernel declares"]
    elif reference is not None:
        return [reference], list(reasons)
    variants = oracles.from_catalogue(subject.graph, subject.entry, spare)
    known = [each for group in by_source(variants) for each in _least_demanding(subject, _as_read(subject, group))]
    own, unused = _in_project(subject, spare)
    return _in_order(subject, own, known), [*reasons, *unused]


def _takes_other_inputs(subject: Subject, reference: Reference) -> bool:
    """TileLang's examples often repack the tensors on the way to their reference, or from it."""
    is_declared = any(kernel.language == "tilelang" for kernel in subject.operator.kernels)
    return is_declared and not workable_contract(subject, reference) and bool(workable_contract(subject, None))


def by_source(references: Sequence[Reference]) -> list[list[Reference]]:
    """Each list holds the variants of one idea of the operator. The next is tried only if none of them fits."""
    return [list(group) for _, group in groupby(references, _source_of)]


def _source_of(reference: Reference) -> tuple[str, bool]:
    """The project's matches and its hints are apart, as are the registered and the named in the catalogue."""
    return reference.kind, reference.is_hint if reference.kind == "project" else bool(reference.origin)


def _in_project(subject: Subject, spare: list[str]) -> tuple[list[Reference], list[str]]:
    entry, around = subject.entry, Surroundings.of(subject.path)
    is_documented = entry.module.tree.get_docstring() or any(each.docstring for each in subject.graph.reached(entry))
    if entry.parent is not None or not (is_documented or around.reference_files or around.has_tests):
        return [], []
    from testgen.oracles.project_search import from_project  # slow to import, and a lone file has no need of it

    return from_project(subject.graph, entry, spare, partial(_ranks, subject))


def _ranks(subject: Subject) -> dict[str, int]:
    alone = workable_contract(subject, None)
    return {tensor.name: len(tensor.shape) for tensor in alone.tensors} if alone else {}


def _in_order(subject: Subject, own: list[Reference], known: list[Reference]) -> list[Reference]:
    """The project's go first, unless a match in the catalogue would test more."""
    match = next((each for each in known if not each.is_hint), None)
    if match is not None:  # it knows which values are valid, and which gradients can be compared
        own = [replace(each, tensors=match.tensors, dtypes=match.dtypes) for each in own]
    own = [each for group in by_source(own) for each in _least_demanding(subject, group)]
    if not own or match is None:
        return [*own, *known]
    ours, theirs = (subject.contract(each, Narrowing()) for each in (own[0], match))
    is_narrower = len(ours.constraints) > len(theirs.constraints) or len(ours.dimensions) < len(theirs.dimensions)
    takes_more = len(own[0].binding) - len(match.binding)
    return [*known, *own] if is_narrower or takes_more < (1 if own[0].is_hint else 0) else [*own, *known]


def _from_spec(subject: Subject, stated: str, spare: list[str]) -> Reference:
    try:
        if stated.isidentifier():
            reference = _named(subject, f"{subject.path}:{stated}", Path(), spare)
        else:
            reference = _named(subject, stated, Path(subject.spec.path or "").parent, spare)
    except FindingError as error:
        message = f"reference: {error.finding.message} ({error.finding.location})"
        finding = replace(error.finding, message=message, where=subject.spec.locations["reference:"])
        raise FindingError.of(finding) from None
    return replace(reference, kind="spec")


def _spare_arguments(subject: Subject) -> list[str]:
    try:
        return contract.spare_arguments(subject.sources)
    except FindingError as error:
        if error.finding.code not in (Code.CONSTRUCTOR_ARGUMENTS, Code.UNKNOWN_INPUTS):
            raise
        return []  # the reference's get_inputs() may make up for it; if not, inference says so again


def workable_contract(subject: Subject, reference: Reference | None) -> Contract | None:
    """None if no inputs can be worked out that suit both the operator and this reference."""
    try:
        inferred = subject.contract(reference, Narrowing())
        if inferred.questions:
            return None
        planning.plan(inferred, planning.Judge())
    except FindingError:
        return None
    return inferred


def _as_read(subject: Subject, variants: list[Reference]) -> list[Reference]:
    """Of torch's overloads, one that takes a tensor where the operator does, and a number where it does."""
    overloads = [variant for variant in variants if variant.overload is not None]
    if len(overloads) < 2:
        return variants
    alone = workable_contract(subject, None)
    passed = {argument.name for argument in alone.arguments} if alone else set()
    tensors = {tensor.name for tensor in alone.tensors} if alone else set()
    usable = [variant for variant in overloads if workable_contract(subject, variant)]
    usable.sort(key=lambda variant: len((variant.tensors.keys() ^ tensors) & passed & {*variant.binding.values()}))
    return [*usable[:1], *(variant for variant in variants if variant.overload is None)]


def _least_demanding(subject: Subject, variants: list[Reference]) -> list[Reference]:
    """A variant that forces more sizes to be equal than another does would hide bugs, such as swapped strides."""
    usable = [(variant, len(c.dimensions)) for variant in variants if (c := workable_contract(subject, variant))]
    _, most = min(usable, key=lambda pair: (pair[0].is_hint, -pair[1]), default=(None, 0))
    kept = [variant for variant, freedom in usable if freedom == most]
    alone = workable_contract(subject, None) if kept else None
    # If it also ties sizes that the operator plainly keeps apart, it is probably about something else.
    if alone is not None and not alone.guessed and len(alone.dimensions) > most:
        return [replace(variant, is_hint=True) for variant in kept]
    return kept


def _named(subject: Subject, text: str, folder: Path, spare: list[str]) -> Reference:
    if is_importable(text, folder):
        from testgen.oracles.importables import from_name

        return from_name(text, folder, subject.graph, subject.entry, spare)
    file, name = split_reference(text, folder)
    module = subject.graph.module.project.load(file)
    graph = subject.graph if module is subject.graph.module else CallGraph(module)
    return oracles.from_file(graph, name or None, subject.entry, spare)


def without_running(references: Sequence[Reference]) -> tuple[Reference | None, list[str]]:
    """The one to use where nothing may be executed, and the gaps. To choose a variant or trust a hint takes a run."""
    if not references:
        return None, []
    for group in by_source(references):
        if len(group) == 1 and not group[0].is_hint:
            return group[0], []
    return None, [f"{title_of(references[0])} may be the reference, but only a run can tell"]


def title_of(reference: Reference) -> str:
    name = reference.definition.name
    return f"{name} {reference.origin}" if reference.kind == "project" else f"the catalogue's {name}"


def describe_reference(reference: Reference | None) -> OracleInfo:
    if reference is None:
        return OracleInfo()
    if reference.test:
        return OracleInfo(reference.kind, f"what {reference.test} compares it with")
    origin = "from the catalogue" if reference.kind == "catalogue" else f"at {reference.definition.location.shown}"
    if reference.origin:
        origin = reference.origin
    hint = ", hinted at by a name and then found to agree" if reference.is_hint else ""
    return OracleInfo(reference.kind, f"{reference.label} {origin}{hint}")
