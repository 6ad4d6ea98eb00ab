"""Result types, accesses and operand faults of the modelled intrinsics."""

import random

import pytest

from minitir import ir
from minitir.intrinsics import Effects, Reach, Sync, describe, is_modelled
from minitir.intrinsics.registry import families
from minitir.intrinsics.signatures import signatures
from minitir.ir.build import const, load
from minitir.ir.dtypes import HANDLE, INT32, UNKNOWN, parse_dtype
from minitir.targets.compilers import COMPILERS, TILELANG_0_1_6, TILELANG_0_1_16, TVM_0_17, TVM_0_22, TVM_0_25, TVM_0_27


def tile(name, dtype="float16", scope="shared"):
    dtype = parse_dtype(dtype) if isinstance(dtype, str) else dtype
    return ir.Region(ir.Buffer(name, (const(16), const(16)), dtype, scope))


def at(region):
    return load(region.buffer, (const(0), const(1)))


def value(dtype):
    return ir.Var(parse_dtype(dtype), "x")


def call(op, *args, dtype=UNKNOWN, **keywords):
    def argument(given):
        return const(given) if isinstance(given, int | float) else given

    return ir.Call(dtype, op, tuple(map(argument, args)), tuple((k, argument(v)) for k, v in keywords.items()))


def effects(node, compiler=TILELANG_0_1_16):
    return describe(node, compiler)


def listed(accesses):
    return [(access.buffer and access.buffer.name, access.reach) for access in accesses]


A, B, C = tile("A"), tile("B"), tile("C", "float32", ir.FRAGMENT)
FLAG = ir.Var(INT32.as_assumed(), "flag", host=True)


@pytest.mark.parametrize(
    ("node", "compiler", "dtype"),
    [
        (call("T.exp", value("float16"), dtype=HANDLE), TVM_0_17, "float16"),
        (call("T.exp", value("int32")), TVM_0_25, "float32"),
        (call("T.exp", value("int32")), TVM_0_27, "int32"),
        (call("T.isnan", value("float32x4")), TVM_0_22, "boolx4"),
        (call("T.ramp", value("int64"), 1, 4), TVM_0_22, "int64x4"),
        (call("T.Broadcast", 1.0, call("T.vscale")), TVM_0_22, "float32xvscale"),
        (call("T.Shuffle", (value("int8x4"),), (const(0), const(2))), TVM_0_22, "int8x2"),
        (call("T.reinterpret", "uint32", value("float32")), TVM_0_22, "uint32"),
        (call("T.reinterpret", value("float32"), "uint32"), TILELANG_0_1_16, "uint32"),
        (call("T.reinterpret", "uint32", value("float32")), TILELANG_0_1_16, "uint32"),
        (call("T.infinity", parse_dtype("bfloat16")), TILELANG_0_1_16, "bfloat16"),
        (call("T.infinity", ir.Var(UNKNOWN, "accum", host=True)), TILELANG_0_1_16, "accum"),
        (call("T.clamp", value("float16"), 0, 1.0), TILELANG_0_1_16, "float32"),
        (call("T.atomic_add", at(A), 1, return_prev=True), TILELANG_0_1_16, "float16"),
        (call("T.atomic_add", at(A), 1, return_prev=FLAG), TILELANG_0_1_16, "unknown"),
        (call("T.atomic_addx2", at(A), at(B), return_prev=True), TILELANG_0_1_16, "float16x2"),
        (call("T.ldg128", at(A)), TILELANG_0_1_16, "uint32x4"),
        (call("T.rng_rand_float", bit=64), TILELANG_0_1_16, "float64"),
        (call("Buffer.vload", A, (const(0), const(0)), "float16x4"), TVM_0_22, "float16x4"),
        (call("Buffer.vload", A, (const(0), const(0))), TVM_0_22, "float16"),
    ],
    ids=lambda given: getattr(given, "op", None),
)
def test_result_type(node, compiler, dtype):
    assert str(describe(node, compiler).dtype) == dtype


def test_lanes_that_a_factory_gives_are_no_basis_for_a_finding():
    assert not effects(call("T.Broadcast", 1.0, FLAG)).dtype.is_certain


def test_a_name_is_modelled_only_where_it_exists():
    assert is_modelled("T.gemm", TILELANG_0_1_6)
    assert not is_modelled("T.wgmma_gemm", TILELANG_0_1_6)
    assert describe(call("T.gemm", A, B, C), TVM_0_22) is None


def test_copy_from_a_corner():
    copy = effects(call("T.copy", at(A), B))
    assert (listed(copy.reads), listed(copy.writes)) == ([("A", Reach.CORNER)], [("B", Reach.REGION)])
    assert copy.is_tile_op


def test_copy_of_one_element_is_a_store():
    copy = effects(call("T.copy", at(A), at(B)))
    assert listed(copy.writes) == [("B", Reach.ELEMENT)]
    assert not copy.is_tile_op


def test_printed_region():
    (read,) = effects(call("T.copy", call("T.region", at(A), 1, 4, 8), B)).reads
    assert read.indices == (ir.Slice(const(0), const(4)), ir.Slice(const(1), const(9)))


@pytest.mark.parametrize(("clear", "old"), [(True, []), (False, [("C", Reach.REGION)]), (FLAG, [("C", Reach.UNKNOWN)])])
def test_the_old_output_is_read_unless_cleared(clear, old):
    assert listed(effects(call("T.gemm", A, B, C, clear_accum=clear)).reads)[2:] == old
    assert listed(effects(call("T.reduce_max", A, C, clear=clear)).reads)[1:] == old


def test_defaults_decide_clearing():
    assert len(effects(call("T.gemm", A, B, C)).reads) == 3
    assert len(effects(call("T.reduce_sum", A, C)).reads) == 1


def test_scan_works_in_place():
    assert listed(effects(call("T.cumsum", A)).writes) == [("A", Reach.REGION)]


def test_atomic_on_an_element_and_on_a_tile():
    scalar, whole = effects(call("T.atomic_add", at(A), at(B))), effects(call("T.atomic_add", at(A), B))
    assert (listed(scalar.writes), scalar.is_atomic, scalar.is_tile_op) == ([("A", Reach.ELEMENT)], True, False)
    assert (listed(whole.writes), whole.is_atomic, whole.is_tile_op) == ([("A", Reach.CORNER)], True, True)


def test_printing_is_a_tile_operation_only_for_a_fragment():
    assert [effects(call("T.print", shown)).is_tile_op for shown in (C, A, at(C))] == [True, False, False]


DATA = ir.BufferField(HANDLE, A.buffer, "data")


@pytest.mark.parametrize(
    ("pointer", "name"),
    [
        (DATA, "A"),
        (call("T.address_of", at(A), dtype=HANDLE), "A"),
        (call("Buffer.access_ptr", A, "r", dtype=HANDLE), "A"),
        (call("T.tvm_access_ptr", call("T.type_annotation", "float16"), DATA, 0, 4, 1, dtype=HANDLE), "A"),
        (call("T.handle_add_byte_offset", DATA, 8, dtype=HANDLE), "A"),
        (value("handle"), None),
    ],
)
def test_an_external_call_may_touch_what_its_pointers_reach(pointer, name):
    extern = describe(call("T.call_extern", "int32", "f", pointer, at(B), 3), TVM_0_22)
    assert listed(extern.reads) == listed(extern.writes) == [(name, Reach.UNKNOWN)]
    assert extern.writes[0].operand is pointer


def test_tilelang_may_pass_an_element_by_reference():
    assert listed(effects(call("T.call_extern", "handle", "f", at(B))).writes) == [("B", Reach.UNKNOWN)]


def test_taking_an_address_reads_nothing():
    taken = describe(call("T.address_of", at(A)), TVM_0_17)
    assert (taken.reads, listed(taken.addresses), taken.is_pure) == ((), [("A", Reach.UNKNOWN)], True)


def test_allreduce_writes_its_results():
    node = call("T.tvm_thread_allreduce", 1, at(A), True, at(B), value("int32"))
    assert listed(describe(node, TVM_0_22).writes) == [("B", Reach.ELEMENT)]


@pytest.mark.parametrize(
    ("node", "sync"),
    [
        (call("T.sync_threads"), Sync.BLOCK),
        (call("T.sync_threads", 1, 128), Sync.NAMED),
        (call("T.tvm_storage_sync", "warp"), Sync.WARP),
        (call("T.call_intrin", "int32", "tirx.tvm_storage_sync", "shared"), Sync.BLOCK),
        (call("T.shfl_xor", value("int32"), 1), Sync.WARP),
        (call("T.shfl_xor", value("int32"), 1, mask=15), Sync.NAMED),
        (call("T.sync_grid"), Sync.GRID),
    ],
)
def test_barriers(node, sync):
    assert (effects(node).sync, effects(node).is_pure) == (sync, False)


def test_an_annotation_names_its_buffers_and_touches_none():
    hint = effects(call("T.annotate_layout", ir.Table(((A, ir.HostValue("layout")),))))
    assert (hint.is_hint, listed(hint.addresses), hint.reads, hint.writes) == (True, [("A", Reach.UNKNOWN)], (), ())


def test_gemm_of_two_types():
    wide = tile("P", "float32")
    (fault,) = effects(call("T.gemm", wide, B, C)).faults
    assert (fault.rule, fault.operand) == ("dtype-mismatch", wide)
    assert fault.message == "`T.gemm` multiplies `P`, of `float32`, by `B`, of `float16`"


@pytest.mark.parametrize(
    ("node", "compiler", "rules"),
    [
        (call("T.gemm", tile("P", "float32"), B, C), TILELANG_0_1_6, []),
        (call("T.gemm", tile("P", UNKNOWN), B, C), TILELANG_0_1_16, []),
        (call("T.gemm", tile("P", "float32", "shared.tmem"), B, C), TILELANG_0_1_16, []),
        (call("T.gemm", tile("P", "float8_e4m3fn"), tile("Q", "float4_e2m1fn"), C), TILELANG_0_1_16, []),
        (call("T.copy", 0, A), TILELANG_0_1_16, ["bad-arguments"]),
        (call("T.copy", FLAG, A), TILELANG_0_1_16, []),
        (call("T.fill", 0, A), TILELANG_0_1_16, ["bad-arguments"]),
        (call("T.sin", value("int32")), TVM_0_27, ["dtype-mismatch"]),
        (call("T.sin", value("int32")), TVM_0_17, []),
        (call("T.sin", FLAG), TVM_0_27, []),
        (call("T.tanh", value("int32")), TVM_0_27, []),
        (call("T.dp4a", tile("P", "int8"), B, tile("S", "int32")), TILELANG_0_1_16, ["dtype-mismatch"]),
    ],
)
def test_operand_faults(node, compiler, rules):
    assert [fault.rule for fault in describe(node, compiler).faults] == rules


def test_every_entry_fits_a_real_signature():
    known, parameters = {}, {}
    for compiler in COMPILERS:
        for family in families(compiler):
            for path, entry in family.entries.items():
                found = signatures(path, compiler)
                known[path] = known.get(path) or bool(found)
                parameters.setdefault(entry, set()).update(name for s in found for name in (*s.names, s.rest))
    assert [path for path, exists in known.items() if not exists] == []
    assert [name for entry, real in parameters.items() for name in entry.parameters if name not in real] == []


ODD = [
    None, "", "float16", "tir.call_intrin", UNKNOWN, (), (A, None), (const(0),), const(-1), const(0.5), const(True),
    FLAG, A, at(A), DATA, ir.Region(ir.Buffer("Z", None, UNKNOWN)), ir.Opaque(UNKNOWN, "?"), ir.HostValue("x"),
    ir.Table(()), ir.Lambda((), None), call("T.region"), call("T.region", at(A), 1, None, "x"),
    call("T.address_of", dtype=HANDLE),
]  # fmt: skip


@pytest.mark.parametrize("compiler", [TVM_0_17, TVM_0_27, TILELANG_0_1_6, TILELANG_0_1_16], ids=str)
def test_odd_arguments_never_raise(compiler):
    choose = random.Random(0).choices
    paths = [path for family in families(compiler) for path in family.entries if is_modelled(path, compiler)]
    for path in paths:
        full = len(signatures(path, compiler)[0].positional)
        for count in (0, 1, full + 2, *[full] * 12):
            assert isinstance(describe(ir.Call(UNKNOWN, path, tuple(choose(ODD, k=count))), compiler), Effects)
