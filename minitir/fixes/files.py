"""Replacing a file without ever leaving it half written, and showing the change instead."""

from __future__ import annotations

import os
import re
import stat
import tempfile
from contextlib import suppress
from difflib import unified_diff

from minitir.errors import MinitirError


class NotReplaced(MinitirError):
    """The file is as it was. The message gives the cause, without the path."""


def replace_file(path: str, before: bytes, after: bytes) -> None:
    """Put `after` in place of `before`, keeping the file's mode and owner. A symlink still points at it."""
    real = os.path.realpath(path)
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise NotReplaced("it is not a regular file")
        # A rename needs only the folder's permission, and would get round the file's.
        if not (status.st_mode & 0o222 and os.access(real, os.W_OK)):
            raise NotReplaced("it is read-only")
        descriptor, draft = tempfile.mkstemp(prefix=".minitir-", dir=os.path.dirname(real))
        try:
            with open(descriptor, "wb") as file:
                file.write(after)
                file.flush()
                os.fsync(descriptor)
            with suppress(PermissionError, AttributeError):  # Only root may give a file away; Windows has no owners.
                os.chown(draft, status.st_uid, status.st_gid)
            os.chmod(draft, stat.S_IMODE(status.st_mode))
            with open(real, "rb") as current:
                if current.read() != before:
                    raise NotReplaced("it changed while it was being checked")
            os.replace(draft, real)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
    except OSError as error:
        raise NotReplaced((error.strerror or "it cannot be written").lower()) from None


def diff(path: str, before: str, after: str) -> str:
    """A unified diff that `patch -p0` applies."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = unified_diff(old, new, path, path)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
