"""What can be typed."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

from minitir import __version__
from minitir.errors import MinitirError, suggestion

_EXIT_STATUS = """exit status:
  0  no error (warnings are allowed, unless --error-on-warning)
  1  errors, unless --exit-zero; with --diff, there is something to fix
  2  a wrong call, a file that cannot be read or written, or a fault in minitir itself"""


class _Parser(ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = partial(RawDescriptionHelpFormatter, width=100)  # Asking the terminal costs a slow import.
        super().__init__(prog, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False)
        self.add_argument(
            "-V", "--version", action="version", version=f"minitir {__version__}", help="print the version"
        )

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


def add_settings_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        action="append",
        default=[],
        metavar="FILE|SETTING",
        help="a settings file to read in place of the nearest, or a line of one, such as 'arch = \"sm_80\"'",
    )
    parser.add_argument("--isolated", action="store_true", help="read no settings file")


def _check(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT_STATUS
    parser.usage = "%(prog)s [OPTION]... [PATH]..."
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input (default: this folder)"
    )
    add_reading_options(parser)
    add_settings_options(parser)

    add = parser.add_argument_group("rules").add_argument
    add("--select", action="append", metavar="RULE,..", help="run only these rules; `default` and `all` name groups")
    add("--extend-select", action="append", default=[], metavar="RULE,..", help="run these rules too")
    add("--ignore", action="append", default=[], metavar="RULE,..", help="do not run these rules")
    add("--baseline", metavar="FILE", help="leave out the findings that this file lists")
    add("--update-baseline", action="store_true", help="write the present findings to the baseline")

    add = parser.add_argument_group("files").add_argument
    add("--exclude", action="append", metavar="PATTERN,..", help="leave these out, in place of the settings' `exclude`")
    add("--extend-exclude", action="append", metavar="PATTERN,..", help="leave these out too")
    add("--force-exclude", action=BooleanOptionalAction, help="leave out an excluded file even if it is named")
    add("--respect-gitignore", action=BooleanOptionalAction, help="leave out what git ignores, as is the default")
    add("--stdin-filename", metavar="PATH", help="check standard input as if it were this file")

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="make the safe fixes, and report what is left")
    add("--unsafe-fixes", action="store_true", help="include those that change a result, or rest on an assumption")
    add("--diff", action="store_true", help="print the fixes as a diff, and change no file")

    add = parser.add_argument_group("results").add_argument
    add("--output-format", choices=("full", "concise", "json", "github", "sarif"), default="full", help="default: full")
    add("--statistics", action="store_true", help="count the findings of each rule, instead of listing them")
    add("--error-on-warning", action="store_true", help="exit with 1 on a warning too")
    add("--error-on-partial", action="store_true", help="exit with 1 if a kernel was not fully understood")
    add("-e", "--exit-zero", action="store_true", help="exit with 0 whatever is found")

    add = parser.add_argument_group("speed").add_argument
    add("-n", "--no-cache", action="store_true", help="neither read nor write the cache of results")
    add("-j", "--jobs", type=int, metavar="N", help="the most processes (default: one a core, if there is enough work)")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file, or - for standard input")
    parser.add_argument("kernel", nargs="?", metavar="KERNEL", help="a kernel, factory or module (default: all)")
    add_reading_options(parser)
    add_settings_options(parser)


def _rule(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain")


def _server(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors pass it")


def _from_module(name: str) -> Callable[[ArgumentParser], None]:
    return lambda parser: import_module(f"minitir.cli.{name}").add_arguments(parser)


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "check": ("Find the faults in kernel files, without running them.", _check),
    "run": ("Run a kernel under the sanitizer, and compare it with a reference.", _from_module("run")),
    "transform": ("Apply passes to a kernel, and print the result as a script.", _from_module("transform")),
    "show": ("Print a kernel as minitir understood it, under its fact sheet.", _show),
    "rule": ("List the rules, or explain one.", _rule),
    "server": ("Serve an editor by the Language Server Protocol, on standard input and output.", _server),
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
    parser.add_argument(
        "--color", choices=("auto", "always", "never"), default="auto", help="default: on a terminal, unless NO_COLOR"
    )
    parser.set_defaults(command=command)
    return parser.parse_args(argv[1:]) if "--" in argv else parser.parse_intermixed_args(argv[1:])
