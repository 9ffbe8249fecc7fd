"""The one JSON document that every command can print."""

import json
from collections.abc import Sequence

from testgen.model.result import Result
from testgen.model.serial import to_json
from testgen.model.status import Status, worst

SCHEMA_VERSION = 1


def overall_status(results: Sequence[Result]) -> Status:
    status = worst(result.status for result in results)
    return Status.REFUSED if status is Status.SKIPPED else status


def document_of(results: Sequence[Result], entries: object) -> dict[str, object]:
    return {"schema_version": SCHEMA_VERSION, "status": overall_status(results), "results": entries}


def as_json(results: Sequence[Result]) -> str:
    return json.dumps(document_of(results, to_json(results, public=True)), indent=2)
