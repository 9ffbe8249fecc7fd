"""A request's files, on their way to another host and back."""

import base64
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from testgen.model.findings import Code, Finding, FindingError
from testgen.model.location import Location
from testgen.model.run import RunRequest
from testgen.runner.link import Link
from testgen.source.imports import local_files

_CHUNK = 1 << 20


def anchored(request: RunRequest) -> RunRequest:
    """With paths that still hold if the operator changes the current folder."""

    def absolute(path: str | None) -> str | None:
        return path and os.path.abspath(path)

    return replace(
        request,
        test_path=str(Path(request.test_path).absolute()),
        operator_path=str(Path(request.operator_path).absolute()),
        compare_with=request.compare_with and os.path.realpath(request.compare_with),
        reuse=request.reuse and os.path.realpath(request.reuse),
        replaces=request.replaces and os.path.realpath(request.replaces),
        options=replace(request.options, keep_ptx=absolute(request.options.keep_ptx)),
    )


class Shipment:
    """Files keep their whole paths under the keeper's folder, so that packages stay as they are."""

    def __init__(self, link: Link, request: RunRequest) -> None:
        self._link = link
        self._homes = {"archive": request.archive_to, "evidence": request.evidence_to, "ptx": request.options.keep_ptx}
        self._arrived: dict[Path, bytearray] = {}
        test, operator = (Path(path).resolve() for path in (request.test_path, request.operator_path))
        for path in {*local_files(test, request.test_text), *local_files(operator)} - {test, operator}:
            self._send(path)
        there = {name: home and f"{link.folder}/results/{name}" for name, home in self._homes.items()}
        self.request = replace(
            request,
            test_path=self._send(test) if request.test_text is None else f"{link.folder}/files{test}",
            operator_path=self._send(operator),
            compare_with=request.compare_with and self._send(Path(request.compare_with)),
            reuse=request.reuse and self._send(Path(request.reuse)),
            replaces=request.replaces and self._send(Path(request.replaces)),
            archive_to=there["archive"],
            evidence_to=there["evidence"],
            options=replace(request.options, keep_ptx=there["ptx"]),
        )

    def _send(self, path: Path) -> str:
        name = f"files{path}"
        try:
            data = path.read_bytes()
        except OSError as error:
            raise FindingError(
                Code.UNREADABLE, f"can't read the file: {error.strerror}", where=Location.as_given(path)
            ) from None
        for start in range(0, len(data) or 1, _CHUNK):
            chunk = base64.b64encode(data[start : start + _CHUNK]).decode()
            self._link.send("file", {"path": name, "data": chunk, "more": start > 0})
        return f"{self._link.folder}/{name}"

    def brought_home(self, finding: Finding) -> Finding:
        """With the path that its file has here."""
        if finding.where is None:
            return finding
        path = finding.where.path.removeprefix(f"{self._link.folder}/files")
        return replace(finding, where=replace(finding.where, path=path))

    def take(self, chunk: dict[str, Any]) -> None:
        """Only into the places that the request named, whatever the other side calls the file."""
        kind, *rest = PurePosixPath(chunk["path"]).parts
        if (home := self._homes.get(kind)) and len(rest) == (kind != "archive") and ".." not in rest:
            self._arrived.setdefault(Path(home, *rest), bytearray()).extend(base64.b64decode(chunk["data"]))

    def unpack(self) -> None:
        """Once everything has come, so that a dropped connection leaves no half of a file."""
        for path, data in self._arrived.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            except OSError as error:
                path.unlink(missing_ok=True)
                raise FindingError(
                    Code.CANNOT_WRITE, f"can't write here: {error.strerror}", where=Location.as_given(path)
                ) from None
