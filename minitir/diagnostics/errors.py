"""What the public functions raise, and common parts of their messages."""

from __future__ import annotations

import os
from collections.abc import Iterable

from minitir.diagnostics.phrases import nearest_spelling


class MinitirError(Exception):
    """A request that cannot be met. Its message is one line that names the cause."""

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can leave a user's worker process, though a subclass takes other arguments than its message."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class FileError(MinitirError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause


class MinitirWarning(UserWarning):
    """A choice that had no effect, where there is no report to say so."""


def cause_of(error: OSError) -> str:
    """As the end of a message, without the path."""
    return error.strerror.lower() if error.strerror else str(error)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest spelling; empty if nothing is near."""
    nearest = nearest_spelling(wrong, known, likeness=0.6)
    return f"; did you mean `{nearest}`?" if nearest else ""


def describe_crash(error: Exception) -> str:
    """An internal error, in one line."""
    if isinstance(error.__cause__, KeyboardInterrupt):  # Before 3.12, Python wraps a Ctrl-C during class creation.
        raise error.__cause__
    if isinstance(error, MemoryError):
        return "the memory ran out"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}" if frame else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:200]}"
