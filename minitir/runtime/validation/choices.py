"""Whether a kernel selects among its data, as a maximum does, so that most inputs may not affect its result."""

from __future__ import annotations

import re

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat.nodes import Apply, Name, Program, Read
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import found, walk
from minitir.codegen.lower import lower
from minitir.ir import relax

_PICKING = {Op.MIN, Op.MAX, Op.LT, Op.LE, Op.GT, Op.GE, Op.AND, Op.OR, Op.BIT_AND, Op.BIT_OR}
_PICKING_IN_RELAX = re.compile(r"(?<!soft)max|min|topk|sort|where|\b(any|all)\b")


def chooses(function: ir.Function) -> bool:
    if isinstance(function, ir.PrimFunc):
        return _program_chooses(lower(function, checked=False))
    # A kernel that Relax calls may do anything.
    nodes = ir.walk((function, *(function.module.functions if function.module else ())))
    return any(
        isinstance(node, ir.PrimFunc) or (isinstance(node, relax.Operation) and _PICKING_IN_RELAX.search(node.op))
        for node in nodes
    )


def _program_chooses(program: Program) -> bool:
    data: set[Name] = set()

    def is_data(value: flat.Value) -> bool:
        return any(isinstance(node, Read) or (isinstance(node, Name) and node in data) for node in walk(value))

    for statement in found(program.body, flat.Stmt):
        if isinstance(statement, flat.Assign | flat.AssignUniform | flat.Shuffle) and is_data(statement.value):
            data.add(statement.name)
    for node in walk(program.body):
        match node:
            case flat.Atomic(op=op) if op not in ("add", "xor"):
                return True
            case flat.If(condition=test) | Apply(op=Op.SELECT | Op.IF, args=(test, *_)) if is_data(test):
                return True
            case Apply() if node.op in _PICKING or node.parameter in ("fmin", "fmax"):
                if sum(map(is_data, node.args)) > 1:
                    return True
    return False
