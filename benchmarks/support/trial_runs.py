"""Runs the index arithmetic of a kernel on plain numbers. It shares nothing with minitir's reasoner or its rules."""

from __future__ import annotations

import random
import zlib
from typing import NamedTuple

from minitir import ir
from minitir.ir.build import INTEGER_OPERATORS

Number = int | None  # None: it depends on data.
_DEFAULT_THREADS = 128
SERIAL = (ir.LoopKind.SERIAL, ir.LoopKind.UNROLLED, ir.LoopKind.PIPELINED)


class Access(NamedTuple):
    """One visit of a subscript, or of a block's axis."""

    node: ir.Node
    buffer: ir.Buffer | None
    corner: tuple[Number, ...]
    is_outside: bool
    block: tuple[Number, ...]  # Of a `T.Kernel`.
    worker: tuple[Number, ...]  # The parallel loops around it.
    thread: tuple[Number, ...]  # Empty in a `T.Parallel`, whose iterations are the workers.


class Trial:
    """One turn of every loop: the last on trial 0, the first on trial 1, and after that a seeded choice.

    A test of data takes both ways. A size that the file does not give is 64, or with `distinct_sizes` a multiple.
    The variable `moved` takes its neighbouring value, and the others are as without it.
    """

    def __init__(
        self, function: ir.PrimFunc, number: int, distinct_sizes: bool = False, moved: ir.Var | None = None
    ) -> None:
        self.touches: list[Access] = []
        self._number, self._distinct_sizes = number, distinct_sizes
        self._moved = moved
        self._random = random.Random(number)
        self._values: dict[int, Number] = {}
        self._block: tuple[Number, ...] = ()
        self._worker: tuple[Number, ...] = ()
        self._thread: tuple[Number, ...] = ()
        self._run(function.body)

    def value(self, node: object) -> Number:
        match node:
            case ir.Const(value=value):
                return value if isinstance(value, int) else None
            case ir.Var(name=name):
                return self._values.get(node.id, 64 * (1 + self._distinct_sizes * zlib.crc32(name.encode()) % 101))
            case ir.Cast(value=inner):
                value = self.value(inner)
                return value if node.dtype.is_integer else None
            case ir.Unary(op=op, operand=operand):
                value = self.value(operand)
                return None if value is None else {"-": -value, "~": ~value, "not": int(not value)}[op]
            case ir.Binary(op=op):
                left = self.value(node.left)
                if op in ("and", "or") and left is not None and bool(left) == (op == "or"):
                    return left
                right = self.value(node.right)
                if op in ("and", "or") and right is not None and bool(right) == (op == "or"):
                    return right
                try:
                    return None if left is None or right is None else int(INTEGER_OPERATORS[op](left, right))
                except (ArithmeticError, KeyError, ValueError):
                    return None
            case ir.Select():
                test = self.value(node.condition)
                sides = [self.value(side) for side in _arms(test, node.then, node.otherwise)]
                return sides[0] if len(sides) == 1 else None
            case ir.Call(op="T.likely", args=(inner, *_)):
                return self.value(inner)
            case ir.Load() | ir.Region():
                self._touch(node)
            case ir.Node() if not isinstance(node, ir.Lambda):
                for child in ir.children(node):
                    self.value(child)
        return None

    def _touch(self, node: ir.Load | ir.Store | ir.Region) -> None:
        ends = [self._ends(index) for index in node.indices or ()]
        is_outside = False
        for (first, last), size in zip(ends, map(self.value, node.buffer.shape or ()), strict=False):
            is_outside |= first is not None and last is not None and size is not None and (first < 0 or last >= size)
        corner = tuple(first for first, _ in ends)
        self.touches.append(Access(node, node.buffer, corner, is_outside, self._block, self._worker, self._thread))

    def _ends(self, index: ir.Expr | ir.Slice) -> tuple[Number, Number]:
        match index:
            case ir.Slice():
                stop = self.value(index.stop)
                return self.value(index.start), None if stop is None else stop - 1
            case ir.Call(op="T.ramp" | "T.Ramp", args=(base, stride, lanes)):
                first, step, count = map(self.value, (base, stride, lanes))
                return first, None if first is None or step is None or count is None else first + step * (count - 1)
        value = self.value(index)
        return value, value

    def _turn(self, var: ir.Var, start: Number, stop: Number, step: Number = 1) -> bool:
        """Binds `var`; False if the loop is empty."""
        choice = self._random.random()
        if start is None or stop is None or not step:
            self._values[var.id] = None
            return True
        if turns := range(start, stop, step):
            options = (-1, 0, 0, 1 % len(turns), -1, int(choice * 1e9) % len(turns))
            turn = options[self._number if self._number < 2 else int(choice * len(options))]
            self._values[var.id] = turns[(turn + (var == self._moved)) % len(turns)]
        return bool(turns)

    def _run(self, body: ir.Body) -> bool:
        """False if it surely leaves the loop or the kernel."""
        for statement in body:
            outside = self._block, self._worker, self._thread
            goes_on = self._step(statement)
            self._block, self._worker, self._thread = outside
            if not goes_on:
                return False
        return True

    def _step(self, node: ir.Stmt) -> bool:
        value = self.value
        match node:
            case ir.Let():
                self._values[node.var.id] = value(node.value)
            case ir.Store():
                value(node.value)
                self._touch(node)
            case ir.If():
                return any([self._run(arm) for arm in _arms(value(node.condition), node.then, node.otherwise)])  # noqa: C419
            case ir.For():
                if self._turn(node.var, value(node.start), value(node.stop), value(node.step) if node.step else 1):
                    self._worker += () if node.kind in SERIAL else (value(node.var),)
                    self._thread = () if node.kind is ir.LoopKind.TILE else self._thread
                    self._run(node.body)
            case ir.Launch():
                counts = (*(map(value, node.threads) if node.threads else [_DEFAULT_THREADS]), 1, 1)
                pairs = (
                    *zip(node.block_vars, map(value, node.grid), strict=False),
                    *zip(node.thread_vars, counts, strict=False),
                )
                if all(self._turn(var, 0, count) for var, count in pairs):
                    self._block = tuple(map(value, node.block_vars))
                    self._thread = tuple(map(value, node.thread_vars))
                    self._run(node.body)
            case ir.Persistent():
                if all(self._turn(var, 0, value(size)) for var, size in zip(node.vars, node.domain, strict=True)):
                    self._block = tuple(map(value, node.vars))
                    self._run(node.body)
            case ir.Block() if node.where is None or value(node.where) != 0:
                for axis in node.axes:
                    at = self._values[axis.var.id] = value(axis.value)
                    start, stop = value(axis.start), value(axis.stop)
                    is_outside = at is not None and start is not None and stop is not None and not start <= at < stop
                    self.touches.append(Access(axis, None, (at,), is_outside, self._block, self._worker, self._thread))
                self._run((*(node.init or ()), *node.body))
            case ir.While() | ir.Scope():
                self._values.update((var.id, None) for var in getattr(node, "vars", ()))
                self._run(node.body)
            case ir.Evaluate(value=operand) | ir.View(source=operand):
                value(operand)
            case ir.Jump() | ir.Return():
                return False
        return True


def is_symbolic(function: ir.PrimFunc) -> bool:
    """Whether it rests on a factory's parameter that the file gives no value."""
    return any(isinstance(node, ir.Var) and node.host for node in ir.walk(function))


def _arms(test: Number, then: object, otherwise: object) -> tuple:
    return (then, otherwise) if test is None else (then,) if test else (otherwise,)
