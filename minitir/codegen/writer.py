"""Writes flat code as Python. Each target adds its own memory, threads and checks.

No text from the user's file reaches the output, except names, of which only ASCII letters and digits are kept.
"""

from __future__ import annotations

import builtins
import keyword
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import (
    Apply,
    Assign,
    Body,
    Check,
    Element,
    If,
    Jump,
    Loop,
    Name,
    Number,
    Read,
    Stmt,
    Type,
    Value,
    While,
)

_CONDITIONAL, _OR, _AND, _NOT, _COMPARISON, _UNARY, _ATOM = 1, 2, 3, 4, 5, 12, 13
_PRECEDENCE = {
    "or": _OR, "and": _AND, **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    "|": 6, "^": 7, "&": 8, "<<": 9, ">>": 9, "+": 10, "-": 10, "*": 11, "/": 11, "//": 11, "%": 11,
}  # fmt: skip
_LONGEST_NAME = 40


class Writer(ABC):
    def __init__(self, is_reserved: Callable[[str], bool]) -> None:
        self.lines: list[str] = []
        self.imports: set[str] = set()  # What the code needs from the target's prelude.
        self.checks: dict[Check, int] = {}
        self._is_reserved = is_reserved
        self._names: dict[object, str] = {}
        self._taken: set[str] = set()
        self._indent = ""

    @abstractmethod
    def read(self, element: Element) -> str:
        """An atom."""

    @abstractmethod
    def checked(self, value: Apply, check: Check) -> str:
        """An atom."""

    @abstractmethod
    def special(self, statement: Stmt) -> None:
        """Any statement but an assignment, a branch, a loop and a jump."""

    def name(self, owner: object, wanted: str) -> str:
        if owner not in self._names:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:_LONGEST_NAME]
            text = stem = stem if stem[:1].isalpha() else f"v{stem}"
            count = 1
            while text in self._taken or keyword.iskeyword(text) or hasattr(builtins, text) or self._is_reserved(text):
                count += 1
                text = f"{stem}_{count}"
            self._names[owner] = text
            self._taken.add(text)
        return self._names[owner]

    def number_of(self, check: Check) -> str:
        return str(self.checks.setdefault(check, len(self.checks) + 1))

    def imported(self, name: str) -> str:
        self.imports.add(name)
        return name

    def call(self, function: str, *args: str | Value) -> str:
        return f"{self.imported(function)}({', '.join(x if isinstance(x, str) else self.value(x) for x in args)})"

    def line(self, text: str) -> None:
        self.lines.append(f"{self._indent}{text}")

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        outer, count = self._indent, len(self.lines)
        self._indent += "    "
        yield
        if count == len(self.lines):
            self.line("pass")
        self._indent = outer

    def value(self, value: Value, tightness: int = 0) -> str:
        text, precedence = self._spelt(value)
        return text if precedence >= tightness else f"({text})"

    def _spelt(self, value: Value) -> tuple[str, int]:
        match value:
            case Number(type=Type.F32 | Type.F64, value=number):
                text = (
                    repr(float(number))
                    if math.isfinite(number)
                    else "-" * (number < 0) + self.imported(str(abs(number)))
                )
                return (self.call("f32", text), _ATOM) if value.type is Type.F32 else (text, _UNARY)
            case Number():
                return repr(value.value), _UNARY
            case Name():
                return self.name(value, value.text), _ATOM
            case Read():
                return self.read(value.element), _ATOM
            case Apply(check=Check() as check):
                return self.checked(value, check), _ATOM
            case Apply(op="if", args=(condition, then, otherwise)):
                parts = self.value(then, _OR), self.value(condition, _OR), self.value(otherwise, _CONDITIONAL)
                return "{} if {} else {}".format(*parts), _CONDITIONAL
            case Apply(op="not", args=(operand,)):
                return f"not {self.value(operand, _NOT)}", _NOT
            case Apply(op="-", args=(operand,)):
                return f"-{self.value(operand, _ATOM)}", _UNARY
            case Apply(op=op, args=(left, right)) if op in _PRECEDENCE:
                own = _PRECEDENCE[op]
                return f"{self.value(left, own + (own == _COMPARISON))} {op} {self.value(right, own + 1)}", own
            case Apply():
                return self.call(value.op, *value.args), _ATOM
        raise TypeError(f"cannot write {value!r}")

    def body(self, body: Body) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: Stmt) -> None:
        match statement:
            case Assign():
                self.line(f"{self.value(statement.name)} = {self.value(statement.value)}")
            case If():
                self._branch(statement)
            case Loop(name=name, start=start, stop=stop):
                ends = ", ".join(self.value(end) for end in ((stop,) if start == values.ZERO else (start, stop)))
                with self.under(f"for {self.value(name)} in range({ends})"):
                    self.body(statement.body)
            case While():
                with self.under(f"while {self.value(statement.condition)}"):
                    self.body(statement.body)
            case Jump():
                self.line(statement.kind)
            case _:
                self.special(statement)

    def _branch(self, branch: If, word: str = "if") -> None:
        with self.under(f"{word} {self.value(branch.condition)}"):
            self.body(branch.then)
        match branch.otherwise:
            case (If() as next_branch,):
                self._branch(next_branch, "elif")
            case (_, *_):
                with self.under("else"):
                    self.body(branch.otherwise)
