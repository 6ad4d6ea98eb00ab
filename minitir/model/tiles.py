"""The operands of TileLang's tile operations, and their shapes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from minitir.analysis.wording import label, quote
from minitir.arith import simplify
from minitir.arith.context import Context
from minitir.arith.terms import Kind, Term
from minitir.diagnostics.findings import Label
from minitir.intrinsics import Reach, arguments
from minitir.intrinsics.operands import tile
from minitir.ir import Argument, Buffer, Call, Expr, Node, Slice
from minitir.ir.build import binary
from minitir.model.accesses import extents_of
from minitir.model.sites import Site

if TYPE_CHECKING:
    from minitir.analysis.facts import Facts


def _names(words: str) -> frozenset[str]:
    return frozenset(f"T.{word}" for word in words.split())


DENSE_GEMMS = _names(
    "gemm gemm_v1 gemm_v2 wgmma_gemm wgmma_mma tcgen05_gemm tcgen05_mma"
    " gemm_blockscaled mma_gemm_blockscaled tcgen05_gemm_blockscaled tcgen05_mma_blockscaled"
)
SPARSE_GEMMS = _names("gemm_sp gemm_sp_v2 wgmma_gemm_sp tcgen05_gemm_sp")
GEMMS = DENSE_GEMMS | SPARSE_GEMMS
REDUCTIONS = _names(
    "reduce reduce_sum reduce_max reduce_min reduce_absmax reduce_abssum reduce_bitand reduce_bitor reduce_bitxor"
)
SCANS = _names("cumsum cummax")
SHARED = frozenset({"shared", "shared.dyn"})
TENSOR_MEMORY = "shared.tmem"


class Tile(NamedTuple):
    operand: Node
    buffer: Buffer
    indices: tuple[Expr | Slice, ...] | None  # None: the whole buffer.
    starts: tuple[Term, ...]
    shape: tuple[Term, ...]
    is_corner: bool  # A point, which takes its shape from another operand.

    def __str__(self) -> str:
        return quote(self.operand) if self.indices is not None else f"`{self.buffer.name}`"

    def length(self, axis: int) -> str:
        """The length of an axis, in the author's names if it is no number."""
        if (value := self.shape[axis].value) is not None:
            return str(value)
        if self.indices is None:
            return str((self.buffer.shape or ())[axis])
        index = self.indices[axis]
        return str(simplify(binary("-", index.stop, index.start)) if isinstance(index, Slice) else index)

    @property
    def dimensions(self) -> str:
        return f"({', '.join(map(self.length, range(len(self.shape))))})"

    @property
    def declaration(self) -> tuple[Label, ...]:
        return label(self.buffer.span, f"`{self.buffer.name}` is declared here")


class TileCall(NamedTuple):
    site: Site[Call]
    given: Mapping[str, Argument]
    context: Context

    @property
    def op(self) -> str:
        return self.site.node.op

    def tile(self, *names: str) -> Tile | None:
        """The operand of the first of these parameters that the call has; None if its shape is not known."""
        for access in tile(next((self.given[name] for name in names if name in self.given), None)):
            if access.buffer is None or access.reach not in (Reach.REGION, Reach.CORNER):
                continue
            if extents := extents_of(access.buffer, access.indices, self.context):
                starts, shape = tuple(x.start for x in extents), tuple(x.length for x in extents)
                return Tile(access.operand, access.buffer, access.indices, starts, shape, access.reach is Reach.CORNER)
        return None

    def is_less(self, left: Term, right: Term) -> bool:
        """Whether that holds for all host values. A length that is known only at run time is an edge, and is not."""
        if left == right or any(leaf.kind is not Kind.HOST for leaf in left.leaves | right.leaves):
            return False
        if left.value is not None and right.value is not None:
            return left.value < right.value
        # Where nothing runs, everything is proved.
        return self.context.entails(left < right) and not self.context.proves(left >= right)

    def differ(self, left: Term, right: Term) -> bool:
        return self.is_less(left, right) or self.is_less(right, left)

    def may_differ(self, left: Term, right: Term) -> bool:
        """Whether it depends on host values alone, and no assertion makes them equal."""
        is_static = all(leaf.kind is Kind.HOST for leaf in left.leaves | right.leaves)
        return left != right and is_static and not self.context.proves(left.equals(right))


def tile_calls(facts: Facts, ops: Collection[str]) -> Iterator[TileCall]:
    for site in facts.sites(Call) if facts.semantics.has_tile_loops else ():
        if site.node.op in ops and site in facts.effects:
            yield TileCall(site, arguments(site.node, facts.function.compiler), facts.flow.place_of(site).context)
