"""The names that the prelude has. They are known here, so that code can be written without loading Numba."""

from __future__ import annotations

import re

from minitir.codegen.flat.floats import LIBM

_OTHERS = (
    "f32 f64 i64 int64 inf nan is_true select minimum maximum absolute saturate udiv urem floor_divide floor_remainder"
    " truncdiv truncmod truncated logical_shift at_least_one popcount leading_zeros f32_to_odd advanced"
    " assume_no_overlap launch poll progress fail inside nonzero fits_int32 forget become pass_barrier next_block"
    " next_turn"
)
_WORDS = frozenset((*LIBM, *_OTHERS.split()))
_FAMILIES = re.compile(
    r"(wrap|wrapping|round|encode|decode|truncated|unsigned_to|stack|reserve|as|field|store_field|atomic|plain|call"
    r"|multiply|open|close)_\w+|(read|write|post|update)(_raced)?(_x\d+)?|\w+_array"
)


def has(name: str) -> bool:
    """A numbered name, such as `as_read_2`, is free, so that every variable can be given one."""
    return name in _WORDS or (_FAMILIES.fullmatch(name) is not None and not re.search(r"(?<!field)_\d+$", name))
