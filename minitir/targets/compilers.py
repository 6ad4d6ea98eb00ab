"""The compilers whose reading of a kernel minitir can follow, and how they differ."""

from __future__ import annotations

from enum import Enum
from typing import Literal, NamedTuple

Dialect = Literal["tir", "tirx", "tilelang", "relax"]
Hardware = Literal["nvidia", "cpu", "other"]


class Engine(Enum):
    """How a compiler turns the body of a kernel into IR."""

    LET = "let parser"  # Walks the syntax tree, and binds immutable values.
    MUTABLE = "mutable parser"  # The same, but a plain assignment makes a mutable scalar.
    TRACER = "tracer"  # Runs the body once as Python, and records what it builds.


class Semantics(NamedTuple):
    """What a compiler does with a kernel after parsing. Rules test these, never a compiler's name."""

    hardware: Hardware = "nvidia"  # Of its GPU code or `T.Kernel`s, as far as the file says.
    has_tile_loops: bool = False
    solves_linear_sizes: bool = False  # A dimension `n + 1` determines `n`.
    seals_blocks: bool = False  # A block with axes may not use outer loop variables.
    needs_plain_slice_length: bool = False  # It cannot see through a mutable scalar in a slice.
    guards_global_accesses: bool = False
    guards_innermost_loops_only: bool = False  # It leaves the global accesses elsewhere unguarded.
    widens_offsets: bool = False  # It computes a large buffer's offsets in 64 bits, whatever the type of its shape.
    wraps_negative_indices: bool = False
    verifies_variables: bool = False  # It rejects an unbound variable even where lowering would drop the use.
    has_flat_lets: bool = False  # A let outlives a `with`, and one that loads nothing is inlined.
    completes_regions: bool = False  # In a region, the axes that a subscript leaves out are taken whole.
    converts_loop_bounds: bool = False  # `range` takes a float.
    compacts_allocations: bool = False  # It shrinks a buffer to what is accessed, and bounds sizes over loops.
    infers_local_regions: bool = False  # A block's inferred regions take in what it allocates in place, and fail.
    checks_block_sizes: bool = False  # The size of a block's buffer may not read memory, nor lack a constant bound.
    unrolls_lazily: bool = False  # `T.unroll` is only a hint to the C compiler, unless it is `explicit`.
    checks_tile_nests: bool = False  # It forbids a statement between `T.Parallel`s, and a tile operation in one.
    has_partial_barriers: bool = False  # A barrier in a branch of whole warps waits for those warps alone.
    checks_vector_loops: bool = False  # A `T.vectorized` whose lanes would collide is made serial.
    resizes_by_repeating: bool = False  # Enlarging an image by a whole factor ignores the rounding method.
    rounds_ties_to_even: bool = False  # In `T.round` and `R.round`. Otherwise a tie goes away from 0.
    checks_local_indices: bool = False  # It forbids the variable of a `T.Parallel` in the index of a local buffer.
    takes_number_operands: bool = False  # `R.add(x, 1.0)` is allowed, though `x + 1.0` is not.


class Compiler(NamedTuple):
    package: Literal["tvm", "tilelang"]
    version: str
    dialect: Dialect  # Of its `T.prim_func`s.
    engine: Engine
    semantics: Semantics

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    def __hash__(self) -> int:
        return hash(self.version)  # It is in the key of every look-up of an intrinsic.


_TIR = Semantics(seals_blocks=True, compacts_allocations=True, resizes_by_repeating=True)
_TIRX = _TIR._replace(verifies_variables=True, resizes_by_repeating=False, rounds_ties_to_even=True)
_MUTABLE_TIRX = _TIRX._replace(
    completes_regions=True,
    infers_local_regions=True,
    converts_loop_bounds=True,
    checks_block_sizes=True,
    takes_number_operands=True,
)
_TILELANG = Semantics(
    has_tile_loops=True,
    guards_global_accesses=True,
    widens_offsets=True,
    has_partial_barriers=True,
    checks_vector_loops=True,
)
_TRACED_TILELANG = _TILELANG._replace(solves_linear_sizes=True, wraps_negative_indices=True, checks_tile_nests=True)

TVM_0_17 = Compiler("tvm", "0.17", "tir", Engine.LET, _TIR)
TVM_0_22 = Compiler("tvm", "0.22", "tir", Engine.LET, _TIR)
TVM_0_25 = Compiler("tvm", "0.25", "tirx", Engine.LET, _TIRX)
TVM_0_27 = Compiler("tvm", "0.27", "tirx", Engine.MUTABLE, _MUTABLE_TIRX)
TILELANG_0_1_6 = Compiler(
    "tilelang",
    "0.1.6",
    "tilelang",
    Engine.LET,
    _TILELANG._replace(needs_plain_slice_length=True, guards_innermost_loops_only=True),
)
TILELANG_0_1_7 = Compiler("tilelang", "0.1.7", "tilelang", Engine.TRACER, _TRACED_TILELANG)
TILELANG_0_1_16 = Compiler(
    "tilelang",
    "0.1.16",
    "tilelang",
    Engine.TRACER,
    _TRACED_TILELANG._replace(
        has_flat_lets=True, unrolls_lazily=True, checks_local_indices=True, rounds_ties_to_even=True
    ),
)

# Newest first within each package.
COMPILERS = (TVM_0_27, TVM_0_25, TVM_0_22, TVM_0_17, TILELANG_0_1_16, TILELANG_0_1_7, TILELANG_0_1_6)
