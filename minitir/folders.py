"""Where minitir keeps what it can compute again. That is never inside a project, whose files it does not trust."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def cache_folder(kind: str) -> Path:
    if chosen := os.environ.get("MINITIR_CACHE_DIR"):
        return Path(chosen, kind)
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform) or "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "minitir", kind)
