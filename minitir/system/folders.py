"""Where minitir keeps what it can compute again. That is never inside a project, whose files it does not trust."""

from __future__ import annotations

import os
import sys


def cache_folder(kind: str) -> str | None:
    """None if the user has no home. A relative path would name a folder in the project, unless the user chose it."""
    if chosen := os.environ.get("MINITIR_CACHE_DIR"):
        return os.path.join(chosen, kind)
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform) or "~/.cache"
    roots = map(os.path.expanduser, (os.environ.get("XDG_CACHE_HOME", ""), usual))
    return next((os.path.join(root, "minitir", kind) for root in roots if os.path.isabs(root)), None)
