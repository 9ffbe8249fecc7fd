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


def as_json(results: Sequence[Result]) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "status": overall_status(results),
        "results": to_json(results, public=True),
    }
    return json.dumps(document, indent=2)
