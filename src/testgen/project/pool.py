"""A batch's work, spread over processes that each keep their own warm workers."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from testgen.model.findings import Code, Finding
from testgen.model.result import Result
from testgen.runner import Runner

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

Task = Callable[[Runner, int], Result]  # it is told which of the processes it is in


def spread(tasks: Sequence[tuple[Path, Task]], jobs: int, runner: Runner) -> Iterator[tuple[int, Result]]:
    """Each file's position and result, as they finish. One job needs no other process, and uses `runner`."""
    if jobs == 1:
        yield from ((position, task(runner, 0)) for position, (_, task) in enumerate(tasks))
        return
    died = Finding(Code.INTERNAL, "the process that was working on this file died")
    for position, result in results_in_parallel([task for _, task in tasks], jobs):
        yield position, result or Result.of(died, str(tasks[position][0]))


def results_in_parallel(tasks: Sequence[Task], jobs: int) -> Iterator[tuple[int, Result | None]]:
    """Each task's position and result, as they finish. None where a process died, which stops no other task."""
    import multiprocessing.connection  # slow to import, and one file has no need of it

    waiting = deque(range(len(tasks)))
    busy: dict[Connection, tuple[BaseProcess, int, int]] = {}
    started: list[BaseProcess] = []

    def start(slot: int) -> None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=_serve, args=(tasks, slot, theirs, [ours, *busy]))
        process.start()
        started.append(process)
        theirs.close()
        assign(ours, process, slot)

    def assign(line: Connection, process: BaseProcess, slot: int) -> None:
        if waiting:
            busy[line] = process, slot, waiting.popleft()
            with suppress(OSError):  # its death shows when it is next listened to
                line.send(busy[line][2])
        else:
            line.close()

    try:
        for slot in range(min(jobs, len(tasks))):
            start(slot)
        while busy:
            for line in cast("list[Connection]", multiprocessing.connection.wait(list(busy))):
                process, slot, position = busy.pop(line)
                try:
                    result = line.recv()
                    assign(line, process, slot)
                except (EOFError, OSError):
                    result = None
                    line.close()
                    if waiting:
                        start(slot)
                yield position, result
    finally:
        for process, _, _ in busy.values():
            process.terminate()
        for process in started:
            process.join()


def _serve(tasks: Sequence[Task], slot: int, line: Connection, inherited: list[Connection]) -> None:
    for other in inherited:
        other.close()
    # Ctrl-C goes to the parent, which passes it on just once, so that clearing up isn't interrupted in turn.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(EOFError, OSError, KeyboardInterrupt), Runner() as runner:
        while True:
            line.send(tasks[line.recv()](runner, slot))
