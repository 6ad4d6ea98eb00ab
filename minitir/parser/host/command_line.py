"""`argparse`, with an empty command line, so that a script's defaults reach its factories."""

from __future__ import annotations

from functools import partial
from typing import Any

from minitir.parser.host.classes import record
from minitir.parser.host.library import define
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import Builtin, Invocation, Value, text_of
from minitir.source import Span

_IMPLIED_DEFAULTS = {"'store_true'": False, "'store_false'": True}


class ArgumentParser(Value):
    def __init__(self) -> None:
        self._defaults: dict[str, Any] = {}

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        return Builtin(name, partial(self._method, name))

    def _method(self, name: str, machine: Machine, call: Invocation) -> Any:
        if name in ("parse_args", "parse_known_args"):
            machine.havoc(call.keywords.get("namespace"), *call.args[1:])
            is_empty = all(given is None or given == [] or text_of(given) == "sys.argv[1:]" for given in call.operands)
            known = {name: value for name, value in self._defaults.items() if is_empty and value is not None}
            namespace = record("Namespace", **known)
            return namespace if name == "parse_args" else (namespace, machine.path.fresh("arguments", "object"))
        if name == "add_subparsers":
            return ArgumentParser()
        machine.journal.before_change(self._defaults)
        flags = [flag for flag in call.args if isinstance(flag, str)]
        if name == "set_defaults":
            self._defaults.update({key: None if isinstance(v, str) else v for key, v in call.keywords.items()})
        elif name == "add_argument" and flags:
            flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
            default = call.keywords.get("default", _IMPLIED_DEFAULTS.get(text_of(call.keywords.get("action"))))
            is_converted = isinstance(default, str) and text_of(call.keywords.get("type")) not in ("None", "str")
            destination = str(call.keywords.get("dest", flag.lstrip("-").replace("-", "_")))
            self._defaults.setdefault(destination, None if is_converted else default)
        return self


define("argparse.ArgumentParser")(lambda machine, call, *args, **options: ArgumentParser())
