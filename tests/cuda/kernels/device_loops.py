"""TIR with no schedule, and with host code between its launches."""

from tvm.script import tir as T


@T.prim_func
def matmul(A: T.Buffer((9, 7), "float32"), B: T.Buffer((7, 30), "float32"), C: T.Buffer((9, 30), "float32")):
    for k, i, j in T.grid(7, 9, 30):
        with T.block("C"):
            vk, vi, vj = T.axis.remap("RSS", [k, i, j])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


@T.prim_func
def normalized(a: T.handle, b: T.handle, scale: T.float32):
    n = T.int32()
    A = T.match_buffer(a, (n, 6), "float32")
    B = T.match_buffer(b, (n, 6), "float32")
    totals = T.alloc_buffer((n,), "float32")
    for i in range(n):
        totals[i] = T.float32(1)
        for j in range(6):
            totals[i] = totals[i] + T.abs(A[i, j])
    for i, j in T.grid(n, 6):
        B[i, j] = A[i, j] / totals[i] * scale


@T.prim_func
def running_sum(A: T.Buffer((20,), "int32")):
    for i in range(1, 20):
        A[i] = A[i] + A[i - 1]


@T.prim_func
def diffusion(A: T.Buffer((130,), "float32")):
    means = T.alloc_buffer((128,), "float32")
    for _step in range(2):
        for i in range(128):
            means[i] = (A[i] + A[i + 2]) * T.float32(0.5)
        for i in range(1, 129):
            A[i] = means[i - 1]


@T.prim_func
def counts(Bins: T.Buffer((40,), "uint8"), Counts: T.Buffer((4,), "int32")):
    for i in range(40):
        Counts[Bins[i] % T.uint8(4)] = Counts[Bins[i] % T.uint8(4)] + 1


@T.prim_func
def shifted(A: T.Buffer((10,), "int32"), B: T.Buffer((10,), "int32")):
    for i in range(10):
        B[i] = A[i] + 1


@T.prim_func
def steered(Steps: T.Buffer((1,), "int32"), A: T.Buffer((32,), "int32")) -> T.int32:
    spare = T.alloc_buffer((32,), "int32")
    for step in range(Steps[0]):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            spare[t] = A[31 - t] + step
        if spare[0] > 1000:
            T.ret(-1)
        for t in T.thread_binding(32, thread="threadIdx.x"):
            A[t] = spare[t] * 2
    T.ret(A[3])


@T.prim_func
def across_threads(A: T.Buffer((2, 8), "float32"), B: T.Buffer((2,), "float32")):
    for i in T.thread_binding(2, thread="blockIdx.x"):
        for k in T.thread_binding(8, thread="threadIdx.x"):
            with T.block("B"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = T.float32(0)
                B[vi] = B[vi] + A[vi, vk]


@T.prim_func
def large_own_arrays(A: T.Buffer((6,), "float32"), B: T.Buffer((6,), "float32")):
    for i in T.parallel(6):
        with T.block("row"):
            own = T.decl_buffer((3000,), "float32")
            own[2999 - i] = A[i]
            own[0] = T.call_extern("float32", "expf", A[i])
            B[i] = own[2999 - i] + own[0]


@T.prim_func
def integers(A: T.Buffer((24,), "int32"), B: T.Buffer((24,), "int8"), Out: T.Buffer((5, 24), "int64")):
    for i in range(24):
        Out[0, i] = T.Cast("int64", A[i] * 2000000011)
        Out[1, i] = T.Cast("int64", A[i] // (A[i] * 2 + 1))
        Out[2, i] = T.Cast("int64", T.truncmod(A[i], 3) + A[i] % -3)
        Out[3, i] = T.Cast("int64", B[i]) << T.int64(60)
        Out[4, i] = T.Cast("int64", T.Cast("uint64", B[i]) // T.uint64(7))


@T.prim_func
def nibbles(A: T.Buffer((24,), "int4"), B: T.Buffer((24,), "int4")):
    for i in range(24):
        B[23 - i] = T.Cast("int4", T.Cast("int32", A[i]) + 3)


@T.prim_func
def lookup(Table: T.Buffer((4,), "int32"), At: T.Buffer((3, 100), "int32"), Out: T.Buffer((3, 100), "int32")):
    for i, j in T.grid(3, 100):
        Out[i, j] = 60 // Table[At[i, j]]  # the lookup


@T.prim_func
def checked_first(A: T.Buffer((4,), "int32")):
    assert A[0] > 0, "the first is positive"
    for i in range(4):
        A[i] = 0


@T.prim_func
def any_threads(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for t in T.thread_binding(n, thread="threadIdx.x"):
        A[t] = t


@T.prim_func
def foreign(A: T.Buffer((4,), "float32")):
    for i in range(4):
        A[i] = T.call_extern("float32", "cbrtf", A[i])


@T.prim_func
def sized_by_data(Counts: T.Buffer((3,), "int32"), Out: T.Buffer((3,), "int32")):
    for i in range(3):
        count = Counts[i]
        squares = T.decl_buffer((count,), "int32")
        for j in range(count):
            squares[j] = j * j
        Out[i] = squares[count - 1]
