"""`R.print` and `R.assert_op`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import Formatter
from typing import Any

import numpy as np

from minitir.diagnostics.faults import KernelFault
from minitir.diagnostics.findings import Finding
from minitir.diagnostics.phrases import escaped
from minitir.diagnostics.source import Span
from minitir.runtime.relax.values import rendered, type_of_value


def holds(condition: Any, at: Span) -> bool:
    if not isinstance(condition, np.ndarray | np.generic) or condition.size != 1:
        message = f"a condition is one value, but this is `{type_of_value(condition)}`"
        raise KernelFault("shape-mismatch", Finding(at, message, "reduce it first, or choose with `R.where`"))
    return bool(condition)


def print_values(given: dict[str, Any], at: Span) -> tuple[()]:
    print(_formatted(given.get("format"), given.get("values", ()), " ", at))
    return ()


def assert_op(given: dict[str, Any], at: Span) -> tuple[()]:
    if not holds(given["condition"], at):
        values = given.get("format_args")
        values = () if values is None else values if type(values) is tuple else (values,)
        text = _formatted(given.get("format"), values, ", ", at)
        message = f"the assertion fails: {text}" if text else "the assertion fails"
        raise KernelFault("failed-assertion", Finding(at, message, "pass inputs that meet the condition"))
    return ()


def _formatted(template: Any, values: Sequence[Any], separator: str, at: Span) -> str:
    texts = [escaped(value) if isinstance(value, str) else rendered(value) for value in values]
    if not template:
        return separator.join(texts)
    try:
        # A field such as `{0.__class__}` would reach into Python, and a huge width would fill the memory.
        fields = [f"{name}:{spec}" for _, name, spec, _ in Formatter().parse(template) if name is not None]
        if all(re.fullmatch(r"\d*:\D?[<>^]?\d{0,3}(\.\d+)?s?", field) for field in fields):
            return escaped(template).format(*texts)
    except (ValueError, IndexError, TypeError):
        pass
    message = f"the format {template!r} does not fit the {len(values)} values that it is given"
    raise KernelFault("bad-arguments", Finding(at, message, "write one `{}` for each value"))
