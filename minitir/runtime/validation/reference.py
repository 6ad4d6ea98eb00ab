"""The user's reference function: what it is called with, and which output each of its results stands for."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from types import ModuleType
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array, is_float
from minitir.diagnostics.errors import MinitirError, suggestion
from minitir.diagnostics.phrases import counted, listed
from minitir.runtime.arrays import as_array, described

Reference = Callable[..., Any]

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def load_reference(text: str) -> Reference:
    """The function that `FILE.py:NAME` names. Unlike a kernel's file, this one is executed."""
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise MinitirError(f"`--against {text}` needs the form FILE:FUNCTION, as in `--against ref.py:matmul`")
    try:
        with open(path, "rb") as file:
            code = file.read()
    except OSError as error:
        raise MinitirError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from None
    module = sys.modules["__reference__"] = ModuleType("__reference__")
    module.__file__ = path
    if (folder := os.path.dirname(os.path.abspath(path))) not in sys.path:
        sys.path.append(folder)  # Last, so that none of its neighbours can hide a module that a run needs.
    with reporting_errors(path):
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise MinitirError(f"{path}: there is no function `{name}`{suggestion(name, functions)}")
    return functions[name]  # type: ignore[no-any-return]


@contextmanager
def reporting_errors(path: str) -> Iterator[None]:
    """Turns an exception in the reference into one line, which has the last line of `path` that it passed."""
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        cause = " ".join(str(error).split())
        if isinstance(error, SyntaxError) and error.filename == path:
            lines, cause = [error.lineno or 1], error.msg
        place = f"{path}:{lines[-1]}" if lines else path
        raise MinitirError(f"{place}: the reference raised {type(error).__name__}{cause and f': {cause}'}") from error


def plan_call(
    reference: Reference, names: Sequence[str], orders: Sequence[Sequence[str]], sizes: Sequence[str], needed: set[str]
) -> tuple[list[str], dict[str, str]]:
    """The names of the values to pass by position, and by keyword.

    `names` are the kernel's parameters, and `orders` the lists of them that a reference might take, the likeliest
    first. The reference's own names decide if they are the kernel's and take in all that is `needed`. It can also ask
    for any of `sizes` by name.
    """
    try:
        every = list(inspect.signature(reference).parameters.values())
    except (TypeError, ValueError):
        return list(orders[0]), {}
    params = [param for param in every if param.kind not in _VARIADIC]
    takes_more = any(param.kind is param.VAR_POSITIONAL for param in every)
    folded = {name.lower(): name for name in names if [each.lower() for each in names].count(name.lower()) == 1}
    known = {**{name: name for name in sizes}, **{name: name for name in names}}
    meanings = {
        param.name: meaning
        for param in params
        if (meaning := param.name if param.name in names else folded.get(param.name.lower(), known.get(param.name)))
    }
    required = [param for param in params if param.default is param.empty]
    by_name = None
    if not takes_more and all(param.name in meanings for param in required):
        by_name = _by_name(params, meanings)
        if needed <= {*by_name[0], *by_name[1].values()}:
            return by_name
    for positional in [], required:  # A required `K` is the size of that name, or failing that a matrix.
        named = {
            param.name: meanings[param.name]
            for param in params
            if param.name in meanings and param.kind is not param.POSITIONAL_ONLY
            if param.kind is param.KEYWORD_ONLY or (meanings[param.name] not in names and param not in positional)
        }
        rest = [param for param in params if param.name not in named]
        for order in orders:
            passed = [name for name in order if name not in named.values()]
            filled = [param for param in params if param.kind in _POSITIONAL][: len(passed)]
            fits = (takes_more or len(filled) == len(passed)) and all(param in rest for param in filled)
            if fits and all(param in filled for param in rest if param in required):
                return passed, named
    if by_name:
        return by_name
    forms = " or ".join(dict.fromkeys(f"({', '.join(order)})" for order in (orders[0], names)))
    raise MinitirError(f"the reference takes ({', '.join(map(str, every))}), but needs to take {forms}")


def _by_name(params: Sequence[inspect.Parameter], meanings: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    known = [param for param in params if param.name in meanings]
    return (
        [meanings[param.name] for param in known if param.kind is param.POSITIONAL_ONLY],
        {param.name: meanings[param.name] for param in known if param.kind is not param.POSITIONAL_ONLY},
    )


def expected_outputs(result: object, actual: Mapping[str, Array], orders: Sequence[Sequence[str]]) -> dict[str, Array]:
    """What the reference returned, by the kernel's names. `orders` are the lists of outputs that it might return."""
    if isinstance(result, Mapping):
        for name in result.keys() - actual.keys():
            raise MinitirError(f"the reference returns `{name}`, but the kernel has only {listed(actual)}")
        found = {name: _numbers(value) for name, value in result.items() if value is not None}
    else:
        written = orders[-1]
        is_one = (
            len(written) == 1 and isinstance(result, list) and len(result) == len(np.atleast_1d(actual[written[0]]))
        )
        values = [_numbers(result)] if is_one else [_numbers(value) for value in _leaves(result)]
        found = dict(zip(_names_for(values, actual, orders), values, strict=True))
    if not found:
        raise MinitirError("the reference returns no array")
    return found


def _leaves(result: object) -> Iterator[object]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _leaves(item)
    elif result is not None:
        yield result


def _names_for(values: Sequence[Array], actual: Mapping[str, Array], orders: Sequence[Sequence[str]]) -> Sequence[str]:
    def fits(names: Sequence[str]) -> bool:
        pairs = zip(names, values, strict=True)
        return all(actual[name].squeeze().shape == value.squeeze().shape for name, value in pairs)

    written = orders[-1]
    whole = [order for order in (*orders, list(actual)) if len(order) == len(values)]
    parts = [names for names in combinations(written[:16], len(values)) if fits(names)]
    for names in *filter(fits, whole), *(parts if len(parts) == 1 else ()), *whole:
        return names
    raise MinitirError(
        f"the reference returns {counted(len(values), 'array')}, but the kernel writes "
        f"{listed(written)}; return them all in that order, or a dict of some by name"
    )


def _numbers(value: object) -> Array:
    if hasattr(value, "__dlpack__") or isinstance(value, np.ndarray):
        array = as_array(value, "the reference's result")
    else:
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.empty(0, object)
    if array.dtype.kind not in "biu" and not is_float(array.dtype) and "int" not in array.dtype.name:
        what = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else described(value)
        raise MinitirError(f"the reference needs to return arrays of real numbers, but returns {what}")
    return array
