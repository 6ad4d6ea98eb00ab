"""The cores, the memory and the cache folder that minitir may use."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache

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
        with suppress(OSError), open(path, "rb") as file:
            limits += map(int, re.findall(rb"\d+", file.read()))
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


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder(kind: str) -> str | None:
    """Never inside the project, whose files are not trusted, unless the user chose so. None if there is no home."""
    if chosen := os.environ.get("MINITIR_CACHE_DIR"):
        return os.path.join(chosen, kind)
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform) or "~/.cache"
    roots = map(os.path.expanduser, (os.environ.get("XDG_CACHE_HOME", ""), usual))
    return next((os.path.join(root, "minitir", kind) for root in roots if os.path.isabs(root)), None)
