"""Showing a change, in place of making it."""

from __future__ import annotations

import os
import re
from difflib import unified_diff


def diff(path: str, before: str, after: str) -> str:
    """A unified diff that `patch -p0` applies."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    name = _header_name(path)
    lines = unified_diff(old, new, name, name)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _header_name(path: str) -> str:
    """One with control characters is quoted as in C, which `patch` and git read."""
    if path.isprintable():
        return f"{path}\t" if " " in path else path  # Without the tab, `patch` ends the name at its first space.
    quoted = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], os.fsencode(path))
    return f'"{quoted.decode()}"'
