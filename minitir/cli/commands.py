"""What each command does. Each returns the exit status."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module

from minitir import api
from minitir.cli.operands import named_input, reading_settings
from minitir.cli.terminal import Style, complain


def show(options: Namespace) -> int:
    from minitir.cli.show import describe

    settings = api.Discovery(reading_settings(options)).settings_for(options.file)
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
        when = "" if found.on_by_default else f"; off unless selected, as in `--extend-select {found.name}`"
        when = when if found.name in api.RULES else "; only in `minitir run`"
        print(f"{style('strong', found.name)} ({found.severity}{when})\n\n{found.manual}")
        return 0
    rules = api.all_rules()
    longest = max(map(len, rules))
    for name, found in sorted(rules.items()):
        summary = " ".join(found.manual.partition("\n\n")[0].split())
        when = (
            " Only in `minitir run`."
            if name not in api.RULES
            else ""
            if found.on_by_default
            else " Off unless selected."
        )
        print(f"{style('strong', name.ljust(longest))}  {found.severity.value:7}  {summary}{when}")
    return 0


def server(options: Namespace) -> int:
    from minitir.lsp import serve

    return serve()


def _from_module(name: str) -> Callable[[Namespace], int]:
    return lambda options: import_module(f"minitir.cli.{name}").execute(options)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "check": _from_module("check"),
    "run": _from_module("run"),
    "transform": _from_module("transform"),
    "show": show,
    "rule": rule,
    "server": server,
}
