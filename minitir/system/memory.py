"""How much memory a run may take."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from minitir.diagnostics.errors import MinitirError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_UNKNOWN = 1 << 46


class TooLarge(MinitirError):
    """A run needs more memory than there is."""


@cache
def machine_memory() -> int:
    """The bytes that this process could have: the machine's, or the limit of its container or of `ulimit -v`."""
    limits = [_UNKNOWN]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CONTAINER_LIMITS:
        with suppress(OSError):
            limits += map(int, re.findall(r"\d+", Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def in_units(size: int) -> str:
    for unit, name in ((1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size} bytes"


def require_memory(size: int, name: str) -> None:
    if size > machine_memory():
        raise TooLarge(
            f"running `{name}` would take {in_units(size)} of memory, and this machine has "
            f"{in_units(machine_memory())}; give it smaller sizes"
        )
