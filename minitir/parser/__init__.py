"""From text to IR: `syntax` parses, `host` evaluates plain Python, and `lower` turns each dialect into IR."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from minitir.diagnostics.source import Source, may_hold_kernel
from minitir.parser import syntax
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.instances import FileEvaluation
from minitir.parser.kernel_discovery import Survey
from minitir.parser.program import Program
from minitir.parser.syntax import tree
from minitir.project.settings import Settings
from minitir.system.disk import Disk

if TYPE_CHECKING:
    from minitir.parser.editing import Shortcut

__all__ = ["Reader", "deep_recursion", "parse_value"]

_RECURSION_LIMIT = 20_000 if sys.version_info >= (3, 11) else 4_000  # Before 3.11, each call takes C stack too.


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room for expressions of hundreds of terms."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Reader:
    """Reads sources, and the modules that they import from `disk`."""

    def __init__(self, settings: Settings, disk: Disk | None = None) -> None:
        self._settings = settings
        self._library = SourceLibrary(disk or Disk(), settings.source_roots)

    def read(self, source: Source, pasted: bool = False, shortcut: Shortcut | None = None) -> Program:
        if not may_hold_kernel(source.text):
            return Program((), (), frozenset())
        with deep_recursion():
            module, faults = parsed = shortcut.parse(source, pasted) if shortcut else syntax.parse(source, pasted)
            survey = Survey(source, module)
            if not survey.sites:
                return Program((), tuple(faults), frozenset())
            if shortcut:
                return shortcut.read(survey, parsed, self._settings, self._library)
            evaluation = FileEvaluation(survey, self._settings, self._library)
            return Program(evaluation.kernels(module), tuple(faults), frozenset(evaluation.settable), module)


def parse_value(text: str) -> object:
    """The Python literal that `text` spells, or else `text` itself, as for `float16`."""
    node = syntax.parse_expression(Source("<value>", text), 0, len(text))
    try:
        return _literal(node)
    except ValueError:
        return {"true": True, "false": False}.get(text, text.removeprefix("T."))


def _literal(node: tree.Expr | None) -> object:
    match node:
        case tree.Constant():
            return node.value
        case tree.UnaryOp(op="-", operand=tree.Constant(value=int() | float() as number)):
            return -number
        case tree.Tuple():
            return tuple(map(_literal, node.elts))
        case tree.List():
            return list(map(_literal, node.elts))
        case tree.Dict() if all(isinstance(key, tree.Constant) for key in node.keys):
            return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values, strict=True)}
    raise ValueError
