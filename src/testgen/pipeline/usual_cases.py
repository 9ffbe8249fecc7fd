"""Most cases are unlike the recorded calls. Where one fails, see whether the fault needs that."""

from dataclasses import replace

from testgen.model.case import REACH, RECORDED, Case
from testgen.model.findings import Code
from testgen.pipeline.gate import prepared
from testgen.pipeline.steering import with_cases
from testgen.pipeline.validation import Trial, Validator
from testgen.planning.resizing import Resizer

_MOST_TRIED = 6
_LARGEST = 1 << 17  # elements in a tensor


def with_usual_cases(validator: Validator, trial: Trial) -> Trial:
    """With each case that shows such a fault at sizes like the calls', which makes it `wrong`."""
    test, habits = trial.test, trial.test.header.habits
    if habits is None or not trial.outcome.findings or not trial.outcome.is_complete:
        return trial
    request, resizer = validator.request(test), Resizer(test.contract)
    left: dict[str, set[Code]] = {}
    for finding in prepared(trial.outcome.findings, request, trial.outcome):
        if finding.is_unusual and not habits.departures(test.plan.by_id[str(finding.case_id)]):
            left.setdefault(str(finding.case_id), set()).add(finding.code)
    tried: list[Case] = []
    found: list[Case] = []
    shown: set[Code] = set()
    for case in sorted((test.plan.by_id[name] for name in left), key=lambda case: -resizer.volume(case.sizes)):
        sizes = resizer.nearest(case.sizes, habits.sizes)
        usual = replace(case, id="", reason="", sizes=sizes or {})
        if not sizes or usual in tried or left[case.id] <= shown or resizer.volume(sizes) > _LARGEST:
            continue
        if len(tried) >= _MOST_TRIED or validator.job.is_late or not test.contract.admits(usual):
            continue
        tried.append(usual)
        usual = replace(
            usual, id=f"{REACH}-{RECORDED}-{case.id}", reason=f"the fault of {case.id}, at sizes like the recorded ones"
        )
        outcome = validator.job.prober(request)(usual, checks=False, alone=False)
        if codes := left[case.id] & {finding.code for finding in outcome.findings}:
            shown |= codes
            found.append(usual)
    new = [case for case in found if case.id not in test.plan.by_id]
    return with_cases(validator, trial, new) if new else trial
