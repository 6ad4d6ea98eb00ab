"""Every native operation has a form for a GPU, and a twin in Python that gives the same bits as on the CPU."""

import ctypes
import re
from itertools import product

import numpy as np
import pytest

from minitir.codegen.cpu import compiler, machine, vocabulary
from minitir.codegen.cuda import python_prelude, toolkit
from minitir.codegen.cuda.machine import Entry
from minitir.codegen.cuda.pointers import DirectPointer
from minitir.codegen.flat.floats import FORMATS, LIBM
from minitir.codegen.native import arithmetic, floats
from minitir.targets.architectures import architecture

NEAR_POWERS = [sign * (1 << bits) + step for bits in (7, 24, 31, 32, 53, 62) for sign in (1, -1) for step in (-1, 1)]
INTEGERS = [0, 1, -1, 2, -7, 255, (1 << 63) - 1, -(1 << 63), (1 << 60) + (1 << 36) + 1, *NEAR_POWERS]
FLOATS = [0.0, 0.5, 1.5, 2.5, 0.3, 1 + 2**-11, 1 + 3 * 2**-8, 7.0, 464.0, 65520.0, 2.0**63, 2.0**64, 3e38, 1e-40, 3e-8]
FLOATS = [sign * each for each in (*FLOATS, np.inf) for sign in (1, -1)] + [np.nan]
# By letter: the type of an operand, and its values.
OPERANDS = {
    "i": ("int64", INTEGERS),
    "n": ("int64", [each for each in INTEGERS if each]),
    "s": ("int64", [0, 1, 31, 63]),
    "c": ("int64", [*range(256), 0x7C00, 0x7E00, 0xFBFF, 0x3C01, 0x8001]),
    "f": ("float32", FLOATS),
    "d": ("float64", FLOATS),
    "u": ("float32", [0.5, -0.75, 0.999, 1.0, 2.5, 30.0, 0.0, np.inf, np.nan]),
    "p": ("float32", [448.0]),
}
UPDATES = [
    f"{action}_{dtype}"
    for dtype in ("int8", "uint16", "int32", "uint32", "int64", "float16", "bfloat16", "float32", "float64")
    for action in ("add", *(("umax", "umin", "xor") if "uint" in dtype else ("max", "min")))
]
# An operation, its operands, and its result.
SIGNATURES = [
    *((name, "i", "i") for name in ("i64", "wrap_int4", "wrap_int32", "at_least_one", "absolute")),
    *((name, "i", "i") for name in ("popcount", "leading_zeros")),
    *((f"wrapping_{name}", "ii", "i") for name in ("add", "sub", "mul")),
    *((name, "ii", "i") for name in ("truncdiv", "truncmod", "minimum", "maximum")),
    *((name, "in", "i") for name in ("udiv", "urem")),
    *((name, "ff", "f") for name in ("minimum", "maximum")),
    *((name, kind, "i") for name in ("truncated", "truncated_unsigned") for kind in "fd"),
    *((f"{sign}f{bits}", "i", kind) for sign in ("", "unsigned_to_") for bits, kind in ((32, "f"), (64, "d"))),
    ("f32", "d", "f"), ("f64", "f", "d"), ("is_true", "i", "i"), ("logical_shift", "is", "i"), ("saturate", "fp", "f"),
    ("saturate", "dp", "d"), ("field_4", "cs", "i"), ("field_1", "cs", "i"), ("select", "sff", "f"),
    ("floor_divide", "ii", "i"), ("floor_remainder", "ii", "i"), ("wrapping_shl", "is", "i"),
    ("encode_float64", "d", "i"), ("decode_float64", "i", "d"), ("encode_float32", "f", "i"),
    ("decode_float32", "i", "f"), ("f32_to_odd", "d", "f"), ("fma", "fff", "f"), ("fma", "ddd", "d"),
    *(each for name in FORMATS for each in ((f"round_{name}", "f", "f"), (f"encode_{name}", "f", "i"))),
    *((f"decode_{name}", "c", "f") for name in FORMATS),
]  # fmt: skip
OF_LIBM = [(name, "u" * count, "f") for name, count in LIBM.items() if name != "fma"]
ON_THE_CPU = {"wrapping_shl": "{} << {}"}


def module(home, signatures, spellings):
    """A function that applies the operation of its choice to one set of operands."""
    names = {"int64", "int64_array", "is_true", "as_float32", "as_float64", "as_int64", "advanced"}
    lines = ["def apply(choice: int64, words: int64_array):"]
    for number, (name, kinds, result) in enumerate(signatures):
        out, *args = (f"as_{OPERANDS[kind][0]}(advanced(words, {n}))[0]" for n, kind in enumerate(result + kinds))
        args[0] = f"is_true({args[0]})" if name == "select" else args[0]
        names |= {name} - set(spellings)
        call = spellings[name].format(*args) if name in spellings else f"{name}({', '.join(args)})"
        lines += [f"    if choice == {number}:", f"        {out} = {call}"]
    return f"from minitir.codegen.{home}.prelude import {', '.join(names)}\n" + "\n".join(lines)


@pytest.fixture(scope="module")
def on_cpu():
    signatures = SIGNATURES + OF_LIBM
    code = machine.Code([compiler.compiled(module("cpu", signatures, ON_THE_CPU), ["apply"])], ["minitir_0"])
    function = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(code.addresses[0])
    words = np.zeros(4, "int64")
    views = {kind: words.view(dtype)[:: 8 // np.dtype(dtype).itemsize] for kind, (dtype, _) in OPERANDS.items()}

    def apply(signature, operands):
        for position, (kind, operand) in enumerate(zip(signature[1], operands, strict=True), start=1):
            views[kind][position] = operand
        function(signatures.index(signature), words.ctypes.data)
        return views[signature[2]][0]

    yield apply
    del code


def operand_sets(kinds):
    step = 3 if len(kinds) == 3 else 1
    for values in product(*(OPERANDS[kind][1][::step] for kind in kinds)):
        yield [
            x if kind in "insc" else np.dtype(OPERANDS[kind][0]).type(x) for kind, x in zip(kinds, values, strict=True)
        ]


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: "-".join(signature[:2]))
def test_a_twin_gives_the_bits_of_its_native_form(signature, on_cpu):
    name, kinds, result = signature
    for operands in operand_sets(kinds):
        with np.errstate(all="ignore"):
            ours, theirs = getattr(python_prelude, name)(*operands), on_cpu(signature, operands)
        if result == "i":
            is_of_nan = name.startswith("encode") and np.isnan(operands[0])
            assert ours == int(theirs) or is_of_nan, operands
        else:
            assert type(ours) is type(theirs)
            assert ours.tobytes() == theirs.tobytes() or (np.isnan(ours) and np.isnan(theirs)), operands


@pytest.mark.parametrize("signature", OF_LIBM, ids=lambda signature: signature[0])
def test_a_twin_of_libm_is_close_and_never_raises(signature, on_cpu):
    for operands in operand_sets(signature[1]):
        with np.errstate(all="ignore"):
            ours, theirs = getattr(python_prelude, signature[0])(*operands), on_cpu(signature, operands)
        assert type(ours) is np.float32
        np.testing.assert_allclose(ours, theirs, 3e-7, err_msg=str(operands))


def test_every_native_operation_is_among_those_tested():
    names = [name for name, _, _ in SIGNATURES]
    patterns = [entry.pattern for table in (arithmetic.TABLE, floats.TABLE) for entry in table._entries]
    assert [pattern.pattern for pattern in patterns if not any(map(pattern.fullmatch, names))] == []


def test_every_operation_of_the_lowering_has_a_twin():
    of_the_cpu_alone = "assume_no_overlap launch poll progress forget become pass_barrier next_block next_turn"
    assert [name for name in vocabulary._WORDS - set(of_the_cpu_alone.split()) if not python_prelude.has(name)] == []


def test_every_operation_assembles_for_a_gpu():
    source = module(
        "cuda", SIGNATURES + OF_LIBM + [(name, kinds.replace("u", "d"), "d") for name, kinds, _ in OF_LIBM], {}
    )
    ptx = toolkit.ptx_of(Entry(source, "apply", 1, 0), architecture("sm_90"))
    assert re.findall(r"\.extern .*", ptx) == []
    assert toolkit.cubin_of(ptx, architecture("sm_90"))


def unit_of(update):
    dtype = update.partition("_")[2]
    return "uint16" if dtype in FORMATS else dtype


def test_every_atomic_update_assembles_for_a_gpu():
    operands = {
        name: "f64(2)" if name.endswith("float64") else "f32(2)" if "float" in name else "2" for name in UPDATES
    }
    calls = [f"atomic_{name}(as_{unit_of(name)}(words), 1, {operands[name]})" for name in UPDATES]
    calls += ["plain_add_float16(stack_uint16(4), 1, f32(2))", "atomic_store_field_4(as_uint8(words), 3, 5)"]
    names = {"int64_array", *re.findall(r"(\w+)\(", " ".join(calls))}
    head = f"from minitir.codegen.cuda.prelude import {', '.join(names)}\ndef apply(words: int64_array):"
    source = "\n    ".join([head, *calls])
    ptx = toolkit.ptx_of(Entry(source, "apply", 1, 0), architecture("sm_80"))
    assert len(re.findall(r"\b(atom|red)\.", ptx)) >= len(UPDATES)
    assert toolkit.cubin_of(ptx, architecture("sm_80"))


@pytest.mark.parametrize(
    ("update", "old", "value", "new"),
    [
        ("add_int8", 127, 1, -128),
        ("add_int64", (1 << 63) - 1, 1, -(1 << 63)),
        ("umax_uint32", 5, (1 << 32) - 1, (1 << 32) - 1),
        ("min_int32", 5, -1, -1),
        ("add_float16", 0x6800, np.float32(1), 0x6800),  # 2048 + 1 is a tie, which goes to the even side.
    ],
)
def test_a_twin_of_an_atomic_update_wraps_and_rounds(update, old, value, new):
    memory = np.array([old], unit_of(update))
    pointer = DirectPointer(None, memory.ctypes.data, memory.nbytes, memory, unit_of(update))
    previous = getattr(python_prelude, f"atomic_{update}")(pointer, 0, value)
    assert (memory[0], previous) == (new, 2048 if "float" in update else old)
