"""Giving up on work that does not end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Hang(BaseException):
    """Not an `Exception`, which minitir would catch before going on to the next kernel."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise Hang

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
