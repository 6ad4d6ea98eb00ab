"""What can be typed."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

from minitir import __version__
from minitir.errors import MinitirError, suggestion

_EXIT_STATUS = """exit status:
  0  no error (warnings are allowed, unless --error-on-warning)
  1  errors; with --diff, there is something to fix
  2  a wrong call, a file that cannot be read or written, or a fault in minitir itself"""


class _Parser(ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = partial(RawDescriptionHelpFormatter, width=100)  # Asking the terminal costs a slow import.
        super().__init__(prog, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False)
        self.add_argument("--version", action="version", version=f"minitir {__version__}", help="print the version")

    def error(self, message: str) -> NoReturn:
        raise MinitirError(f"{message}; see `{self.prog} --help`")


def add_reading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="give a value to a factory parameter, a symbolic size or a scalar argument",
    )
    parser.add_argument(
        "--compiler",
        metavar="NAME==VERSION",
        help="who reads text that several compilers could, such as tilelang==0.1.6 (default: the newest that fits)",
    )
    parser.add_argument(
        "--arch", metavar="sm_NN", help="the GPU whose limits hold, such as sm_80 (default: the most generous)"
    )


def _check(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT_STATUS
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input (default: this folder)"
    )
    add_reading_options(parser)
    parser.add_argument(
        "--select", action="append", metavar="RULE,..", help="run only these rules; `default` and `all` name groups"
    )
    parser.add_argument("--ignore", action="append", default=[], metavar="RULE,..", help="do not run these rules")
    parser.add_argument("--fix", action="store_true", help="make the safe fixes, and report what is left")
    parser.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="include the fixes that change what a kernel computes, or rest on an assumption",
    )
    parser.add_argument("--diff", action="store_true", help="print the fixes as a diff, and change no file")
    parser.add_argument("--error-on-warning", action="store_true", help="exit with 1 on a warning too")
    parser.add_argument("--output-format", choices=("full", "concise", "json"), default="full", help="default: full")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file, or - for standard input")
    parser.add_argument("kernel", nargs="?", metavar="KERNEL", help="a kernel, factory or module (default: all)")
    add_reading_options(parser)


def _rule(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain")


def _from_module(name: str) -> Callable[[ArgumentParser], None]:
    return lambda parser: import_module(f"minitir.cli.{name}").add_arguments(parser)


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "check": ("Find the faults in kernel files, without running them.", _check),
    "run": ("Run a kernel under the sanitizer, and compare it with a reference.", _from_module("run")),
    "transform": ("Apply passes to a kernel, and print the result as a script.", _from_module("transform")),
    "show": ("Print a kernel as minitir understood it, under its fact sheet.", _show),
    "rule": ("List the rules, or explain one.", _rule),
}


def assigned_texts(assignments: Sequence[str], flag: str, example: str) -> dict[str, str]:
    """The texts that a repeated `NAME=TEXT` option gives, by name."""
    texts = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not name or not text:
            raise MinitirError(f"`{flag} {assignment}` needs the form NAME=VALUE, as in `{flag} {example}`")
        texts[name] = text
    return texts


def parse(argv: Sequence[str]) -> Namespace:
    listing = "\n".join(f"  {name:11}{summary}" for name, (summary, _) in _COMMANDS.items())
    top = _Parser("minitir", f"A checker for TVMScript, Relax and TileLang kernels.\n\ncommands:\n{listing}")
    top.add_argument("command", metavar="COMMAND", help="one of the above; each has its own --help")
    command = top.parse_args(argv[:1]).command
    if command not in _COMMANDS:
        hint = suggestion(command, _COMMANDS) or f"; there are {', '.join(_COMMANDS)}"
        raise MinitirError(f"there is no command `{command}`{hint}")
    summary, add_arguments = _COMMANDS[command]
    parser = _Parser(f"minitir {command}", summary)
    add_arguments(parser)
    parser.set_defaults(command=command)
    return parser.parse_args(argv[1:]) if "--" in argv else parser.parse_intermixed_args(argv[1:])
