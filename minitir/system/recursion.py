"""Stack room for the passes that recurse over expressions of hundreds of terms."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager

_LIMIT = 20_000 if sys.version_info >= (3, 11) else 4_000  # Before 3.11, each call takes C stack too.

_lock = allocate_lock()
_found: list[int] = []  # The limit that each call in progress found. The first is the caller's own.


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Python has one limit for all threads. It is only ever raised, and the last call to end puts it back."""
    with _lock:
        _found.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_found[-1], _LIMIT))
    try:
        yield
    finally:
        with _lock:
            original = _found.pop()
            if not _found and sys.getrecursionlimit() == _LIMIT:  # Any other value is the caller's choice.
                sys.setrecursionlimit(original)
