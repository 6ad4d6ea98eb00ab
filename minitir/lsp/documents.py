"""The texts that the editor has open."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable

from pygls.uris import from_fs_path, to_fs_path

from minitir.diagnostics.source import Source
from minitir.editor.drafts import Draft, Revision

Stamp = tuple[int, ...]  # It changes when a file does. Empty: there is no such file.


class Document:
    def __init__(self, uri: str, text: str, version: int) -> None:
        self.uri, self.text, self.version = uri, text, version
        self.file = os.path.abspath(path) if (path := to_fs_path(uri)) else None
        self.draft = Draft(self.file or "<untitled>")
        self.revision: Revision | None = None  # The last check, which is out of date while `is_stale`.
        self.is_stale = True
        self.stamps: dict[str, Stamp | None] = {}  # Of the files that the last check rests on; None: look again.

    def owns(self, source: Source) -> bool:
        return os.path.abspath(source.path) == os.path.abspath(self.draft.path)

    def uri_of(self, source: Source) -> str:
        return self.uri if self.owns(source) else from_fs_path(os.path.abspath(source.path)) or self.uri


def stamps_of(paths: Iterable[str]) -> dict[str, Stamp]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return (0,) if stat.S_ISDIR(status.st_mode) else (status.st_ctime_ns, status.st_mtime_ns, status.st_size)
