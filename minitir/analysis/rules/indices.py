"""The number and type of the indices in a subscript."""

from __future__ import annotations

from collections.abc import Iterator

from minitir.analysis.facts import Facts
from minitir.analysis.registry import rule
from minitir.analysis.wording import explain_type
from minitir.diagnostics.findings import Finding, Severity, first_span, label
from minitir.diagnostics.phrases import counted
from minitir.ir import Binary, Block, Buffer, Call, Expr, Load, Node, Opaque, Region, Slice, Store, View, walk
from minitir.ir.quoting import quote, written
from minitir.model.sites import Site


def _subscripts(facts: Facts) -> Iterator[tuple[Site[Node], Buffer, tuple[Expr | Slice, ...]]]:
    for buffer, uses in facts.bindings.buffer_uses.items():
        for use in uses:
            node = use.node
            if isinstance(node, (Load, Store, Region)) and node.indices is not None and not _is_judged_elsewhere(use):
                yield use, buffer, node.indices


def _is_judged_elsewhere(use: Site[Node]) -> bool:
    """Whether the subscript is part of text that was not understood, or the load that `A[i] += 1` adds to its store."""
    parent = use.parent
    if parent is None or isinstance(parent.node, Opaque):
        return True
    store = parent.parent and parent.parent.node
    return isinstance(store, Store) and store.span.start == use.node.span.start and store.span.end > 0


@rule("rank-mismatch", Severity.ERROR)
def rank_mismatch(facts: Facts) -> Iterator[Finding]:
    """A subscript does not have one index for each dimension of its buffer.

    Unlike in NumPy, `A[i]` is not a row of a matrix. Only TVM 0.27 completes such a subscript, and only as a region.

    Faulty:
        @T.prim_func
        def first_column(A: T.Buffer((8, 4), "float32"), out: T.Buffer((8,), "float32")):
            for i in range(8):
                out[i] = A[i]
    Correct:
        @T.prim_func
        def first_column(A: T.Buffer((8, 4), "float32"), out: T.Buffer((8,), "float32")):
            for i in range(8):
                out[i] = A[i, 0]
    """
    for use, buffer, indices in _subscripts(facts):
        if buffer.shape is None or len(indices) == len(buffer.shape):
            continue
        missing = len(buffer.shape) - len(indices)
        is_region = isinstance(use.node, Region) or (
            isinstance(use.node, Load) and use.parent is not None and isinstance(use.parent.node, (Block, View, Call))
        )
        if missing > 0 and is_region and facts.semantics.completes_regions:
            continue
        cure = "give one index for each dimension"
        if missing > 0 and is_region:
            cure += f"; for whole rows, write `{buffer.name}[{', '.join([*map(written, indices), *':' * missing])}]`"
        yield Finding(
            use.node.span,
            f"`{buffer.name}` has {counted(len(buffer.shape), 'dimension')},"
            f" but this gives it {counted(len(indices), 'index', 'indices')}",
            cure,
            label(buffer.span, f"`{buffer.name}` is declared here"),
        )


@rule("non-integer-index", Severity.ERROR)
def non_integer_index(facts: Facts) -> Iterator[Finding]:
    """An index is not an integer.

    The parsers accept it, and code generation fails without naming a line. `T.floor` and `T.round` still give floats.

    Faulty:
        @T.prim_func
        def sample(curve: T.Buffer((8,), "float32"), at: T.Buffer((1,), "float32")):
            at[0] = curve[T.floor(at[0])]
    Correct:
        @T.prim_func
        def sample(curve: T.Buffer((8,), "float32"), at: T.Buffer((1,), "float32")):
            at[0] = curve[T.Cast("int32", T.floor(at[0]))]
    """
    for use, buffer, indices in _subscripts(facts):
        parts = [part for index in indices for part in ((index.start, index.stop) if type(index) is Slice else [index])]
        for part in parts:
            if isinstance(part, Expr) and part.dtype.kind in ("float", "handle") and part.dtype.is_certain:
                divides = "/" in part.span.text.replace("//", "") or any(
                    isinstance(node, Binary) and node.op == "/" for node in walk(part)
                )
                cure = f'convert it with `T.Cast("int32", {written(part)})`'
                yield Finding(
                    first_span(part.span, use.node.span),
                    f"the index {quote(part)} into `{buffer.name}` is {part.dtype}, not an integer",
                    f"divide with `//`, or {cure}" if divides else cure,
                    explain_type(part, facts.bindings),
                )
                break
