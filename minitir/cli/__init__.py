"""The command line: a thin shell around `minitir.api`."""

from __future__ import annotations

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from minitir.cli.arguments import parse
from minitir.cli.terminal import choose_colour, complain, tell
from minitir.errors import MinitirError, MinitirWarning

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports these signals.


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status. Without `argv`, this is the whole process."""
    if argv is None:
        # Nearly all that a check allocates stays alive, so looking for cycles often is wasted time.
        gc.set_threshold(200_000, 20, 100)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        _discard_output()
        complain(f"input or output failed: {(error.strerror or str(error)).lower()}")
        return 2
    except MinitirError as error:
        complain(str(error))
        return 2
    except Exception as error:
        complain(f"internal error: {type(error).__name__}: {error}")
        return 2
    finally:
        if argv is None:
            gc.freeze()  # Spares the collection at exit.


def _run(argv: Sequence[str]) -> int:
    choose_colour("auto")
    options = parse(argv)
    choose_colour(options.color)
    from minitir.cli.commands import COMMANDS  # Only now, so that `--help` and mistakes are answered at once.

    with _warnings_as_notes():
        status = COMMANDS[options.command](options)
    if sys.stdout:
        sys.stdout.flush()
    return status


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    told: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if category is not MinitirWarning:
            show_other(message, category, *rest)
        elif str(message) not in told:
            told.add(str(message))
            tell("note", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", MinitirWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _discard_output() -> None:
    """Keep Python from trying to write the rest again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
