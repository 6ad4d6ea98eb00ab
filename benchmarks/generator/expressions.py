"""Random scalar expressions over given operands."""

from collections.abc import Sequence

from benchmarks.generator.draft import Draft, cast

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def integer(k: Draft, operands: Sequence[str], dtype: str, depth: int) -> str:
    """An expression of type `dtype`. Divisors are not zero, shifts are short, and products have a small factor."""
    if depth == 0:
        return k.pick(*operands)
    a, b = integer(k, operands, dtype, depth - 1), integer(k, operands, dtype, k.random.randrange(depth))

    def constant(*values: int) -> str:
        return k.pick("{}", f"T.{dtype}({{}})").format(k.pick(*values))

    divisor = k.pick(constant(2, 3, 7, 8, 10), f"(({b} & {constant(15)}) + {constant(1)})")
    if dtype.startswith("int") and k.maybe(0.2):
        divisor = k.pick(constant(-3, -4), f"(({b} & {constant(7)}) - {constant(9)})")
    select = k.pick("if_then_else", "if_then_else", "Select")
    count = k.pick(constant(1, 2, 4), f"({b} & {constant(3)})")
    return k.pick(
        f"({a} + {b})",
        f"({a} - {b})",
        f"({a} * {k.pick(constant(3, 5, 16), f'({b} & {constant(31)})')})",
        f"({a} {k.pick('//', '%')} {divisor})",
        f"T.{k.pick('truncdiv', 'truncmod', 'floordiv', 'floormod')}({a}, {divisor})",
        f"({a} {k.pick('&', '|', '^')} {k.pick(b, constant(15, 85, 113))})",
        f"({a} << {count})",
        f"({a} >> {count})",
        f"T.{k.pick('min', 'max')}({a}, {k.pick(b, constant(0, 9, 100))})",
        f"T.{select}({condition(k, operands)}, {cast(a, dtype)}, {cast(b, dtype)})",
        k.pick(f"(~{a})", f"T.abs({a})", f"(-{a})" if dtype.startswith("int") else f"(~{a})"),
        cast(cast(a, k.pick("int8", "uint8", "int16", "uint16")), dtype),
    )


def floating(k: Draft, operands: Sequence[str], dtype: str, depth: int) -> str:
    if depth == 0:
        return k.pick(*operands)
    a, b = floating(k, operands, dtype, depth - 1), floating(k, operands, dtype, k.random.randrange(depth))
    constant = k.pick("{}", f"T.{dtype}({{}})").format(k.pick(0.5, 0.1, 1.0, 3.0, 1.44269504, 2))
    return k.pick(
        f"({a} + {b})",
        f"({a} - {b})",
        f"({a} * {b})",
        f"({a} * {b} {k.pick('+', '-')} {k.pick(*operands)})",
        f"({k.pick(*operands)} {k.pick('+', '-')} {a} * {b})",
        f"({a} {k.pick('+', '-', '*', '/')} {constant})",
        f"({a} / (T.abs({b}) + {constant}))",
        f"T.{k.pick('min', 'max')}({a}, {k.pick(b, constant)})",
        f"T.if_then_else({condition(k, operands)}, {cast(a, dtype)}, {cast(b, dtype)})",
        k.pick(f"(-{a})", f"T.abs({a})", f"T.clamp({a}, -0.75, 1.25)"),
        cast(cast(a, k.pick("float16", "bfloat16", "float32")), dtype),
    )


def condition(k: Draft, operands: Sequence[str]) -> str:
    def comparison() -> str:
        left, right = k.random.sample([*operands], 2)
        return f"{left} {k.pick(*COMPARISONS)} {k.pick(right, right, 0, 1)}"

    first = comparison()
    return k.pick(first, first, f"({first} and {comparison()})", f"({first} or {comparison()})", f"(not {first})")
