"""Atomic writes: a file is either unchanged or complete, whenever the process stops. A failure is an `OSError`."""

from __future__ import annotations

import os
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

_PRIVATE, _SHARED = 0o600, 0o666  # Less the umask.
_TERMINATING = (signal.SIGTERM,) if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def replacing(path: str, expected: bytes | None = None) -> Iterator[BinaryIO]:
    """For a file of the user's, which need not exist. It keeps its mode and owner, and a symlink still points at it.

    With `expected`, the file is left alone unless it still holds that.
    """
    real, old = os.path.realpath(path), None
    with suppress(FileNotFoundError):
        old = os.stat(path)
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError("it is not a regular file")
    # A rename needs only the folder's permission, and would get round the file's.
    if old and not (old.st_mode & 0o222 and os.access(real, os.W_OK)):
        raise OSError("it is read-only")
    with _temporary_for(real, _PRIVATE if old else _SHARED) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        if old:
            with suppress(PermissionError, AttributeError):  # Only root may give a file away; Windows has no owners.
                os.chown(file.name, old.st_uid, old.st_gid)
            os.chmod(file.name, stat.S_IMODE(old.st_mode))
        if expected is not None:
            with open(real, "rb") as current:
                if current.read() != expected:
                    raise OSError("it changed while it was being checked")


def save_in_cache(path: str, data: bytes) -> None:
    """Entries contain the user's code, so only the user may read them. No `fsync`: a damaged entry is recomputed."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with _temporary_for(path, _PRIVATE) as file:
        file.write(data)


@contextmanager
def _temporary_for(path: str, mode: int) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place unless the block raises."""
    temporary = os.path.join(os.path.dirname(path), f".minitir-{os.urandom(6).hex()}")

    def discard() -> None:
        with suppress(OSError):
            os.unlink(temporary)

    with _before_termination(discard):
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
            os.replace(temporary, path)
        except BaseException:
            discard()
            raise


@contextmanager
def _before_termination(clean_up: Callable[[], None]) -> Iterator[None]:
    """A signal that would end the process during the block still does, after `clean_up`."""

    def terminate(number: int, frame: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as handlers:
        for number in _TERMINATING:
            if signal.getsignal(number) is signal.SIG_DFL:
                with suppress(ValueError):  # Only the main thread may handle a signal.
                    handlers.callback(signal.signal, number, signal.signal(number, terminate))
        yield
