"""Shares tasks out among processes, any of which may die.

The standard pools either wait for ever for a killed worker, or give up all tasks without saying which was its own.
"""

from __future__ import annotations

import gc
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, cast

_ATTEMPTS = 2
_FORKS = sys.platform == "linux"  # A fork inherits the imports; elsewhere it is missing or unsafe.
_MAX_JOBS_ON_WINDOWS = 63  # The most pipes that `wait` takes there.

Work = Callable[[int], Any]


class Lost(NamedTuple):
    """In place of the answer to a task that ended each worker that took it."""

    cause: str


def share_out(work: Work, tasks: Iterable[int], jobs: int) -> Generator[tuple[int, Any], None, None]:
    """Each task with its answer, as they end. Tasks start in their order. Closing this stops the workers."""
    jobs = min(jobs, _MAX_JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs
    waiting = deque(tasks)
    workers: dict[Connection, Any] = {}
    running: dict[Connection, int] = {}
    attempts = dict.fromkeys(waiting, 0)

    def assign(line: Connection) -> None:
        task = running[line] = waiting.popleft()
        attempts[task] += 1
        with suppress(OSError):  # The worker has died, as the next read will show.
            line.send(task)

    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                try:
                    idle = [line for line in workers if line not in running]
                    assign(idle[0] if idle else _start(work, workers))
                except OSError:  # The system allows no more processes.
                    jobs = len(running)
            if not running:
                yield waiting[0], work(waiting.popleft())
                continue
            ready = wait(list(running))
            for line in [line for line in running if line in ready]:
                task = running.pop(line)
                try:
                    answer = line.recv()
                except (EOFError, OSError):
                    answer = Lost(_stop(line, workers.pop(line)))
                    if attempts[task] < _ATTEMPTS:
                        waiting.appendleft(task)
                        continue
                yield task, answer
    finally:
        with _interrupts_deferred():
            for line, worker in workers.items():
                _stop(line, worker)


def _start(work: Work, workers: dict[Connection, Any]) -> Connection:
    context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(work, theirs, [ours, *workers] if _FORKS else []), daemon=True)
    with _interrupts_deferred(), theirs:
        worker.start()
        workers[ours] = worker
    return cast(Connection, ours)


def _stop(line: Connection, worker: Any) -> str:
    """How it ended."""
    line.close()
    worker.kill()
    worker.join()
    return f"was killed by signal {-worker.exitcode}" if worker.exitcode < 0 else f"ended with status {worker.exitcode}"


def _serve(work: Work, line: Connection, inherited: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    for other in inherited:
        other.close()  # Else a worker would not notice that the parent has gone.
    gc.freeze()
    try:
        while True:
            line.send(work(line.recv()))
    except Exception:  # The parent has gone, or will report the task as lost.
        sys.exit(1)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
