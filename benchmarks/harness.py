"""What the benchmarks that drive the command line share."""

import json
import os
import subprocess
import sys
from typing import Any


def testgen(
    *arguments: object, environment: dict[str, str] | None = None, limit: float | None = None
) -> list[dict[str, Any]]:
    """The results of one command."""
    command = [sys.executable, "-m", "testgen", str(arguments[0]), "--json", *map(str, arguments[1:])]
    process = subprocess.run(
        command, capture_output=True, check=False, env=os.environ | (environment or {}), timeout=limit
    )
    results: list[dict[str, Any]] = json.loads(process.stdout)["results"]
    return results


def summary(result: dict[str, Any]) -> str:
    codes = dict.fromkeys(finding["code"] for finding in result["findings"])
    return result["status"] + (f" ({', '.join(codes)})" if codes else "")
