"""Writing a file so that it is either as it was or whole, whenever the work stops. A failure is an `OSError`."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_PRIVATE, _SHARED = 0o600, 0o666  # Less the umask.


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
    with _draft_of(real, _PRIVATE if old else _SHARED) as file:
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
    """Entries rest on the user's code, so only the user may read them. One that a power cut damages is made again."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with _draft_of(path, _PRIVATE) as file:
        file.write(data)


@contextmanager
def _draft_of(path: str, mode: int) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place unless the block raises."""
    draft = os.path.join(os.path.dirname(path), f".minitir-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
