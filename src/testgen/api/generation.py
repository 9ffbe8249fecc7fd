"""`testgen gen`: write a test, run it, and report."""

import difflib
import os
import re
from dataclasses import replace
from pathlib import Path

from testgen.api import files, freshness, mending
from testgen.api.execution import Job, archive_of, job_on, keep_archive
from testgen.api.inspection import describe_inputs
from testgen.api.options import GenerateOptions, usual_test_of
from testgen.api.problem_writing import ProblemWriter, problem_file
from testgen.api.references import describe_reference, find_references, without_running
from testgen.api.styling import restyled
from testgen.api.subject import Draft, Subject, spec_for
from testgen.api.trials import Trials
from testgen.api.verdict import conclude
from testgen.api.writing import Unanswered, Writer, WrittenTest
from testgen.model import header
from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.result import Result
from testgen.model.status import Status
from testgen.model.words import listing
from testgen.repair import doubt
from testgen.runner import Runner
from testgen.source.reference import Reference
from testgen.spec import spec_text

_NO_REFERENCE = "there is no reference, so nothing checks the values: give one with --ref FILE[:NAME]"
_NEW_BASELINE = "these results replace an earlier baseline, uncompared: to hold a change against one, use `testgen run`"
_ANOTHER_REFERENCE = "Fix the operator. If it is meant to compute something else, name that with --ref FILE:NAME."


def generate(path: Path, options: GenerateOptions, runner: Runner) -> Result:
    with job_on(path, options.run, runner, options.report) as job:
        draft = job.draft
        spec = spec_for(path, options.spec)
        subject = Subject.analyse(path, options.api, draft, init_inputs=options.init_inputs, spec=spec)
        draft.update(considered=())
        if options.device is not None and not re.fullmatch(r"[a-z]\w*(:\d+)?", options.device, re.ASCII):
            raise FindingError(Code.USAGE, f"{options.device!r} isn't a device name, such as cuda, cuda:1 or npu")
        references = find_references(subject, options.ref, draft)
        output = options.output or usual_test_of(path, options.mode)
        sources = [*subject.graph.module.project.paths, *([Path(spec.path)] if spec.path else [])]
        previous = files.check_destination(output, sources, force=options.force or options.dry)
        writer = Writer(subject, options, output, draft.result.gaps, previous)
        if module := problem_file(subject, references):
            references = [reference for reference in references if reference.kind != "catalogue"]
            writer = ProblemWriter.of(writer, module, next(iter(references), None), job if options.validate else None)
        text = _write(writer, references, job)
        text = restyled(text, options.style, writer, job) if options.style else text
        if options.dry:
            _note_changes(output, previous, text, draft)
        # A test whose inputs turned out invalid must not replace one that works.
        elif draft.result.status not in (Status.REFUSED, Status.ERROR):
            if text != previous:
                files.write_atomically(output, text)
            draft.update(test_file=str(output))
            if draft.outcome:
                had_baseline = previous and text != previous and os.path.isfile(archive_of(path))
                keep_archive(draft.outcome, path, draft)
                if had_baseline and draft.result.archive and draft.result.status is Status.UNVERIFIED:
                    draft.update(gaps=(_NEW_BASELINE, *draft.result.gaps))
    return job.draft.result


def _note_changes(output: Path, previous: str, text: str, draft: Draft) -> None:
    draft.update(test_file=str(output))
    if previous and not header.is_generated(previous):
        draft.update(gaps=(freshness.NOT_OURS,))
        return
    is_edited = previous and header.is_edited(previous)
    message = "the test is out of date" if previous else "the test is missing"
    advice = "It has hand edits: bring it up to date yourself, or replace it with --force." if is_edited else ""
    lines = difflib.unified_diff(previous.splitlines(True), text.splitlines(True), str(output), str(output))
    draft.stop(Finding(Code.STALE, message, where=Location.as_given(output), next=advice))
    draft.update(diff="".join(lines), inputs=(), repairs=(), assumptions=(), coverage=(), gaps=())


def _write(writer: Writer, references: list[Reference], job: Job) -> str:
    operator, draft = writer.subject.operator, job.draft
    try:
        if writer.options.validate:
            return _validate(writer, references, job)
        reference = writer.recorded_reference(references) or without_running(references, draft)
        return _note(writer.write_keeping(reference, writer.recorded_repairs), draft).text
    except Unanswered as unanswered:
        draft.update(spec=spec_text(operator.api_name, unanswered.contract))
        message = "\n".join(
            [f"can't work out valid inputs for {operator.api_name}:", *unanswered.contract.questions.values()]
        )
        raise FindingError(Code.UNKNOWN_INPUTS, message, where=operator.location) from None


def _validate(writer: Writer, references: list[Reference], job: Job) -> str:
    trials, draft = Trials(writer, job), job.draft
    trial = trials.best(references)
    earlier = None if trial.test.reference or writer.options.force else writer.recorded_reference(references)
    if earlier:
        trial = trials.regression_against(earlier) or trial
    if writer.options.strengthen:
        from testgen.api.strengthening import strengthened  # slow to import, and seldom needed

        trial = strengthened(trials, trial, writer.options.strengthen)
    test = _note(trial.test, draft)
    excused = replace(trial, outcome=doubt.excuse(test.contract, test.plan, trial.outcome))
    text, outcome, minimal = mending.with_minimal_case(trials.attempt(excused))
    if test.header.oracle_kind == "catalogue":
        findings = (replace(f, next=_ANOTHER_REFERENCE) if f.code is Code.MISMATCH else f for f in outcome.findings)
        outcome = replace(outcome, findings=tuple(findings))
    conclude(draft, test.header, outcome, writer.subject.operator, text)
    draft.update(minimal_case=minimal and f"{minimal.id}: {minimal.summary}")
    if draft.result.status is Status.REFUSED:
        draft.update(spec=spec_text(writer.subject.operator.api_name, test.contract))
    return header.sealed(text)


def _note(test: WrittenTest, draft: Draft) -> WrittenTest:
    sizes = [case.totals for case in test.plan.cases]
    ranges = [f"{name} {min(s[name] for s in sizes)} to {max(s[name] for s in sizes)}" for name in sizes[0]]
    values = dict.fromkeys(case.values for case in test.plan.cases)
    gaps = [*[_NO_REFERENCE] * (test.reference is None), *draft.result.gaps, *test.gaps, *test.contract.risks]
    draft.update(
        inputs=describe_inputs(test.contract),
        oracle=describe_reference(test.reference),
        repairs=tuple(map(str, test.repairs)),
        assumptions=test.contract.assumptions,
        coverage=(
            "; ".join(filter(None, [listing(test.contract.dtypes), ", ".join(ranges)])),
            f"values: {listing(values)}",
        ),
        gaps=tuple(dict.fromkeys(gaps)),
    )
    return test
