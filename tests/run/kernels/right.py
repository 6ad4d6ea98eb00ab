"""TIR kernels that are right, and that a careless comparison would fail."""

from tvm.script import tir as T


@T.prim_func
def exp_minus_one(A: T.Buffer((65536,), "float32"), B: T.Buffer((65536,), "float32")):
    for i in range(65536):
        B[i] = T.exp(A[i]) - T.float32(1)


@T.prim_func
def copy_bytes(A: T.Buffer((4096,), "uint8"), B: T.Buffer((4096,), "uint8")):
    for i in range(4096):
        B[i] = A[i]


@T.prim_func
def masked(M: T.Buffer((16,), "float32")):
    for i in range(16):
        M[i] = -T.infinity("float32")


@T.prim_func
def tiny(A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float16")):
    for i in range(16):
        B[i] = T.Cast("float16", A[i] * T.float32(1e-12))


@T.prim_func
def flagged(A: T.Buffer((256,), "float16"), keep: T.Buffer((256,), "float32"), B: T.Buffer((256,), "float16")):
    for i in range(256):
        B[i] = T.if_then_else(keep[i] == T.float32(1), A[i] * T.float16(1.25), T.float16(-30000))


@T.prim_func
def rounded_sums(A: T.Buffer((8, 512), "float16"), B: T.Buffer((8,), "float16")):
    total = T.alloc_buffer((1,), "float32")
    for i in range(8):
        total[0] = T.float32(0)
        for k in range(512):
            total[0] += (T.Cast("float32", A[i, k]) * T.float32(8) + T.float32(12582912)) - T.float32(12582912)
        B[i] = T.Cast("float16", total[0]) * T.Cast("float16", T.float32(1 / 3))


@T.prim_func
def returned_sum(A: T.Buffer((640,), "float16")) -> T.float16:
    total = T.alloc_buffer((1,), "float32")
    total[0] = T.float32(0)
    for k in range(640):
        total[0] += T.Cast("float32", A[k])
    return T.Cast("float16", total[0])


@T.prim_func
def integers(
    fields: T.Buffer((8,), "int32"),
    signed: T.Buffer((8,), "int16"),
    codes: T.Buffer((8,), "uint32"),
    places: T.Buffer((8,), "int32"),
    numbers: T.Buffer((8,), "int32"),
    table: T.Buffer((16,), "int32"),
    Out: T.Buffer((8,), "int32"),
):
    copy = T.alloc_buffer((8,), "int32")
    for i in range(8):
        copy[i] = fields[i]
    for i in range(8):
        Out[i] = copy[i] >> 8 & 255
        Out[i] += T.Cast("int32", signed[i] << T.int16(4) >> T.int16(12))
        Out[i] += table[codes[i] >> T.uint32(28)]
        Out[i] += table[places[i] // 4 * 4 + places[i] % 4]
        Out[i] += numbers[i] * 3 + (numbers[i] & 1)


@T.prim_func
def lengths(
    A: T.Buffer((4, 96), "float16"),
    count: T.Buffer((1,), "int32"),
    scaled: T.Buffer((4, 96), "float16"),
    fused: T.Buffer((4,), "float16"),
    staged: T.Buffer((4,), "float32"),
    scan: T.Buffer((4, 96), "float32"),
    loaded: T.Buffer((4,), "float32"),
):
    part = T.alloc_buffer((1,), "float32")
    for i, j in T.grid(4, 96):
        scaled[i, j] = scaled[i, j] * A[i, j]
    for n in range(4 * 96):
        fused[n // 96] += A[n // 96, n % 96]
    for i, outer in T.grid(4, 3):
        part[0] = T.float32(0)
        for inner in range(16):
            part[0] += T.Cast("float32", A[i, outer * 16 + inner])
        staged[i] += part[0]
    for i, j in T.grid(4, 95):
        scan[i, j + 1] = scan[i, j] + T.Cast("float32", A[i, j])
    for i in range(4):
        for j in range(count[0]):
            loaded[i] += T.Cast("float32", A[i, j])
