"""Which mutants are still correct, by the criteria in `mutants.py`. Nothing here sees a finding."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from benchmarks.support.mutations import Edit, Kernel, callee, indices, names_in
from benchmarks.support.trial_runs import SERIAL, Access, Trial, is_symbolic
from minitir import ir

GUARDED = "TileLang guards the global access"
INSIDE = "every access stays inside its buffer"
LOADED = "the index is loaded from memory"
OVERWRITTEN = "the buffer is set before it is read"
UNUSED = "nothing else uses the buffer"
ARGUMENT = "the cleared buffer is an argument"
ONE_TURN = "the reduction has one term"
REDUCER = "the sum goes into a reducer"
IN_TURN = "the compiler runs the loop in turn"
ON_CPU = "the kernel is for a CPU"
DISJOINT = "no two workers share an element"
SQUARE = "the operand is square"
SMALLER = "nothing depends on the tile's size"

_MAX_RUN = 4  # Evaluations of one kernel.
_TRIALS = 24
_COLLISION_TRIALS = 8
_CPU_DIALECT = "tilelang.cpu.language"  # A CPU target that the file names may be for another of its kernels.
_LOCAL = ("local", ir.MUTABLE_SCALAR)
_COPIES = ("T.copy", "T.async_copy", "T.tma_copy", "T.atomic_add")


class Case(NamedTuple):
    kernel: Kernel
    edit: Edit
    before: list[ir.PrimFunc]  # The evaluations that hold the edit's subject.
    after: list[ir.PrimFunc]

    def is_here(self, node: ir.Node) -> bool:
        return bool(node.span.end) and node.span.line == self.edit.subject.lineno

    def if_concrete(self, criterion: str) -> str | None:
        """Trials with made-up sizes can show a fault, but not that there is none."""
        return None if any(map(is_symbolic, self.before)) else criterion

    def nodes(self, kind: type) -> Iterator[tuple[ir.PrimFunc, ir.Node]]:
        """Those on the subject's line, before the edit."""
        return ((f, x) for f in self.before for x in ir.walk(f.body) if isinstance(x, kind) and self.is_here(x))


def _touches(functions: list[ir.PrimFunc], trials: int = _TRIALS) -> list[Access]:
    return [
        touch
        for function in functions[:_MAX_RUN]
        for number in range(trials)
        for touch in Trial(function, number).touches
    ]


def _newly_outside(case: Case) -> list[Access]:
    def key(touch: Access) -> tuple[int, str]:
        return touch.node.span.line, touch.buffer.name if touch.buffer else ""

    outside = [touch for touch in _touches(case.after) if touch.is_outside]
    known = {key(touch) for touch in _touches(case.before) if touch.is_outside} if outside else set()
    return [touch for touch in outside if key(touch) not in known]


def _is_guarded(buffer: ir.Buffer | None, case: Case) -> bool:
    return case.kernel.is_tilelang and buffer is not None and buffer.scope == "global"


def _hides_addresses(root: object) -> bool:
    """Whether it computes with pointers, or holds text that was not understood, which a trial cannot follow."""
    return any(isinstance(x, ir.Opaque | ir.BufferField) or "_ptr" in getattr(x, "op", "") for x in ir.walk(root))


def long_loop(case: Case) -> str | None:
    loops = [loop for _, loop in case.nodes(ir.For)]
    outside = _newly_outside(case)
    if not loops or any(not _is_guarded(touch.buffer, case) for touch in outside):
        return None
    variables = {loop.var for loop in loops}
    calls = [x for x in ir.walk(tuple(loops)) if isinstance(x, ir.Call | ir.Opaque) and _hides_addresses(x)]
    if any(isinstance(x, ir.Var) and x in variables for x in ir.walk(tuple(calls))):
        return None
    return GUARDED if outside else case.if_concrete(INSIDE)


def shifted_index(case: Case) -> str | None:
    name = callee(case.edit.subject)
    visits = [x for x in _touches(case.after) if x.buffer and x.buffer.name == name and case.is_here(x.node)]
    if not visits:
        return None
    if names_in(case.edit.node) and all(_is_guarded(touch.buffer, case) for touch in visits):  # Not a literal.
        return GUARDED
    if any(touch.is_outside for touch in visits):
        return None
    axis = indices(case.edit.subject).index(case.edit.node)
    return LOADED if any(touch.corner[axis : axis + 1] == (None,) for touch in visits) else case.if_concrete(INSIDE)


def dropped_initialization(case: Case) -> str | None:
    kernel, dropped, name = case.kernel, case.edit.node, case.edit.detail
    if isinstance(dropped, ast.Expr) and name in [param.arg for param in kernel.function.args.args]:
        return ARGUMENT
    uses = [x for x in kernel.nodes if isinstance(x, ast.Name) and x.id == name and isinstance(x.ctx, ast.Load)]
    for use in sorted(uses, key=lambda use: use.lineno):
        statement = next(outer for outer in kernel.ancestors(use) if isinstance(outer, ast.stmt))
        is_hint = isinstance(statement, ast.Expr) and callee(statement.value).startswith(
            ("T.annot", "T.reads", "T.writes")
        )
        if dropped not in kernel.ancestors(use) and not is_hint:
            is_sure = _arms_around(use, kernel) <= _arms_around(dropped, kernel)
            return OVERWRITTEN if is_sure and _sets(statement, name) else None
    return UNUSED if uses else None


def _arms_around(node: ast.AST, kernel: Kernel) -> set[tuple[ast.If, bool]]:
    chain = [node, *kernel.ancestors(node)]
    return {(outer, inner in outer.body) for inner, outer in pairwise(chain) if isinstance(outer, ast.If)}


def _sets(statement: ast.stmt, name: str) -> bool:
    """Whether it writes a whole tile, or the element of its loops, without reading the buffer."""
    match statement:
        case ast.Assign([ast.Subscript(ast.Name(target)) as element], value):
            is_plain = all(isinstance(index, ast.Name | ast.Constant) for index in indices(element))
            return target == name and is_plain and name not in names_in(value)
        case ast.Expr(ast.Call(_, args, keywords) as call):
            flags = {keyword.arg: ast.unparse(keyword.value) for keyword in keywords}
            op = callee(call)
            at = 0 if op in ("T.clear", "T.fill") else None
            if op == "T.copy" or (op.startswith("T.reduce") and flags.get("clear", "True") == "True"):
                at = 1
            elif "gemm" in op and flags.get("clear_accum", "False") != "False":
                at = 2
            return at is not None and [ast.unparse(arg) for arg in args[at : at + 1]] == [name]
    return False


def broken_reduction(case: Case) -> str | None:
    if isinstance(case.edit.subject, ast.For):
        declaration = case.kernel.buffers[case.edit.detail]
        if callee(declaration) == "T.alloc_reducer":
            return REDUCER
        ranges = list(case.nodes(ir.For))
        stays_serial = _stores_only_locals if case.kernel.is_tilelang else _is_in_gpu_thread
        if ranges and all(stays_serial(function, loop) for function, loop in ranges):
            return IN_TURN
    else:
        at = int(case.edit.detail)
        ranges = [(f, axis) for f in case.before for axis in [x for g, x in case.nodes(ir.Axis) if g is f][at : at + 1]]
    lengths = {(trial.value(x.start), trial.value(x.stop)) for f, x in ranges for trial in [Trial(f, 0, True)]}
    return ONE_TURN if lengths == {(0, 1)} else None


def _is_in_gpu_thread(function: ir.PrimFunc, loop: ir.Node) -> bool:
    """There TVM emits the same CUDA for `T.parallel` as for `T.serial`."""
    threads = (x for x in ir.walk(function.body) if isinstance(x, ir.For) and x.thread.startswith("threadIdx"))
    return any(inner is loop for outer in threads for inner in ir.walk(outer.body))


def _stores_only_locals(_: ir.PrimFunc, loop: ir.For) -> bool:
    """TileLang deals out a `T.Parallel` only if it uses a fragment, or writes or points at more than local memory."""
    for node in ir.walk(loop):
        match node:
            case ir.Opaque() | ir.Region() | ir.BufferField() | ir.For(kind=ir.LoopKind.TILE) | ir.Jump():
                return False
            case ir.Load(buffer=buffer) if buffer.scope == ir.FRAGMENT:
                return False
            case ir.Store(buffer=buffer) if buffer.scope not in _LOCAL:
                return False
            case ir.Load() | ir.Store() if node.buffer.scope in _LOCAL and loop.var in ir.walk(node.indices):
                return False  # Newer releases reject that.
            case ir.Evaluate() if any(isinstance(x, ir.Load) and x.buffer.scope not in _LOCAL for x in ir.walk(node)):
                return False
            case ir.Call(op=op) if op.startswith("T.atomic"):
                return False
    return True


def plain_atomic(case: Case) -> str | None:
    """Two workers are compared by moving one parallel index at a time."""
    launches = [x for x in ir.walk(tuple(f.body for f in case.before)) if isinstance(x, ir.Launch)]
    is_in_loop = any(
        isinstance(x, ast.For) and callee(x.iter) == "T.Parallel" for x in case.kernel.ancestors(case.edit.node)
    )
    if launches and all(x.on_cpu and _CPU_DIALECT in x.span.source.text for x in launches) and not is_in_loop:
        return ON_CPU
    visits = []
    for function, call in case.nodes(ir.Call):
        if not (call.op.startswith("T.atomic") and call.args) or id(function) not in map(id, case.before[:_MAX_RUN]):
            continue
        is_tile = any(isinstance(operand, ir.Region) for operand in call.args)
        workers: dict[tuple[int | None, ...], set[object]] = {}
        for number, moved in product(range(_COLLISION_TRIALS), (None, *_parallel_variables(function))):
            for touch in Trial(function, number, moved=moved).touches:
                if touch.node is call.args[0] and touch.buffer:
                    visits.append(touch)
                    owner = () if touch.buffer.scope == "global" else touch.block
                    worker = touch.block, touch.worker, () if is_tile else touch.thread
                    workers.setdefault((*owner, *touch.corner), set()).add(worker)
        if any(len(group) > 1 and None not in corner for corner, group in workers.items()):
            return None
    if any(None in touch.corner for touch in visits):
        return LOADED
    return case.if_concrete(DISJOINT) if visits else None


def _parallel_variables(function: ir.PrimFunc) -> Iterator[ir.Var]:
    for node in ir.walk(function.body):
        if isinstance(node, ir.Launch):
            yield from (*node.block_vars, *node.thread_vars)
        elif isinstance(node, ir.For) and node.kind not in SERIAL:
            yield node.var


def flipped_transpose(case: Case) -> str | None:
    is_square = []
    for function, call in case.nodes(ir.Call):
        if "gemm" in call.op and len(call.args) >= 3:
            operand, trial = call.args[int(case.edit.detail)], Trial(function, 0, distinct_sizes=True)
            if not isinstance(operand, ir.Region | ir.Load):
                return None
            slices = [x for x in operand.indices or () if isinstance(x, ir.Slice)]
            sizes = [ir.Binary(x.stop.dtype, "-", x.stop, x.start) for x in slices] or operand.buffer.shape or ()
            last = [trial.value(size) for size in sizes[-2:]]
            is_square.append(len(last) == 2 and last[0] == last[1] is not None)
    return SQUARE if is_square and all(is_square) else None


def halved_tile(case: Case) -> str | None:
    name = case.edit.detail
    if not case.after or _newly_outside(case):
        return None
    for node in ir.walk(tuple(function.body for function in case.after)):
        uses = [x for x in ir.children(node) if isinstance(x, ir.Region | ir.BufferField) and x.buffer.name == name]
        if not uses or isinstance(node, ir.Block | ir.Table):
            continue
        op = getattr(node, "op", "")
        is_alone = op in _COPIES and any(isinstance(operand, ir.Load) for operand in node.args[:2])
        if not (is_alone or op in ("T.clear", "T.fill") or op.endswith("_layout")):
            return None
    visits = [touch for touch in _touches(case.after) if touch.buffer and touch.buffer.name == name]
    return None if any(None in touch.corner for touch in visits) else case.if_concrete(SMALLER)


CRITERIA: dict[str, Callable[[Case], str | None]] = {
    "loop one too long": long_loop,
    "index shifted by one": shifted_index,
    "dropped T.init or T.clear": dropped_initialization,
    "reduction spatial or parallel": broken_reduction,
    "atomic made plain": plain_atomic,
    "flipped transpose": flipped_transpose,
    "halved shared tile": halved_tile,
}
