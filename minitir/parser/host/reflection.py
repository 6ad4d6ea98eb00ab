"""The builtins and library functions that make objects, or ask about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minitir import ir
from minitir.parser.host import operations
from minitir.parser.host.classes import Descriptor, HostClass, Super
from minitir.parser.host.environment import MISSING
from minitir.parser.host.functions import Closure, Memoized, Partial, Wrapper
from minitir.parser.host.heap import reachable, snapshot
from minitir.parser.host.library import BUILTINS, define, unknown_result
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import (
    MUTABLE,
    Builtin,
    External,
    Invocation,
    Raised,
    TorchDType,
    Unfollowable,
    Unknown,
    Value,
    is_plain,
    text_of,
)

_NAMESPACE = HostClass("namespace", (), {"__hash__": None})  # Which also leaves its `==` unknown.
_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (int, float, bool, str, list, tuple, dict, set, frozenset, range, slice)
}


@define("isinstance", "bool")
def _isinstance(machine: Machine, call: Invocation, value: Any, classes: Any) -> Any:
    machine.charge_conversion(classes)
    outcomes = [_is_instance(machine, call, value, cls) for cls in _alternatives(classes)]
    if True not in outcomes and None in outcomes:
        machine.charge_conversion(value)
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
        is_own = isinstance(value, HostObject) and cls in value.cls.lineage
        return is_own or (None if cls.is_opaque or cls.behaviour("__subclasshook__") else False)
    if wanted is range and isinstance(value, Value):
        return None
    if wanted is not None:
        return type(value) is not TorchDType and isinstance(value.plain if isinstance(value, Value) else value, wanted)
    if isinstance(value, ir.Node) or text_of(cls).startswith(("tvm.", "T.")):
        outcome = machine.ir_builtin("isinstance", call._replace(args=(value, text_of(cls))))
        return outcome if isinstance(outcome, bool) else None
    return None


@define("callable", "bool")
def _callable(machine: Machine, call: Invocation, value: Any) -> Any:
    machine.charge_conversion(value)
    if isinstance(value, (Closure, Wrapper, Partial, Builtin, HostClass)) or is_plain(value):
        return isinstance(value, Value)
    raise Unfollowable


@define("hasattr", "bool")
def _hasattr(machine: Machine, call: Invocation, value: Any, name: Any) -> Any:
    if isinstance(value, HostObject) and isinstance(name, str) and (has := value.has(name)) is not None:
        return has
    if type(value) in (int, float, bool, str, list, tuple, dict, type(None)) and isinstance(name, str):
        return hasattr(value, name)
    return unknown_result("hasattr", (value, name), "bool")


@define("getattr")
def _getattr(machine: Machine, call: Invocation, value: Any, name: Any, default: Any = MISSING) -> Any:
    if not isinstance(name, str):
        raise Unfollowable
    if default is MISSING:
        return operations.attribute(machine, value, name, call.span)
    if _hasattr(machine, call, value, name) is False:
        return default
    try:
        found = operations.attribute(machine, value, name, call.span)
    except Raised:
        return default
    if isinstance(found, Unknown) and isinstance(default, MUTABLE):
        machine.havoc(default)
    return found


@define("object.__setattr__")
@define("setattr")
def _setattr(machine: Machine, call: Invocation, target: Any, name: Any, value: Any) -> None:
    if isinstance(name, str):
        operations.store_attribute(machine, target, name, value, call.span)
    else:
        machine.havoc(target, value)


define("delattr")(lambda machine, call, target, name: machine.havoc(target))


@define("type")
def _type(machine: Machine, call: Invocation, value: Any) -> Any:
    if isinstance(value, HostObject) and not value.cls.is_open:
        return value.cls
    if type(value) not in _TYPES.values():
        raise Unfollowable
    return BUILTINS[type(value).__name__]


@define("copy.copy", "object")
def _copy(machine: Machine, call: Invocation, value: Any) -> Any:
    if isinstance(value, HostObject) and not value.is_constant:
        return HostObject(_copyable(machine, value).cls, dict(value.fields))
    machine.charge_copy(len(value) if isinstance(value, MUTABLE) else 0)
    return value.copy() if isinstance(value, MUTABLE) else _copyable(machine, value)


define("copy.deepcopy", "object")(lambda machine, call, value: snapshot(_copyable(machine, value), {}))


def _copyable(machine: Machine, value: Any) -> Any:
    machine.charge_conversion(value)
    for part in reachable([value]):
        hooks = ("__copy__", "__deepcopy__", "__getstate__", "__reduce__")
        if any(map(part.cls.behaviour, hooks)) if isinstance(part, HostObject) else hasattr(part, "pull"):
            raise Unfollowable
    if isinstance(value, Unknown):
        raise Unfollowable
    return value


@define("super")
def _super(machine: Machine, call: Invocation, *explicit: Any) -> Any:
    if len(explicit) == 2 and isinstance(explicit[0], HostClass):
        return Super(*explicit)
    for env in call.env.chain() if call.env else ():
        if env.function is not None and env.function.owner is not None and env.function.parameters:
            return Super(env.function.owner, env.lookup(env.function.parameters[0].arg))
    raise Unfollowable


@define("importlib.import_module")
@define("pytest.importorskip")
def _import(machine: Machine, call: Invocation, name: Any, *details: Any, **options: Any) -> Any:
    is_known = isinstance(name, str) and not name.startswith(".")
    if call.env is None or (module := machine.import_module(name if is_known else None, call.env)) is None:
        raise Unfollowable
    return module


@define("__import__")
def _import_package(machine: Machine, call: Invocation, name: Any, *details: Any, **options: Any) -> Any:
    _import(machine, call, name)
    raise Unfollowable


for _name in ("tqdm.tqdm", "tqdm.auto.tqdm"):
    define(_name)(lambda machine, call, iterable, **options: iterable)


@define("exit")
@define("quit")
@define("sys.exit")
@define("pytest.skip")
def _stop(machine: Machine, call: Invocation, *reason: Any, **options: Any) -> None:
    raise Raised(SystemExit)


@define("print")
def _print(machine: Machine, call: Invocation, *values: Any, **options: Any) -> None:
    return None


@define("functools.cache")
@define("functools.lru_cache")
def _cache(machine: Machine, call: Invocation, maxsize: Any = None, typed: Any = False) -> Any:
    if isinstance(maxsize, Value) and not isinstance(maxsize, Unknown):
        return Memoized(maxsize) if isinstance(maxsize, Closure) else maxsize
    limit = maxsize if isinstance(maxsize, int) else None

    def decorate(machine: Machine, call: Invocation) -> Any:
        function = next(iter(call.args), None)
        return Memoized(function, limit) if isinstance(function, Closure) else function

    return Builtin("functools.cache", decorate)


@define("functools.wraps")
def _wraps(machine: Machine, call: Invocation, wrapped: Any, *args: Any, **options: Any) -> Any:
    def decorate(machine: Machine, call: Invocation) -> Any:
        if isinstance(wrapper := next(iter(call.args), None), Closure):
            wrapper.attributes.update(getattr(wrapped, "attributes", {}), __wrapped__=wrapped)
            wrapper.attributes["__name__"] = operations.attribute(machine, wrapped, "__name__", call.span)
        return wrapper

    return Builtin("functools.wraps", decorate)


@define("functools.update_wrapper")
def _update_wrapper(machine: Machine, call: Invocation, wrapper: Any, wrapped: Any) -> Any:
    return _wraps(machine, call, wrapped).call(machine, call)


define("property")(lambda machine, call, fget, fset=None: Descriptor("property", fget, fset))
define("functools.cached_property")(lambda machine, call, function: Descriptor("cached", function))
define("staticmethod")(lambda machine, call, function: Descriptor("staticmethod", function))
define("classmethod")(lambda machine, call, function: Descriptor("classmethod", function))
define("typing.cast")(lambda machine, call, annotation, value: value)


@define("functools.partial")
def _partial(machine: Machine, call: Invocation, function: Any, /, *args: Any, **keywords: Any) -> Any:
    if not isinstance(function, Value):
        raise Unfollowable
    return Partial(function, args, keywords)


@define("argparse.Namespace")
@define("types.SimpleNamespace")
def _namespace(machine: Machine, call: Invocation, /, **fields: Any) -> Any:
    return HostObject(_NAMESPACE, fields)


# A row of `pytest.mark.parametrize`.
define("pytest.param")(lambda machine, call, *values, **options: Partial(External("pytest.param"), values))
