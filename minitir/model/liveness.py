"""The values of a thread's own that are live into or out of a `T.Parallel`, so that its layout can be observed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from minitir import ir
from minitir.intrinsics.tile_ops import Fill
from minitir.model.kernel import Model
from minitir.model.participants import Uniformity, is_register
from minitir.model.sites import Site


def private_values(model: Model, loop: Site[ir.For]) -> Iterator[Site[Any]]:
    """The uses in the loop of what may differ from one thread to the next, whatever the iteration."""
    for site in model.index.below(loop):
        node = site.node
        if isinstance(node, ir.Call) and (effects := model.describe(node)):
            yield from [site] if effects.is_thread_dependent and not effects.is_atomic else ()
        elif isinstance(node, ir.Var) or (isinstance(node, ir.Load | ir.Store) and is_register(node.buffer, model)):
            binder = model.bindings.binder(node if isinstance(node, ir.Var) else node.buffer)
            if binder and not loop.holds(binder) and model.get(Uniformity).is_source(site):
                yield site


def is_temporary(model: Model, use: Site[Any], loop: Site[ir.For]) -> bool:
    """Whether it names a variable that each iteration sets before it reads it, and that is dead after the loop."""
    if isinstance(use.node, ir.Var | ir.Call):
        return False
    uses = [each for each in model.bindings.buffer_uses[use.node.buffer] if each.order > loop.order]
    after = [each for each in uses if not loop.holds(each)]
    return all(_starts_with_definition(model, each) for each in (uses, after) if each)


def _starts_with_definition(model: Model, uses: Sequence[Site[Any]]) -> bool:
    first = uses[0]
    user = first.parent and first.parent.node
    effects = model.describe(user) if isinstance(user, ir.Call) else None
    is_filled = effects is not None and isinstance(effects.operation, Fill)
    return (is_filled or isinstance(first.node, ir.Store)) and not any(map(first.holds, uses[1:]))
