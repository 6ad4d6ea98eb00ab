"""Giving up on work that does not end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Hang(BaseException):
    """Not an `Exception`, which minitir would catch before going on to the next kernel. It names the function."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def give_up(_: int, frame: FrameType | None) -> None:
        raise Hang(frame and frame.f_code.co_name)

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
