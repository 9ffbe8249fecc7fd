"""From the calls that a suite made to each operator's recording."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import FindingError
from testgen.model.recording import RECORDING_FORMAT, NotedCall, RecordedCall, Recording
from testgen.model.result import OracleInfo, Result
from testgen.model.status import Status
from testgen.model.words import counted, listing
from testgen.pipeline.results import stopped
from testgen.project import files, names
from testgen.project.settings import Settings
from testgen.recordings.choice import few_of
from testgen.recordings.peers import peer_formula, without_peers
from testgen.recordings.soundness import flaw_of
from testgen.recordings.store import read_recording, recording_text

_MOST_CALLS = 20  # of one entrypoint
_MOST_PEERS = 2  # in a chain


def keep(noted: Iterable[NotedCall], *, force: bool) -> Iterator[Result]:
    """A result for each entrypoint. What other tests recorded before stays."""
    made: dict[str, dict[str, list[RecordedCall]]] = defaultdict(lambda: defaultdict(list))
    sound = {each.key: each for each in noted if each.call and not flaw_of(each.call)}
    for each in _of_operators(_with_peers_references(sound)):
        assert each.call
        made[each.file][each.api].append(each.call)
    for file, entrypoints in sorted(made.items()):
        operator = Path(os.path.relpath(file))
        try:
            yield from _written(operator, entrypoints, force)
        except FindingError as error:
            yield stopped(Result(str(operator), Status.OK), error)


def _with_peers_references(noted: dict[str, NotedCall]) -> list[NotedCall]:
    """A peer may itself have only a peer, so it takes a few rounds."""
    waiting = {
        key: each.call for key, each in noted.items() if each.call and each.call.reference and each.call.reference.peers
    }
    noted = noted | {key: replace(noted[key], call=replace(call, reference=None)) for key, call in waiting.items()}
    for key, call in [*waiting.items()] * _MOST_PEERS:
        assert call.reference
        peers = {name: noted.get(peer) for name, peer in call.reference.peers.items()}
        if (current := noted[key].call) and current.reference:
            continue
        formulas = {
            name: peer and peer.call and peer_formula(peer.call, _fellows(peer, noted)) for name, peer in peers.items()
        }
        known = {name: formula for name, formula in formulas.items() if formula}
        if len(known) == len(peers) and (reference := without_peers(call.reference, known)):
            noted[key] = replace(noted[key], call=replace(call, reference=reference, obstacle=""))
    return list(noted.values())


def _fellows(peer: NotedCall, noted: dict[str, NotedCall]) -> list[RecordedCall]:
    """The calls of the same entrypoint: those of this run, and those on record."""
    calls = [each.call for each in noted.values() if each.call and (each.file, each.api) == (peer.file, peer.api)]
    with suppress(FindingError):  # there is none, or writing it will say what is wrong
        calls += read_recording(_place(Path(peer.file))).entrypoints.get(peer.api, ())
    return [call for call in calls if call is not peer.call]


def _place(operator: Path) -> Path:
    return names.kept_file(operator, Settings().mirror_of(operator), names.RECORDING)


def _of_operators(noted: list[NotedCall]) -> Iterator[NotedCall]:
    """A function with no kernel is an operator only if it is nobody's reference."""
    launching = {(each.file, each.api) for each in noted if each.launches}
    references = [each.call.reference for each in noted if each.call and each.call.reference and each.launches]
    origins = {origin for reference in references for origin in reference.imports.values()}
    for each in noted:
        is_reference = f"{each.file}:{each.api}" in origins
        is_compared = each.call and (each.call.reference or each.call.result is None)
        if (each.file, each.api) in launching or (not is_reference and (is_compared or not launching)):
            yield each


def _written(operator: Path, entrypoints: dict[str, list[RecordedCall]], force: bool) -> list[Result]:
    path = _place(operator)
    kept = dict(read_recording(path).entrypoints) if path.exists() and not force else {}
    results = []
    for api, calls in entrypoints.items():
        kept[api] = _merged(kept.get(api, ()), calls)
        results.append(_result(operator, api, kept[api], path))
    text = recording_text(Recording(RECORDING_FORMAT, kept), path)
    if text != files.text_at(path):
        files.write_atomically(path, text)
    return results


def _merged(earlier: Collection[RecordedCall], calls: list[RecordedCall]) -> tuple[RecordedCall, ...]:
    ran = {call.test_function for call in calls}
    others = [call for call in earlier if call.test_function not in ran and os.path.exists(call.test_file)]
    return tuple(few_of(sorted([*others, *calls], key=lambda call: call.test), _MOST_CALLS))


def _result(operator: Path, api: str, calls: Collection[RecordedCall], path: Path) -> Result:
    tests = {call.test_function for call in calls}
    summary = f"{counted(len(calls), 'call')} from {counted(len(tests), 'test')}"
    result = Result(str(operator), Status.OK, api_name=api, recording=str(path), coverage=(summary,))
    if held := [call.reference for call in calls if call.reference]:
        callees = dict.fromkeys(name for reference in held for name in reference.imports)
        source = f"{listing(callees) or 'PyTorch'}, in {len(held)} of the calls"
        return replace(result, oracle=OracleInfo("recorded", source))
    obstacle = next((call.obstacle for call in calls if call.obstacle), None)
    gap = f"what its result is compared with is no reference: {obstacle}" if obstacle else "no test compares its result"
    return replace(result, gaps=(gap,))
