"""`minitir server`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors pass it")


def execute(options: Namespace) -> int:
    from minitir.lsp import serve

    return serve()
