"""A batch's work, spread over processes that each keep their own warm workers."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from testgen.model.findings import Code, Finding
from testgen.model.result import Result
from testgen.project.interrupts import SIGNALS, interrupt, signals_held
from testgen.runner import Runner

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

Task = Callable[[Runner, int], Result]  # it is told which of the processes it is in
_PATIENCE = 20  # seconds for a process to clear up


def spread(tasks: Sequence[tuple[Path, Task]], jobs: int, runner: Runner) -> Generator[tuple[int, Result], None, None]:
    """Each file's position and result, as they finish. Closing it ends the processes. One job uses `runner` instead."""
    if jobs == 1:
        yield from ((position, task(runner, 0)) for position, (_, task) in enumerate(tasks))
        return
    died = Finding(Code.INTERNAL, "the process that was working on this file died")
    with closing(results_in_parallel([task for _, task in tasks], jobs)) as results:
        for position, result in results:
            yield position, result or Result.of(died, str(tasks[position][0]))


def results_in_parallel(tasks: Sequence[Task], jobs: int) -> Generator[tuple[int, Result | None], None, None]:
    """Each task's position and result, as they finish. None where a process died, which stops no other task."""
    import multiprocessing.connection  # slow to import, and one file has no need of it

    waiting = deque(range(len(tasks)))
    busy: dict[Connection, tuple[BaseProcess, int, int]] = {}
    started: list[BaseProcess] = []
    # Only this process holds `lifeline`. So the others learn in one way that it has finished, stopped or been killed.
    watched, lifeline = multiprocessing.Pipe(duplex=False)

    def start(slot: int) -> None:
        ours, theirs = multiprocessing.Pipe()
        arguments = tasks, slot, theirs, watched, [lifeline, ours, *busy]
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        with signals_held():  # until it has handlers of its own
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
        with signals_held():
            lifeline.close()
            deadline = time.monotonic() + _PATIENCE
            for process in started:
                process.join(max(deadline - time.monotonic(), 0))
                process.kill()
                process.join()


def _serve(
    tasks: Sequence[Task], slot: int, line: Connection, lifeline: Connection, inherited: list[Connection]
) -> None:
    for other in inherited:
        other.close()
    # What a terminal sends goes to the parent too, which decides.
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, interrupt)
    threading.Thread(target=_stop_without, args=(lifeline,), daemon=True).start()
    with suppress(EOFError, OSError, KeyboardInterrupt), Runner() as runner:
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            while True:
                line.send(tasks[line.recv()](runner, slot))
        finally:
            signal.signal(signal.SIGTERM, lambda *_: None)


def _stop_without(lifeline: Connection) -> None:
    lifeline.poll(None)
    for _ in range(_PATIENCE):  # again and again, since Python drops an interrupt that lands in a finaliser
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)
    os._exit(1)
