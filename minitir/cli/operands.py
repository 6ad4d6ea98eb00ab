"""What the words of a command line stand for."""

from __future__ import annotations

import sys
from argparse import Namespace

from minitir import api
from minitir.cli.arguments import assigned_texts
from minitir.disk import read_all
from minitir.errors import MinitirError
from minitir.settings import Settings

STDIN = "-"


def named_input(path: str, stdin_name: str | None = None) -> api.Input:
    if path != STDIN:
        return path
    if sys.stdin is None:
        raise MinitirError("standard input is closed")
    try:
        return api.Pasted(read_all(sys.stdin.buffer), stdin_name or STDIN)
    except OSError as error:
        raise MinitirError(f"standard input: {(error.strerror or str(error)).lower()}") from None


def reading_settings(options: Namespace) -> Settings:
    """Of a command that has both `add_reading_options` and `add_settings_options`."""
    lookup = api.make_lookup(options.config, options.isolated)
    return api.make_settings(given_values(options.set), None, (), options.compiler, options.arch, lookup=lookup)


def given_values(assignments: list[str]) -> dict[str, object]:
    """The values of `--set`."""
    return {name: api.parse_value(text) for name, text in assigned_texts(assignments, "--set", "M=1024").items()}
