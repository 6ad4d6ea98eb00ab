"""Which files a run leaves out: those that the settings exclude, and those that git ignores."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache

from minitir.project.discovery import Discovery
from minitir.project.patterns import Patterns


def is_covered(path: str, discovery: Discovery) -> bool:
    """Whether the settings exclude the path, or a folder above it."""
    path = os.path.abspath(path)
    is_folder = os.path.isdir(path)
    while (folder := os.path.dirname(path)) != path:
        configuration = discovery.of_folder(folder)
        for patterns in configuration.exclude, configuration.extend_exclude:
            if patterns.match(path, is_folder) and not _is_above(path, patterns.root):
                return True
        path, is_folder = folder, True
    return False


def is_forced_out(path: str, discovery: Discovery) -> bool:
    """Whether a path is left out though the user has named it."""
    folder = os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path))
    return discovery.of_folder(folder).force_exclude and is_covered(path, discovery)


def path_filter(discovery: Discovery, named: str) -> Callable[[str, bool], bool]:
    """A test of whether to leave out a file or folder that is found under a `named` folder."""
    top = os.path.abspath(named)
    within_top = cache(lambda patterns: patterns.inside(top))

    @cache
    def ignore_files(folder: str) -> tuple[Patterns, ...]:
        """Those that hold in a folder, the nearest first."""
        own = [_patterns_in(folder, ".gitignore")]
        if _is_repository(folder):
            own.append(_patterns_in(folder, os.path.join(".git", "info", "exclude")))
        elif not _is_above(folder, top, or_same=True) or _is_in_repository(folder):
            own += ignore_files(os.path.dirname(folder))
        return tuple(within_top(patterns) for patterns in own if patterns.lines)

    def is_left_out(path: str, is_folder: bool) -> bool:
        path = os.path.abspath(path)
        configuration = discovery.of_folder(folder := os.path.dirname(path))
        for patterns in configuration.exclude, configuration.extend_exclude:
            if patterns.lines and within_top(patterns).match(path, is_folder):
                return True
        for patterns in ignore_files(folder) if configuration.respect_gitignore else ():
            if (matched := patterns.match(path, is_folder)) is not None:
                return matched
        return False

    return is_left_out


def _is_above(folder: str, path: str, or_same: bool = False) -> bool:
    return (or_same and path == folder) or path.startswith(os.path.join(folder, ""))


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _is_in_repository(folder: str) -> bool:
    parent = os.path.dirname(folder)
    return parent != folder and (_is_repository(parent) or _is_in_repository(parent))


def _patterns_in(folder: str, name: str) -> Patterns:
    path = os.path.join(folder, name)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return Patterns(folder, ())
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return Patterns(folder, tuple(line for line in file.read().split("\n") if line and not line.startswith("#")))
