"""What each command does. Each returns the exit status."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from typing import TextIO

from minitir import api
from minitir.cli.formats import FORMATS, fix_offer
from minitir.cli.operands import STDIN, given_values, named_input
from minitir.cli.terminal import Style, complain
from minitir.diagnostics import Report
from minitir.settings import Settings


def check(options: Namespace) -> int:
    settings = api.make_settings(
        given_values(options.set), options.select, options.ignore, options.compiler, options.arch
    )
    inputs = [named_input(path) for path in dict.fromkeys(options.paths)]
    if options.fix or options.diff:
        return _fix(inputs, settings, options)
    return _report(api.check_inputs(inputs, settings), options, sys.stdout)


def _fix(inputs: list[api.Input], settings: Settings, options: Namespace) -> int:
    from minitir.api.fixing import fix_inputs
    from minitir.cli import fixing

    outcome = fix_inputs(inputs, settings, unsafe=options.unsafe_fixes, write=not options.diff)
    if options.diff:
        fixing.print_diffs(outcome)
        fixing.tell(outcome, sys.stderr, is_done=False)
        for failure in outcome.remaining.failures:
            complain(str(failure))
        if offer := fix_offer(outcome.remaining):
            print(offer, file=sys.stderr)
        return 2 if outcome.remaining.failures else 1 if outcome.files else 0
    fixing.echo_standard_input(inputs, outcome)
    stream = sys.stderr if STDIN in options.paths else sys.stdout
    fixing.tell(outcome, sys.stderr if options.output_format == "json" else stream, is_done=True)
    return _report(outcome.remaining, options, stream)


def _report(report: Report, options: Namespace, stream: TextIO) -> int:
    for failure in report.failures:
        complain(str(failure))
    if report.kernels or report.diagnostics or not report.failures or options.output_format == "json":
        print(FORMATS[options.output_format](report, Style.of(stream)), file=stream)
    if report.failures:
        return 2
    return 1 if report.errors or (options.error_on_warning and report.warnings) else 0


def show(options: Namespace) -> int:
    from minitir.cli.show import describe

    settings = api.make_settings(given_values(options.set), None, (), options.compiler, options.arch)
    kernels = api.find_kernels(api.read(named_input(options.file), settings), options.kernel, options.file)
    with api.deep_recursion():
        print(describe(kernels, settings.architecture))
    crashed = [kernel for kernel in kernels if kernel.crash]
    for kernel in crashed:
        complain(f"{options.file}: internal error in `{kernel.name}`: {kernel.crash}")
    return 2 if crashed else 0


def rule(options: Namespace) -> int:
    style = Style.of(sys.stdout)
    if options.name is not None:
        found = api.find_rule(options.name)
        optional = "" if found.on_by_default else f"; off unless selected, as in `--select default,{found.name}`"
        print(f"{style('strong', found.name)} ({found.severity}{optional})\n\n{found.manual}")
        return 0
    longest = max(map(len, api.RULES))
    for name, found in sorted(api.RULES.items()):
        summary = " ".join(found.manual.partition("\n\n")[0].split())
        optional = "" if found.on_by_default else " Off unless selected."
        print(f"{style('strong', name.ljust(longest))}  {found.severity.value:7}  {summary}{optional}")
    return 0


def _from_module(name: str) -> Callable[[Namespace], int]:
    return lambda options: import_module(f"minitir.cli.{name}").execute(options)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "check": check,
    "run": _from_module("run"),
    "transform": _from_module("transform"),
    "show": show,
    "rule": rule,
}
