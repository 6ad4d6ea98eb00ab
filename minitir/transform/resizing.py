"""Which uses of a buffer would mean something else if it were larger."""

from __future__ import annotations

from minitir.analysis.facts import Facts
from minitir.ir import Buffer, BufferField, Expr, Slice, View
from minitir.ir.quoting import quote
from minitir.model.bindings import BufferUse
from minitir.model.sites import Site

FILLS = frozenset({"T.fill", "T.clear"})  # They take a whole buffer, and suit one of any size.


def obstacle_to_growth(buffer: Buffer, shape: tuple[Expr, ...], facts: Facts) -> str:
    """Why the elements that the kernel names would be others under the new `shape`; empty if they would not."""
    uses = facts.bindings.buffer_uses.get(buffer, [])
    grown = [axis for axis, (old, new) in enumerate(zip(buffer.shape or (), shape, strict=True)) if old != new]
    if buffer.strides:
        return f"`{buffer.name}` has strides of its own, which a new size would not fit"
    # A pointer sees where the elements lie, and that changes with any axis but the first.
    is_indexed = any(not isinstance(use.node, BufferField) for use in uses)
    if any(axis > 0 for axis in grown) and is_indexed and any(is_flat(use, facts) for use in uses):
        return f"`{buffer.name}` is used through a pointer or a view, which would see its rows grow"
    for use in uses if facts.semantics.wraps_negative_indices else ():
        context = facts.flow.place_of(use).context
        for axis, index in enumerate(getattr(use.node, "indices", None) or ()):
            for end in (index.start, index.stop) if isinstance(index, Slice) else (index,):
                if axis in grown and context.proves(context.term(end) < 0):
                    return f"the index {quote(end)} counts from the end of `{buffer.name}`, which would move"
    return ""


def is_flat(use: Site[BufferUse], facts: Facts) -> bool:
    """Whether it takes the buffer's memory, and not its elements."""
    is_viewed = use.parent is not None and isinstance(use.parent.node, View)
    is_pointed_at = any(
        access.buffer == use.node.buffer and access.site.holds(use) and access.region is None
        for access in facts.accesses
    )
    return is_viewed or is_pointed_at or isinstance(use.node, BufferField)
