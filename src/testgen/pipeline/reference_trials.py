"""Choose among the references that were found, in the project or the catalogue, by running them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from testgen.model.case import GRADIENTS, Case
from testgen.model.containers import root_of
from testgen.model.evidence import Aspect
from testgen.model.findings import Code
from testgen.model.plan import Plan
from testgen.pipeline.build import build
from testgen.pipeline.references import by_source, title_of, without_running, workable_contract
from testgen.pipeline.validation import Trial, Validator
from testgen.source.reference import Reference


@dataclass(frozen=True)
class Decision:
    reference: Reference | None
    gaps: Sequence[str] = ()
    trial: Trial | None = None  # a thorough one, if choosing has made it already

    def settled(self, validator: Validator) -> Trial:
        return validator.completed(self.trial) if self.trial else validator.settled(self.reference)


def choose_reference(validator: Validator, references: Sequence[Reference]) -> Decision:
    if references and references[0].kind == "in-file" and validator.setup.subject.operator.kernel_inputs:
        return _unless_it_never_runs(validator, references[0])
    if not references or not references[0].is_tried:
        return Decision(next(iter(references), None))
    unfit: list[Reference] = []
    decision = None
    for group in by_source(references):
        if decision := _among(validator, group):
            break
        unfit.append(group[0])
    decision = decision or Decision(None)
    # Whoever wrote a reference may expect it to be used, and should know why it isn't.
    shown = [title_of(each) for each in unfit if each.kind == "project" or decision.reference is None]
    gaps = [f"the name suggests {title}, which disagrees or doesn't fit" for title in dict.fromkeys(shown)]
    return replace(decision, gaps=(*gaps, *decision.gaps))


def _unless_it_never_runs(validator: Validator, reference: Reference) -> Decision:
    """A factory declares its inputs, so a reference that takes none of them wants them in another form."""
    trial = validator.sketched(reference, thorough=True)
    failures = [finding for finding in trial.outcome.findings if finding.code is Code.BAD_REFERENCE]
    if not failures or trial.mismatched or any(case.error_ratio is not None for case in trial.outcome.cases):
        return Decision(reference, trial=trial)
    return Decision(None, [f"{reference.definition.name} isn't used as the reference, since {failures[0].message}"])


def _among(validator: Validator, references: Sequence[Reference]) -> Decision | None:
    """None if none of these variants fits."""
    likeliest = references[0]
    alone = workable_contract(validator.setup.subject, None)
    # A hint settles no shape that the operator's source leaves open.
    is_open = alone is None or any(tensor.name in alone.guessed for tensor in alone.tensors)
    fitting: list[Trial] = []
    for reference in references:
        if reference.is_hint and not validator.job.is_late and _plainly_disagrees(validator, reference):
            continue
        trial = validator.sketched(reference, thorough=reference is likeliest)
        if _has_other_trouble(trial):  # so running tells us nothing about the variants
            only, gaps = without_running(references)
            return Decision(only, gaps, trial if only else None)
        if _fits(trial) and not (is_open and reference.is_hint and _disagreements(trial)):
            fitting.append(trial)
            if not trial.mismatched:
                break
        if validator.job.is_late and reference is not references[-1]:
            gap = f"the time budget ran out before every variant of {reference.definition.name} was tried"
            return Decision(None, [gap])  # an untried one may be right
    if not fitting:
        return None
    closest = min(fitting, key=_distance)
    return Decision(closest.reference, trial=closest if closest.reference is likeliest else None)


def _plainly_disagrees(validator: Validator, hint: Reference) -> bool:
    """A hint has to agree on the first plain case, so that case alone can spare a whole run."""
    test = build(validator.setup, hint, [])
    first = next(iter(_plain_cases(test.plan)), None)
    if first is None or validator.setup.earlier.repairs:
        return False
    outcome = validator.job.prober(validator.request(test))(first, checks=False, alone=False)
    may_be_repaired = any(case.reference_undefined or case.diverged for case in outcome.cases)
    return {finding.code for finding in outcome.findings} == {Code.MISMATCH} and not may_be_repaired


def _plain_cases(plan: Plan) -> list[Case]:
    return [case for case in plan.planned if not case.settings and max(case.totals.values(), default=2) > 1]


def _distance(trial: Trial) -> tuple[int, float]:
    ratios = sorted(case.error_ratio for case in trial.outcome.cases if isinstance(case.error_ratio, float))
    return len(trial.mismatched), ratios[len(ratios) // 2] if ratios else 0


def _has_other_trouble(trial: Trial) -> bool:
    """No case got as far as a comparison, for a reason that no other reference would change."""
    compared = any(case.error_ratio is not None for case in trial.outcome.cases) or trial.mismatched
    return not compared and not any(f.code in (Code.BAD_REFERENCE, Code.INPUT_REJECTED) for f in trial.outcome.findings)


def _fits(trial: Trial) -> bool:
    """Whether a found reference is about this operator at all, so that a mismatch is the operator's fault."""
    outcome = trial.outcome
    if any(finding.code in (Code.BAD_REFERENCE, Code.NOTHING_COMPARED) for finding in outcome.findings):
        return False
    if _has_other_convention(trial) or 2 * sum(case.reference_undefined for case in outcome.cases) > len(outcome.cases):
        return False
    if trial.test.contract.guessed or _overlooks_an_input(trial):
        return not _disagreements(trial)
    return (trial.reference is not None and not trial.reference.is_hint) or _confirms_hint(trial)


def _overlooks_an_input(trial: Trial) -> bool:
    """A hint that isn't given a tensor, such as a mask, may agree on a few cases and know nothing of the rest."""
    contract, hint = trial.test.contract, trial.reference
    if hint is None or not hint.is_hint:
        return False
    accounted = {root_of(name) for name in (*hint.binding.values(), *contract.writes, *contract.mutates)}
    return any(not tensor.optional and root_of(tensor.name) not in accounted for tensor in contract.tensors)


def _disagreements(trial: Trial) -> set[str | None]:
    """On what the operator means. The further cases of the backward pass only repeat what others have settled."""
    further = {case.id for case in trial.test.plan.planned if case.values == GRADIENTS and case.id != GRADIENTS}
    return trial.mismatched - further


def _has_other_convention(trial: Trial) -> bool:
    """Another shape in a few ordinary cases is a bug like any other. With a flag or a dtype, it is a convention."""
    reshaped = {f.case_id for f in trial.outcome.findings if f.difference and f.difference.aspect is not Aspect.VALUES}
    if not reshaped:
        return False
    usual = trial.test.contract.dtypes[0]
    cases = trial.test.plan.planned
    special = {case.id for case in cases if _own_options(case) - {"dim", "axis"} or case.dtype != usual}
    return 2 * len(reshaped) >= len(trial.outcome.cases) or bool(reshaped & special)


def _own_options(case: Case) -> set[str]:
    """Those whose meaning is the operator's to choose. `reduction="none"` means one thing everywhere."""
    return {name for name, value in case.options.items() if (name, value) != ("reduction", "none")}


def _confirms_hint(trial: Trial) -> bool:
    """One small case can agree by chance; and a hint says nothing of what the operator's options mean."""
    cases, mismatched = trial.test.plan.planned, _disagreements(trial)
    agreed = [case.id not in mismatched for case in _plain_cases(trial.test.plan)]
    is_convincing = all(agreed[:2]) or (agreed[0] and 2 * sum(agreed) > len(agreed))
    about_options = all(agreed) and any(_own_options(case) and case.id in mismatched for case in cases)
    return is_convincing and not about_options
