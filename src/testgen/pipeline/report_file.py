"""`--report`: write the record of a run, and read one back with nothing taken on trust."""

import base64
import binascii
import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from testgen.model import header
from testgen.model.acceptance import Acceptance
from testgen.model.findings import Code, Finding, FindingError, occurrences_of
from testgen.model.location import Location
from testgen.model.record import FORMAT, VERSION, FileDigest, Record, RecordedCase, StoredTensor
from testgen.model.resources import installed_version
from testgen.model.result import Result
from testgen.model.run import RunOptions, RunResult
from testgen.model.serial import from_json, misfit, to_json
from testgen.model.status import Status
from testgen.pipeline.job import Job
from testgen.pipeline.results import stopped
from testgen.pipeline.verdict import Verdict
from testgen.project import files
from testgen.source.imports import local_files

_INLINE = 1 << 20  # bytes; a larger tensor goes beside the report
_DIGEST = re.compile(r"[0-9a-f]{64}")


def begin(path: Path, operator: Path, options: RunOptions) -> None:
    """So that a command which is cut short leaves an incomplete report, and not an earlier run's pass."""
    _write(path, Verdict(Result(str(operator), Status.NOT_RUN)), options, None)


def recorded(verdict: Verdict, job: Job) -> Result:
    """The verdict's result, once the job's report is written, if it has one."""
    try:
        if job.report:
            _write(job.report, verdict, job.options, job.tensors)
    except Exception as error:
        return stopped(verdict.result, error)
    return verdict.result


def _write(path: Path, verdict: Verdict, options: RunOptions, tensors: Path | None) -> None:
    """Without `tensors`, the run is still to come."""
    result = verdict.result
    outcome = verdict.outcome or RunResult()
    # Another host's tensors don't arrive if its worker dies; and a refusal says that the inputs were in doubt.
    has_tensors = Code.UNKNOWN_INPUTS not in [f.code for f in result.findings]
    comparisons = outcome.evidence if has_tensors and (outcome.is_complete or not options.place.remote) else ()
    digests = dict.fromkeys(re.findall(r'"tensor": "(\w{64})"', json.dumps(to_json(comparisons))))
    stored, beside = _store(path, [tensors / digest for digest in digests] if tensors else [])
    test = Path(result.test_file) if result.test_file else None
    is_generated = test is not None and test.is_file() and header.is_generated(test.read_text("utf-8", "replace"))

    def follows_from_tensors(finding: Finding) -> bool:
        return finding.difference is not None and any(each.case_id == finding.case_id for each in comparisons)

    findings, notices = occurrences_of(result.findings), occurrences_of(result.notices)
    record = Record(
        format=FORMAT,
        schema_version=VERSION
        if notices or any(each.witness for each in findings) or any(each.accuracy for each in comparisons)
        else 1,
        status=result.status,
        reason=next((f"{f.code}: {f.message}" for f in result.findings), None)
        or next(iter(result.coverage), "the run didn't finish"),
        complete=outcome.is_complete,
        testgen=installed_version(),
        operator=digest_of(Path(result.operator or "")),
        test=digest_of(test) if test else None,
        api_name=result.api_name,
        oracle=result.oracle,
        independent=verdict.is_independent,
        backend=result.backend,
        required_device=options.require,
        policy=options.policy,
        tolerances=outcome.tolerances,
        seed=0,
        case_count=len(result.cases),
        cases=tuple(
            RecordedCase(
                id=case.id,
                seed=zlib.crc32(case.id.encode(errors="replace")) if is_generated else 0,
                status=case.status,
                error_ratio=case.error_ratio,
                comparisons=sum(comparison.case_id == case.id for comparison in comparisons),
                launches=case.launches,
            )
            for case in result.cases
        ),
        observations=tuple(finding for finding in findings if not follows_from_tensors(finding)),
        assumptions=result.assumptions,
        gaps=result.gaps,
        comparisons=comparisons,
        tensor_file=beside,
        tensors=stored,
        notices=tuple(finding for finding in notices if not follows_from_tensors(finding)),
        accepted=tuple(
            Acceptance(each.identity, each.accepted, case_id=each.case_id, extent=each.extent)
            for each in notices
            if follows_from_tensors(each) and each.identity and each.accepted
        ),
    )
    files.write_atomically(path, json.dumps(_document(record), indent=1) + "\n")
    if beside is None:
        with suppress(OSError):
            _beside(path).unlink()


def _document(record: Record) -> Any:
    document = to_json(record, public=True)
    stored = zip(
        (*document["observations"], *document["notices"]), (*record.observations, *record.notices), strict=True
    )
    for finding, original in stored:
        if original.witness:
            finding |= {"witness": original.witness, "size_severity": to_json(original.size_severity)}
        for name in "where", "key", "severity", "also":  # a reader works these out
            del finding[name]
    for finding in document["observations"]:
        del finding["accepted"]
    for comparison in document["comparisons"]:
        for key in "accuracy", "tolerance":
            if comparison[key] is None:
                del comparison[key]
    if record.schema_version == 1:
        del document["notices"], document["accepted"]
    return document


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.tensors")


def _store(path: Path, tensors: list[Path]) -> tuple[dict[str, StoredTensor], str | None]:
    stored = {}
    large = []
    offset = 0
    for tensor in tensors:
        if (size := tensor.stat().st_size) <= _INLINE:
            stored[tensor.name] = StoredTensor(size, base64.b64encode(tensor.read_bytes()).decode(), None)
        else:
            stored[tensor.name] = StoredTensor(size, None, offset)
            offset += size
            large.append(tensor)
    if large:
        files.write_atomically(_beside(path), (tensor.read_bytes() for tensor in large))
    return stored, _beside(path).name if large else None


def digest_of(path: Path) -> FileDigest:
    with suppress(OSError):
        return FileDigest(str(path), hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None)
    return FileDigest(str(path), None)


def _refusal(path: Path, problem: str, advice: str = "") -> FindingError:
    return FindingError(Code.BAD_REPORT, problem, where=Location.of(path), next=advice)


def read(path: Path) -> Record:
    try:
        if not path.is_file():
            raise _refusal(path, "no such file")
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise _refusal(path, f"can't read the file: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _refusal(path, f"the report is truncated, or isn't JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _refusal(path, "this isn't a report that --report wrote")
    version = document.get("schema_version")
    if type(version) is not int or not 1 <= version <= VERSION:
        problem = f"the report's version is {version!r}, and this testgen reads none newer than {VERSION}"
        raise _refusal(path, problem, "Upgrade testgen.")
    if problem := misfit(Record, document) or next(_inconsistencies(from_json(Record, document)), ""):
        raise _refusal(path, problem)
    record = from_json(Record, document)
    paths = [Path(file.path) for file in (record.operator, record.test) if file and file.path.endswith(".py")]
    sources = [file for each in paths if each.is_file() for file in local_files(each)]
    observations = tuple(_located(finding, sources) for finding in record.observations)
    notices = tuple(_located(finding, sources) for finding in record.notices)
    return replace(record, observations=observations, notices=notices)


def _located(finding: Finding, sources: list[Path]) -> Finding:
    """A stored location is text, such as `ops/op.py:31`. It leads to no file but the operator's and the test's."""
    label, _, line = (finding.location or "").rpartition(":")
    named = [each for each in sources if each.name == Path(label).name]
    source = max(named, key=lambda each: str(each).endswith(f"/{label.lstrip('/')}"), default=None)
    is_line = line.isdecimal() and len(line) < 10
    return replace(finding, where=Location(str(source), int(line)) if source and is_line else None, key="")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a field appears twice")
    return fields


def _inconsistencies(record: Record) -> Iterator[str]:
    if len(record.cases) != record.case_count:
        yield f"the report is truncated: it has {len(record.cases)} of its {record.case_count} cases"
    for case in record.cases:
        if (count := sum(comparison.case_id == case.id for comparison in record.comparisons)) != case.comparisons:
            yield f"the report is truncated: case {case.id} has {count} of its {case.comparisons} comparisons"
    ids = {case.id for case in record.cases}
    if strays := [comparison.case_id for comparison in record.comparisons if comparison.case_id not in ids]:
        yield f"the report has a comparison for {strays[0]}, which isn't among its cases"
    if any(comparison.policy is not record.policy for comparison in record.comparisons):
        yield "a comparison's policy isn't the report's"
    yield from (each.accuracy.problem for each in record.comparisons if each.accuracy and each.accuracy.problem)
    for name, text in record.tolerances.items():
        if not re.fullmatch(r"0x[01]\.[0-9a-f]+p[+-]\d{1,3}", text):
            yield f"the tolerance {name} is {text!r}, and must be a finite number that isn't negative"


def unpack_tensors(record: Record, path: Path, folder: Path) -> None:
    for digest, tensor in record.tensors.items():
        try:
            data = base64.b64decode(tensor.base64, validate=True) if tensor.base64 is not None else None
            if data is None:
                with (beside := path.with_name(Path(record.tensor_file or "").name)).open("rb") as file:
                    file.seek(tensor.offset or 0)
                    data = file.read(min(tensor.size, beside.stat().st_size))
        except (OSError, ValueError, binascii.Error) as error:
            raise _refusal(path, f"a tensor can't be read: {getattr(error, 'strerror', None) or error}") from None
        if not _DIGEST.fullmatch(digest) or hashlib.sha256(data).hexdigest() != digest or len(data) != tensor.size:
            raise _refusal(path, f"the tensor {digest[:12]} is truncated or damaged")
        (folder / digest).write_bytes(data)
