"""`gen --strengthen`: add the few witnesses that kill the mutants which a generated test lets through."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from testgen.api import files
from testgen.api.mutating import Experiment, Lab, Progress
from testgen.api.scoring import default_jobs, set_up
from testgen.api.searching import Generated
from testgen.api.trials import Trial, Trials
from testgen.api.writing import Writer
from testgen.model.run import RunRequest
from testgen.model.words import counted
from testgen.mutation.fates import Fate, tally
from testgen.mutation.mutants import Mutant
from testgen.repair.table import Row, Table


def strengthened(trials: Trials, trial: Trial, progress: Progress) -> Trial:
    """The same trial if the operator has a fault already, or no case helps."""
    job, draft = trials.job, trials.job.draft
    if trial.outcome.findings or not trial.outcome.is_complete:
        return trial
    request = _request(trials, trial, trial.test.text)
    experiment, mutants = set_up(job, request, trial.outcome, lambda: Generated(trials.writer, trial.test))
    results = experiment.judge_all(mutants, default_jobs(job, trial.outcome), progress)
    rows, killers = _killing_rows(trials, trial, experiment)
    results = [
        replace(result, fate=Fate.KILLED, witness=killers[mutant]) if mutant in killers else result
        for mutant, result in zip(mutants, results, strict=True)
    ]
    score = tally(results, len(experiment.search.rows) if experiment.search else 0)
    untried = [f"--strengthen couldn't judge {counted(score.undecided, 'mutant')}"] * bool(score.undecided)
    draft.update(mutants=score, gaps=(*draft.result.gaps, *untried))
    if not rows:
        return trial
    return Trials(_writer(trials, trial, rows), job).best([trial.test.reference] if trial.test.reference else [])


def _killing_rows(trials: Trials, trial: Trial, experiment: Experiment) -> tuple[list[Row], dict[Mutant, str]]:
    """The rows, and for each mutant, the one that kills it. Those that many share go first."""
    if experiment.search is None or not experiment.witnesses:
        return [], {}
    job, fields = trials.job, {"values", *Table(trial.test.text).defaults}
    found = [experiment.search.rows[name] for name, _ in Counter(experiment.witnesses.values()).most_common()]
    rows = [replace(row, settings={k: v for k, v in row.settings.items() if k in fields}) for row in found]
    for _ in range(2):  # once more without any that the operator itself fails
        text = _writer(trials, trial, rows).write(trial.test.reference, trial.test.repairs).text
        request = _request(trials, trial, text)
        clean = job.run(request, archives=True)
        rows = [row for row in rows if row.id not in {finding.case_id for finding in clean.findings}]
        if not clean.findings:
            break
    else:
        return [], {}
    baseline = clean.archive if experiment.request.compare_with else None
    request = replace(experiment.request, test_path=request.test_path, compare_with=baseline)
    lab, names = Lab(job, job.runner), {row.id for row in rows}
    sightings = {mutant: lab.sight(mutant, request) for mutant in experiment.witnesses}
    killers = {key: seen.fault.case_id or "" for key, seen in sightings.items() if seen.fault and seen.cause}
    killers = {key: name for key, name in killers.items() if name in names}
    return [row for row in rows if row.id in killers.values()], killers


def _writer(trials: Trials, trial: Trial, rows: Sequence[Row]) -> Writer:
    """As if the test were being regenerated, and had had these rows."""
    table = Table(trial.test.text)
    return replace(trials.writer, previous=table.with_rows([row for row in rows if row.id not in table.rows]))


def _request(trials: Trials, trial: Trial, text: str) -> RunRequest:
    path = trials.job.folder / "strengthened" / trials.writer.output.name
    files.write_scratch(path, text)
    return replace(trials.job.request(path, trial.test.header, trials.writer.subject.operator), evidence_to=None)
