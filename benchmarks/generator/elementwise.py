"""Kernels that compute each element from those at the same place."""

from collections.abc import Callable, Sequence

from benchmarks.generator import expressions
from benchmarks.generator.draft import BYTE_FLOATS, COMMON_FLOATS, FLOATS, INTEGERS, SIGNED, Draft, cast

ANY, POSITIVE, UNIT = "{}", "T.abs({}) + T.{dtype}(0.125)", "{} * T.{dtype}(0.4375)"
FUNCTIONS = {  # Each with what brings an input into its domain.
    **dict.fromkeys(["exp", "exp2", "exp10", "sigmoid", "tanh", "erf", "sin", "cos", "tan", "atan"], ANY),
    **dict.fromkeys(["sinh", "cosh", "asinh", "floor", "ceil", "trunc", "round", "nearbyint"], ANY),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "rsqrt"], POSITIVE),
    **dict.fromkeys(["asin", "acos", "atanh"], UNIT),
}
COMMON_FUNCTIONS = ("exp", "exp2", "sigmoid", "tanh", "log", "log2", "sqrt", "rsqrt", "erf")


def map_elements(k: Draft, sources: Sequence[str], target: str, value: Callable[..., str]) -> None:
    """Stores `value` of the elements of tensors with the types `sources`, by one of the ways to write such a loop."""
    tile = k.pick(128, 256, 512)
    size = k.size(tile)
    names = [k.tensor("ABC"[number], dtype, size) for number, dtype in enumerate(sources)]
    k.tensor("Out", target, size)
    way = k.pick("global", "global", "fragment", "shared", "thread", "vector")

    def store(index: str) -> None:
        k.write(f"Out[{index}] = {value(*(f'{name}[{index}]' for name in names))}")

    with k.launch(2, threads={"thread": tile, "vector": tile // 4}.get(way, k.pick(32, 64, 128))):
        if way == "global":
            with k.under(f"for i in T.Parallel({tile})"):
                store(f"bx * {tile} + i")
        elif way == "thread":
            k.write(f"i = bx * {tile} + T.get_thread_binding()")
            with k.under(f"if i < {size}"):
                store("i")
        elif way == "vector":
            k.write(f"first = bx * {tile} + T.get_thread_binding() * 4")
            with k.under("for v in T.vectorized(4)"):
                store("first + v")
        else:
            for name, dtype in zip([*names, "Out"], [*sources, target], strict=True):
                k.allocate(name.lower(), way, dtype, tile)
            for name in names:
                k.write(f"T.copy({name}[bx * {tile}], {name.lower()})")
            with k.under(f"for i in T.Parallel({tile})"):
                k.write(f"out[i] = {value(*(f'{name.lower()}[i]' for name in names))}")
            k.write(f"T.copy(out, Out[bx * {tile}])")


def integer_arithmetic(k: Draft) -> None:
    dtype = k.pick(*INTEGERS)
    sources = [dtype, dtype, k.pick(dtype, dtype, k.pick(*INTEGERS))]
    target = k.pick(dtype, dtype, "int32", "int64")
    map_elements(k, sources, target, lambda *operands: expressions.integer(k, operands, dtype, k.pick(2, 3)))


def float_arithmetic(k: Draft) -> None:
    dtype = k.pick(*FLOATS, *COMMON_FLOATS)
    sources = [dtype, dtype, k.pick(dtype, dtype, "float32")]
    scalars = [k.scalar("alpha", "float32")] if k.maybe(0.2) else []
    target = k.pick(dtype, dtype, "float32")
    map_elements(k, sources, target, lambda *each: expressions.floating(k, [*each, *scalars], dtype, k.pick(2, 3)))


def maths(k: Draft) -> None:
    dtype = k.pick(*COMMON_FLOATS, "float32")
    inner = k.pick(dtype, dtype, "float32")
    if k.maybe(0.2):
        k.pass_configs["tl.enable_fast_math"] = True

    def value(*operands: str) -> str:
        a, b = (each if inner == dtype else cast(each, inner) for each in operands)
        name, base = k.pick(k.pick(*FUNCTIONS), k.pick(*COMMON_FUNCTIONS)), POSITIVE.format(b, dtype=inner)
        call = f"T.{name}({FUNCTIONS[name].format(a, dtype=inner)})"
        binary = k.pick(f"T.pow({base}, {k.pick(a, 2, 3)})", f"T.fmod({a}, {base})", f"T.copysign({a}, {b})")
        return k.pick(call, call, call, f"{b} * {call}", f"{call} / ({base})", binary)

    map_elements(k, [dtype, dtype], dtype, value)


def casts(k: Draft) -> None:
    types = (*INTEGERS, *FLOATS, *COMMON_FLOATS, *BYTE_FLOATS)
    chain = [k.pick(*types), *(k.pick(*types, "bool") for _ in range(k.pick(0, 0, 1))), k.pick(*types)]
    scale = k.pick(1, 60) if any(each in INTEGERS for each in chain) else k.pick(1, 300, 40000, 1e-5)

    def value(element: str) -> str:
        source = chain[0]
        if source in FLOATS and scale != 1:
            element = f"{element} * T.{source}({scale})"
        for position, target in enumerate(chain[1:], 2):
            if "float" in source and target in INTEGERS:  # C leaves a value out of range undefined.
                low = -100 if target in SIGNED else 0
                element = cast(f"T.clamp({cast(element, 'float32')}, {low}.0, 100.0)", source)
            if position < len(chain) or k.maybe():  # A store converts too.
                element = cast(element, target)
            source = target
        return element

    map_elements(k, chain[:1], chain[-1], value)


def bit_patterns(k: Draft) -> None:
    """The idioms of quantized kernels."""
    float_type = k.pick(*COMMON_FLOATS)
    word, shift = ("uint32", 23) if float_type == "float32" else ("uint16", 10 if float_type == "float16" else 7)
    packed, field = k.pick("uint8", "int8", "uint32", "int32"), k.pick(2, 4)
    sources, target, value = k.pick(
        ([float_type], "int32", f'T.reinterpret({{0}}, "{word}") >> {shift}'),
        (
            [float_type],
            float_type,
            f'T.reinterpret(T.cast(T.reinterpret({{0}}, "{word}") & 0x7FF0, "{word}"), "{float_type}")',
        ),
        (["uint8"], "float32", 'T.reinterpret(T.cast(({0} & 31) + 112, "uint32") << 23, "float32")'),
        ([packed, float_type], float_type, f'T.cast(({{0}} >> {field}) & {2**field - 1}, "{float_type}") * {{1}}'),
        ([packed, float_type], float_type, f'(T.cast({{0}} & 15, "{float_type}") - 8) * {{1}}'),
        (["uint8", "uint8"], "uint8", "({0} & 15) | ({1} << 4)"),
        ([float_type], "int8", 'T.cast(T.clamp(T.round(T.cast({0}, "float32") * 80), -128, 127), "int8")'),
        ([k.pick("uint32", "uint64")], "int32", "T.popcount({0})"),
        ([k.pick("int32", "uint32")], "int32", "T.clz({0})"),
        ([float_type, float_type], "bool", "{0} < {1}"),
        (["bool", float_type], float_type, f"T.if_then_else({{0}}, {{1}}, -T.infinity('{float_type}'))"),
    )
    map_elements(k, sources, target, value.format)


def extremes(k: Draft) -> None:
    """Floats made of random bits: huge, subnormal, infinite or NaN. A GPU saturates them into integers."""
    dtype = k.pick(*COMMON_FLOATS, "float16", "float8_e4m3fn", "float8_e5m2")
    word = {"float32": "uint32", "float16": "uint16", "bfloat16": "uint16"}.get(dtype, "uint8")
    kind = "cast" if dtype in BYTE_FLOATS else k.pick("cast", "arithmetic", "function", "function")
    target = k.pick(*FLOATS, *BYTE_FLOATS, "int32", "uint32", "int64") if kind == "cast" else dtype
    if k.maybe(0.15):
        k.pass_configs["tl.enable_fast_math"] = True

    def value(*words: str) -> str:
        operands = [f'T.reinterpret({each}, "{dtype}")' for each in words]
        if kind == "arithmetic":
            return expressions.floating(k, operands, dtype, k.pick(1, 2))
        return cast(operands[0], target) if kind == "cast" else f"T.{k.pick(*FUNCTIONS)}({operands[0]})"

    map_elements(k, [word, word], target, value)


FAMILIES = (*[integer_arithmetic, float_arithmetic, maths, casts, extremes] * 2, bit_patterns)
