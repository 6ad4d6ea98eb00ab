"""`reorder:BLOCK,LOOP,...`: permutes the loops around a block."""

from __future__ import annotations

from minitir.analysis.facts import Facts
from minitir.diagnostics.errors import MinitirError, suggestion
from minitir.ir import Block, For
from minitir.model.sites import Site
from minitir.transform.loop_order import loops_around, permute
from minitir.transform.outcomes import Outcome, Refusal, Unfit, loop_level


def reorder(facts: Facts, arguments: str) -> Outcome:
    block_name, *names = (word.strip() for word in arguments.split(","))
    if not names or not all(names):
        raise MinitirError("it needs a block and its loops in their new order, as in `reorder:update,j,i`")
    loop_level(facts)
    blocks = [site for site in facts.sites(Block) if site.node.name == block_name]
    if not blocks:
        known = [site.node.name for site in facts.sites(Block)]
        raise Unfit(f"it has no block `{block_name}`{suggestion(block_name, known)}")
    if len(blocks) > 1:
        raise Refusal(f"{len(blocks)} blocks are called `{block_name}`; give each its own name")
    for name in names:
        if names.count(name) > 1:
            raise Refusal(f"the loop `{name}` is named twice, but each loop can have only one place")
    around = loops_around(blocks[0])
    return permute(facts, around, [_loop_named(name, around, block_name) for name in names])


def _loop_named(name: str, around: list[Site[For]], block_name: str) -> Site[For]:
    found = [loop for loop in around if loop.node.var.name == name]
    if len(found) > 1:
        raise Refusal(f"{len(found)} loops around `{block_name}` are called `{name}`; give each its own name")
    if not found:
        listing = ", ".join(f"`{loop.node.var.name}`" for loop in around)
        raise Refusal(f"the block `{block_name}` has no loop `{name}`, {f'only {listing}' if around else 'nor any'}")
    return found[0]
