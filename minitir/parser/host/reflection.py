"""The builtins and library functions that make objects, or ask about them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from minitir import ir
from minitir.parser.host import operations
from minitir.parser.host.environment import MISSING
from minitir.parser.host.functions import Closure, Partial, Wrapper
from minitir.parser.host.library import (
    BUILTINS,
    Unfollowable,
    define,
    items_of,
    unknown_result,
)
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import Descriptor, HostClass, Instance, Super, record, set_attribute
from minitir.parser.host.values import (
    Builtin,
    External,
    Invocation,
    Raised,
    Unknown,
    Value,
    is_plain,
    text_of,
)
from minitir.source import Span

_TYPES: dict[str, type] = {kind.__name__: kind for kind in (int, float, bool, str, list, tuple, dict, set, slice)}


@define("isinstance", "bool")
def _isinstance(machine: Machine, call: Invocation, value: Any, classes: Any) -> Any:
    machine.handle(classes)
    outcomes = [_is_instance(machine, call, value, cls) for cls in _alternatives(classes)]
    if True not in outcomes and None in outcomes:
        machine.handle(value)
        return unknown_result("isinstance", (value, classes), "bool")
    return True in outcomes


def _alternatives(classes: Any) -> Sequence[Any]:
    if isinstance(classes, Unknown) and " | " in classes.text:
        names = [name.strip("()") for name in classes.text.split(" | ")]
        return [BUILTINS.get(name, External(name)) for name in names]
    return classes if isinstance(classes, tuple) else (classes,)


def _is_instance(machine: Machine, call: Invocation, value: Any, cls: Any) -> bool | None:
    wanted = _TYPES.get(cls.name) if isinstance(cls, Builtin) else None
    if isinstance(value, Unknown):
        if value.instance_of is not None and cls in value.instance_of.lineage:
            return True
        return issubclass(_TYPES[value.kind], wanted) if wanted and value.kind in _TYPES else None
    if isinstance(cls, HostClass):
        return isinstance(value, Instance) and cls in value.cls.lineage
    if wanted is not None:
        return isinstance(value, wanted) or (wanted is tuple and isinstance(value, Instance) and value.cls.is_tuple)
    if isinstance(value, ir.Node) or text_of(cls).startswith(("tvm.", "T.")):
        outcome = machine.ir_builtin("isinstance", call._replace(args=(value, text_of(cls))))
        return outcome if isinstance(outcome, bool) else None
    return None


@define("callable", "bool")
def _callable(machine: Machine, call: Invocation, value: Any) -> Any:
    machine.handle(value)
    if isinstance(value, (Closure, Wrapper, Partial, Builtin, HostClass)) or is_plain(value):
        return isinstance(value, Value)
    raise Unfollowable


@define("hasattr", "bool")
def _hasattr(machine: Machine, call: Invocation, value: Any, name: Any) -> Any:
    if isinstance(value, Instance) and isinstance(name, str):
        return value.has(name)
    if type(value) in (int, float, bool, str, list, tuple, dict, type(None)) and isinstance(name, str):
        return hasattr(value, name)
    return unknown_result("hasattr", (value, name), "bool")


@define("getattr")
def _getattr(machine: Machine, call: Invocation, value: Any, name: Any, default: Any = MISSING) -> Any:
    if not isinstance(name, str):
        raise Unfollowable
    if default is not MISSING and _hasattr(machine, call, value, name) is False:
        return default
    return operations.attribute(machine, value, name, call.span)


@define("object.__setattr__")
@define("setattr")
def _setattr(machine: Machine, call: Invocation, target: Any, name: Any, value: Any) -> None:
    set_attribute(machine, target, str(name), value)


@define("super")
def _super(machine: Machine, call: Invocation, *explicit: Any) -> Any:
    for env in call.env.chain() if call.env else ():
        if env.function is not None and env.function.owner is not None and env.function.parameters:
            return Super(env.function.owner, env.lookup(env.function.parameters[0].arg))
    raise Unfollowable


@define("importlib.import_module")
@define("pytest.importorskip")
def _import(machine: Machine, call: Invocation, name: Any, *details: Any, **options: Any) -> Any:
    if isinstance(name, str) and machine.is_modelled(name):
        return machine.external(name)
    raise Unfollowable


@define("sys.exit")
@define("pytest.skip")
def _stop(machine: Machine, call: Invocation, *reason: Any, **options: Any) -> None:
    raise Raised


@define("print")
def _print(machine: Machine, call: Invocation, *values: Any, **options: Any) -> None:
    return None


define("property")(lambda machine, call, function: Descriptor("property", function))
define("functools.cached_property")(lambda machine, call, function: Descriptor("property", function))
define("staticmethod")(lambda machine, call, function: Descriptor("staticmethod", function))
define("classmethod")(lambda machine, call, function: Descriptor("classmethod", function))
define("typing.cast")(lambda machine, call, annotation, value: value)


@define("functools.partial")
def _partial(machine: Machine, call: Invocation, function: Any, *args: Any, **keywords: Any) -> Any:
    if not isinstance(function, Value):
        raise Unfollowable
    return Partial(function, args, keywords)


@define("dataclasses.field")
def _field(machine: Machine, call: Invocation, *, default: Any = MISSING, **options: Any) -> Any:
    return machine.path.fresh("field") if default is MISSING else default


@define("dataclasses.replace")
def _replace(machine: Machine, call: Invocation, record: Any, **changes: Any) -> Any:
    if not isinstance(record, Instance):
        return machine.path.fresh("replaced", "object", from_parameter=True)
    return Instance(record.cls, {**record.fields, **changes})


@define("collections.namedtuple")
def _namedtuple(machine: Machine, call: Invocation, name: Any, fields: Any) -> Any:
    names = fields.replace(",", " ").split() if isinstance(fields, str) else items_of(machine, call, fields)
    return HostClass(str(name), [External("typing.NamedTuple")], {}, [str(field) for field in names])


define("types.SimpleNamespace")(lambda machine, call, **fields: record("SimpleNamespace", **fields))


class ArgumentParser(Value):
    """Parses an empty command line, so that a script's defaults reach its factories."""

    def __init__(self) -> None:
        self.defaults: dict[str, Any] = {}

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        return Builtin(name, partial(self._method, name))

    def _method(self, name: str, machine: Machine, call: Invocation) -> Any:
        if name in ("parse_args", "parse_known_args"):
            namespace = record("Namespace", **self.defaults)
            return namespace if name == "parse_args" else (namespace, [])
        flags = [flag for flag in call.args if isinstance(flag, str)]
        if name == "add_argument" and flags:
            flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
            implied = {"'store_true'": False, "'store_false'": True}.get(text_of(call.keywords.get("action")))
            default = call.keywords.get("default", implied)
            if default is not None and not (isinstance(default, str) and call.keywords.get("type") is not None):
                self.defaults[str(call.keywords.get("dest", flag.lstrip("-").replace("-", "_")))] = default
        return self


define("argparse.ArgumentParser")(lambda machine, call, *args, **options: ArgumentParser())


# A row of `pytest.mark.parametrize`.
define("pytest.param")(lambda machine, call, *values, **options: Partial(External("pytest.param"), values))
