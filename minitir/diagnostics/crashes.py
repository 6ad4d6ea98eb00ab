"""Describes a fault in minitir itself, in one line."""

from __future__ import annotations

import os


def describe_crash(error: Exception) -> str:
    """Raises the interrupt behind an error: Python before 3.12 wraps one that comes while a class is being made."""
    if isinstance(error.__cause__, KeyboardInterrupt):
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
