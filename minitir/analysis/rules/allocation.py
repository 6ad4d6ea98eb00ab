"""Buffers that a kernel allocates."""

from __future__ import annotations

import re
from collections.abc import Iterator

from minitir.analysis.facts import Facts
from minitir.analysis.registry import rule
from minitir.analysis.sizes import varying_input
from minitir.analysis.wording import explain_input
from minitir.arith import atoms, linear, linear_atoms
from minitir.diagnostics.findings import Finding, FixRequest, Severity, first_span
from minitir.diagnostics.phrases import nearest_spelling
from minitir.diagnostics.source import Span
from minitir.ir import FRAGMENT, Alloc, Expr, For, Let, Load, LoopKind, Node, Region, Store, Var, View, walk
from minitir.ir.quoting import quote
from minitir.model.bindings import BufferUse, hoisting_target, inputs
from minitir.model.loops import THREAD_LOOPS, runs_on_gpu
from minitir.model.scopes import STATIC_MEMORIES, STATIC_SHARED
from minitir.model.sites import Site

_WORKER_LOOPS = THREAD_LOOPS | {LoopKind.PARALLEL}


@rule("unused-buffer", Severity.WARNING)
def unused_buffer(facts: Facts) -> Iterator[Finding]:
    """A buffer is allocated and never used.

    The compiler drops it, but it is often the trace of a mistake: the code that was meant to use it names another
    buffer. A name that starts with `_` is left alone.

    Faulty:
        @T.prim_func
        def negate(A: T.Buffer((8,), "float32")):
            spare = T.alloc_buffer((8,), "float32")
            for i in range(8):
                A[i] = -A[i]
    Correct:
        @T.prim_func
        def negate(A: T.Buffer((8,), "float32")):
            for i in range(8):
                A[i] = -A[i]
    """
    for site in facts.sites(Alloc):
        buffer = site.node.buffer
        if buffer in facts.bindings.buffer_uses or buffer.name.startswith("_"):
            continue
        span = first_span(site.node.span, buffer.span)
        is_named = any(_is_named_later(buffer.name, each) for each in _with_calls(span))
        if not is_named and not _is_misspelt(buffer.name, facts):
            yield Finding(span, f"`{buffer.name}` is allocated but never used", "remove the allocation")


def _with_calls(span: Span | None) -> Iterator[Span]:
    while span is not None:
        yield span
        span = span.call


def _is_named_later(name: str, span: Span) -> bool:
    """Whether the rest of the Python function mentions `name`: on a host path not taken, or in text not read."""
    text = span.source.text
    above = text[: span.start].split("\n")
    depth = len(above[-1]) - len(above[-1].lstrip())
    for line in reversed(above):
        code = line.lstrip()
        if code and not code.startswith(("#", ")")) and len(line) - len(code) < depth:
            depth = len(line) - len(code)
            if code.startswith("def "):
                break
    rest = re.split(rf"\n[ \t]{{0,{depth}}}[^\s#)]", text[span.end :], maxsplit=1)[0]
    return re.search(rf"(?<![\w.]){re.escape(name)}\b(?!\s*=[^=])", re.sub("#.*", "", rest)) is not None


def _is_misspelt(name: str, facts: Facts) -> bool:
    """Whether a name reported as undefined was probably meant to be this one."""
    undefined = [finding.span.text for finding in facts.recorded("undefined-name")]
    return bool(undefined) and nearest_spelling(name, undefined) is not None


@rule("dynamic-alloc", Severity.ERROR)
def dynamic_alloc(facts: Facts) -> Iterator[Finding]:
    """A buffer's size is not known where the compiler allocates it.

    The compilers move each allocation out of its loops, to the start of the kernel or of the parallel task. A size that
    is read from memory in a loop has no value there. TVM replaces a plain loop variable by its largest value, and
    TileLang does not. On a GPU, registers and static shared memory need a constant size.

    Faulty:
        @T.prim_func
        def rows(lengths: T.Buffer((8,), "int32"), A: T.Buffer((8, 64), "float32")):
            for i in range(8):
                with T.block("row"):
                    row = T.alloc_buffer((lengths[i],), "float32")
                    for j in range(lengths[i]):
                        row[j] = A[i, j]
    Correct:
        @T.prim_func
        def rows(lengths: T.Buffer((8,), "int32"), A: T.Buffer((8, 64), "float32")):
            for i in range(8):
                with T.block("row"):
                    row = T.alloc_buffer((64,), "float32")
                    for j in range(lengths[i]):
                        row[j] = A[i, j]
    """
    for site in facts.sites(Alloc):
        if finding := unallocatable(site, facts):
            yield finding


def unallocatable(site: Site[Alloc], facts: Facts) -> Finding | None:
    """Why the compiler cannot make this allocation, if it cannot. It drops an unused one before it would fail."""
    buffer = site.node.buffer
    uses = facts.bindings.buffer_uses.get(buffer)
    if not uses:
        return None
    fix = FixRequest("bound-allocation", (facts, site))
    for axis, size in enumerate(buffer.shape or ()):
        varying = varying_input(size, facts.bindings)
        span, memory = first_span(site.node.span, buffer.span), STATIC_MEMORIES.get(buffer.scope)
        if varying and memory and any(map(runs_on_gpu, uses)) and _stays_dynamic(site, axis, uses, facts):
            message = f"`{buffer.name}` lives in {memory}, so its size must be a constant, but {quote(size)} is not"
            cure = "allocate a tile of constant size, and loop over the data one tile at a time"
            if buffer.scope == STATIC_SHARED:
                cure += ', or use `scope="shared.dyn"`'
            return Finding(span, message, cure, explain_input(varying, facts.bindings), fix=fix)
        cure = f"size `{buffer.name}` by an upper bound made of constants and the sizes in the signature"
        if late := _passed_by_hoisting(site, size, facts) or (varying and _late_input(site, size, facts)):
            message = f"the size of `{buffer.name}` depends on {quote(late)}, which has no value where it is allocated"
            return Finding(span, message, cure, explain_input(late, facts.bindings), fix=fix)
        if facts.semantics.compacts_allocations and (var := _unbounded_loop_variable(site, size, facts)):
            message = (
                f"the size of `{buffer.name}` changes with `{var.name}` and has no constant bound,"
                " so the compiler asks for the largest integer"
            )
            severity = None if facts.semantics.checks_block_sizes else Severity.WARNING
            return Finding(span, message, cure, explain_input(var, facts.bindings), severity, fix)
    return None


def _stays_dynamic(site: Site[Alloc], axis: int, uses: list[Site[BufferUse]], facts: Facts) -> bool:
    """Whether a run-time size is still there after the compiler has fitted the buffer to its accesses."""
    is_fragment = site.node.buffer.scope == FRAGMENT
    if not (facts.semantics.compacts_allocations or is_fragment):
        return True
    for use in uses:
        if is_fragment and isinstance(use.node, Region) and use.node.indices is None:
            return True
        if isinstance(use.node, (Load, Store)) and axis < len(use.node.indices):
            for atom in linear_atoms(linear(use.node.indices[axis], facts.bindings.values)):
                loop = facts.bindings.loop_of(atom) if isinstance(atom, Var) else None
                if loop is None or loop.node.kind in THREAD_LOOPS or not _has_open_extent(loop.node, facts):
                    continue
                if is_fragment or not all(map(loop.holds, uses)):  # Else the buffer can sink into the loop.
                    return True
    return False


def _has_open_extent(loop: For, facts: Facts) -> bool:
    """Whether the loop's length varies, and not just with outer loops, over which the compiler bounds it."""
    cause = varying_input(loop.stop, facts.bindings, loop.start)
    return cause is not None and facts.bindings.loop_of(cause) is None


def _passed_by_hoisting(site: Site[Alloc], size: Expr, facts: Facts) -> Expr | None:
    """A let that `size` names and that a hoisted allocation moves above. Even a constant one is then unbound."""
    for var in walk(size) if site.node.hoisted else ():
        if isinstance(var, Var) and (binder := facts.bindings.binder(var)) and isinstance(binder.node, Let):
            is_constant = not any(inputs(binder.node.value, facts.bindings))
            is_folded = is_constant and facts.semantics.traces_body
            if not is_folded and hoisting_target(site).holds(binder):
                return var
    return None


def _home(site: Site[Alloc], facts: Facts) -> Site[Node]:
    """What the compiler moves the allocation to the start of."""
    if not facts.semantics.compacts_allocations:
        return hoisting_target(site)
    workers = [loop for loop in site.inside(For) if loop.node.kind in _WORKER_LOOPS]
    return workers[0] if workers else facts.index.in_order[0]


def _late_input(site: Site[Alloc], size: Expr, facts: Facts) -> Expr | None:
    """A value in `size` that does not exist yet at the place to which the allocation moves."""
    bindings, home = facts.bindings, _home(site, facts)
    if not facts.semantics.compacts_allocations:
        return next((value for value in inputs(size, bindings) if _is_made_in(home, value, facts)), None)
    for leaf in atoms(linear(size)):
        for value in inputs(leaf, bindings):
            if isinstance(value, Load) and _is_loaded_late(value, site, home, facts):
                return value
            if isinstance(value, Var) and _is_kept_let(value, facts) and _is_made_in(home, value, facts):
                return value
    return None


def _is_kept_let(var: Var, facts: Facts) -> bool:
    """Whether `var` is a let that loads something. The compiler inlines the others."""
    binder = facts.bindings.binder(var)
    is_let = binder is not None and isinstance(binder.node, Let)
    return is_let and any(isinstance(value, Load) for value in inputs(var, facts.bindings))


def _is_loaded_late(load: Load, site: Site[Alloc], home: Site[Node], facts: Facts) -> bool:
    if site.node.hoisted and facts.semantics.checks_block_sizes and load in walk(site.node.buffer.shape):
        return True
    values = (value for value in inputs(load, facts.bindings) if value not in facts.bindings.values)
    return any(_is_made_in(home, value, facts) for value in values)


def _is_made_in(home: Site[Node], value: Var | Load, facts: Facts) -> bool:
    binder = facts.bindings.binder(value.buffer if isinstance(value, Load) else value)
    if binder is None or binder is home or not home.holds(binder):
        return False
    return not (isinstance(value, Load) and isinstance(binder.node, View))


def _unbounded_loop_variable(site: Site[Alloc], size: Expr, facts: Facts) -> Var | None:
    """A loop variable that the compiler replaces by a constant bound, where the only one is the largest integer."""
    bindings, home = facts.bindings, _home(site, facts)
    terms = [atom for atom in linear_atoms(linear(size, bindings.values)) if isinstance(atom, Var) and not atom.host]
    loops = [loop for var in terms if (loop := bindings.loop_of(var)) and _is_made_in(home, var, facts)]
    if not loops:
        return None
    ends = [atom for loop in loops for atom in linear_atoms(linear(loop.node.stop, bindings.values))]
    is_unbounded = any(
        isinstance(atom, Load) or (isinstance(atom, Var) and not atom.host and not bindings.loop_of(atom))
        for atom in (*terms, *ends)
    )
    return loops[0].node.var if is_unbounded else None
