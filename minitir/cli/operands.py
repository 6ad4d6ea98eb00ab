"""What the words of a command line stand for."""

from __future__ import annotations

import sys

from minitir import api
from minitir.cli.arguments import assigned_texts
from minitir.errors import MinitirError

STDIN = "-"


def named_input(path: str) -> api.Input:
    if path != STDIN:
        return path
    if sys.stdin is None:
        raise MinitirError("standard input is closed")
    return api.Pasted(sys.stdin.buffer.read(), STDIN)


def given_values(assignments: list[str]) -> dict[str, object]:
    """The values of `--set`."""
    return {name: api.parse_value(text) for name, text in assigned_texts(assignments, "--set", "M=1024").items()}
