"""The scalar operations of the flat form."""

from __future__ import annotations

from enum import Enum

UNFUSED = "unfused"  # As the parameter of a float operator: it rounds by itself, and joins no FMA.


class Op(str, Enum):
    """A member's value is Python's operator for it, or else its name in every target's prelude."""

    ADD, SUB, MUL, DIV, NEGATE = "+", "-", "*", "/", "negate"
    LT, LE, GT, GE, EQ, NE = "<", "<=", ">", ">=", "==", "!="
    BIT_AND, BIT_OR, BIT_XOR, SHL, SHR = "&", "|", "^", "<<", ">>"
    AND, OR, IF = "and", "or", "if"  # Only these leave operands unevaluated.
    NOT, SELECT, MIN, MAX = "not", "select", "minimum", "maximum"

    # Integers. Numba leaves the overflow of its own operators undefined, and raises on a divisor of 0.
    WRAPPING_ADD, WRAPPING_SUB, WRAPPING_MUL = "wrapping_add", "wrapping_sub", "wrapping_mul"
    FLOOR_DIV, FLOOR_MOD, TRUNC_DIV, TRUNC_MOD = "floor_divide", "floor_remainder", "truncdiv", "truncmod"
    UDIV, UREM, LOGICAL_SHR, AT_LEAST_ONE = "udiv", "urem", "logical_shift", "at_least_one"
    ABSOLUTE, POPCOUNT, LEADING_ZEROS = "absolute", "popcount", "leading_zeros"
    WRAP = "wrap"  # Its parameter is the width of a signed type.
    NONZERO, FITS_INT32 = "nonzero", "fits_int32"  # Checks.

    # Floats. The parameter of a conversion is "unsigned" if its integer is a `uint64`.
    F32, F64, TO_INT, F32_TO_ODD, SATURATE = "f32", "f64", "to_int", "f32_to_odd", "saturate"
    ROUND, ENCODE, DECODE = "round_to", "encode", "decode"  # Their parameter is a float type.
    CHOP = "chop"  # Rounds towards 0, to the precision of the float type that is its parameter.
    FLUSH = "flush"  # A subnormal `float32` becomes 0.
    LIBM = "libm"  # Its parameter is the function's name.
