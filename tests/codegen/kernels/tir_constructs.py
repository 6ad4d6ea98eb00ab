"""Classic TIR, one kernel for each family of constructs."""

from tvm.script import ir as I
from tvm.script import tir as T


@T.prim_func
def loops(A: T.Buffer((4, 8), "int32"), Out: T.Buffer((5, 4, 8), "int32")):
    for i in T.parallel(4):
        for j in T.vectorized(8):
            Out[0, i, j] = A[i, j] * 2
    for i in T.unroll(4):
        for j in T.serial(3, 11):
            Out[1, i, j - 3] = j - i
    for i, j in T.grid(4, 8):
        Out[2, i, j] = 0
    for i in range(4):
        for j in range(i + 1):
            Out[2, i, j] = A[i, j]
        for j in range(5, i):
            Out[2, i, j] = -1
    for i in T.thread_binding(4, thread="vthread.x"):
        for j in range(8):
            Out[3, i, j] = A[3 - i, j]
    for i, j in T.grid(4, 8):
        left = T.decl_buffer((1,), "int32")
        left[0] = T.abs(A[i, j])
        Out[4, i, j] = 0
        while left[0] > 0:
            left[0] = left[0] >> 1
            Out[4, i, j] = Out[4, i, j] + 1


@T.prim_func
def blocks(A: T.Buffer((5, 7), "int32"), Sums: T.Buffer((5,), "int32"), Squares: T.Buffer((), "int32")):
    squared = T.alloc_buffer((5, 7), "int32")
    for outer, i, inner in T.grid(2, 5, 4):
        with T.block("sums"):
            row = T.axis.spatial(5, i)
            column = T.axis.reduce(7, outer * 4 + inner)
            T.where(outer * 4 + inner < 7)
            with T.init():
                Sums[row] = 100
            Sums[row] = Sums[row] + A[row, column]
    for fused in range(35):
        with T.block("squared"):
            row = T.axis.spatial(5, fused // 7)
            column = T.axis.spatial(7, fused % 7)
            squared[row, column] = A[row, column] * A[row, column]
    for i, j in T.grid(5, 7):
        with T.block("total"):
            row, column = T.axis.remap("RR", [i, j])
            with T.init():
                Squares[()] = 0
            Squares[()] = Squares[()] + squared[row, column]


@T.prim_func
def matched(A: T.Buffer((2, 8, 6), "int32"), Out: T.Buffer((8, 6), "int32"), Facts: T.Buffer((2, 2, 3), "int32")):
    for i, j in T.grid(2, 2):
        with T.block("tile"):
            down, across = T.axis.remap("SS", [i, j])
            pitch, step = T.int32(), T.int32()
            source = T.match_buffer(
                A[1, down * 4 : down * 4 + 4, across * 3 : across * 3 + 3],
                (4, 3),
                "int32",
                strides=(pitch, step),
                offset_factor=1,
            )
            target = T.match_buffer(
                Out[down * 4 : down * 4 + 4, across * 3 : across * 3 + 3], (4, 3), "int32", offset_factor=1
            )
            Facts[down, across, 0] = pitch
            Facts[down, across, 1] = step
            Facts[down, across, 2] = source.elem_offset
            for r in range(4):
                with T.block("row"):
                    row = T.axis.spatial(4, r)
                    line = T.match_buffer(source[row, 0:3], (3,), "int32", offset_factor=1)
                    for column in range(3):
                        target[row, column] = line[2 - column]


@T.prim_func
def aliases(A: T.Buffer((4, 6), "float32"), Out: T.Buffer((2, 4), "float32"), Bytes: T.Buffer((4,), "uint8")):
    flat = T.decl_buffer((24,), "float32", data=A.data)
    column = T.decl_buffer((4,), "float32", data=A.data, strides=(6,), elem_offset=2)
    raw = T.decl_buffer((96,), "uint8", data=A.data)
    for i in range(4):
        Out[0, i] = flat[i * 7]
        Out[1, i] = column[i]
        Bytes[i] = raw[20 + i]


@T.prim_func
def strided(a: T.handle, out: T.handle):
    rows, columns, pitch, step = T.int32(), T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (rows, columns), "float32", strides=(pitch, step))
    Out = T.match_buffer(out, (rows, columns), "float32")
    for i, j in T.grid(rows, columns):
        Out[i, j] = A[i, j] + T.Cast("float32", pitch * 10 + step)


@T.prim_func
def differences(ends: T.handle, out: T.handle):
    n = T.int64()
    Ends = T.match_buffer(ends, (n + 1,), "int32")
    Out = T.match_buffer(out, (n,), "int32")
    twice = T.alloc_buffer((2 * n,), "int32")
    for i in range(n):
        twice[i] = Ends[i]
        twice[n + i] = Ends[i + 1]
    for i in range(n):
        Out[i] = twice[n + i] - twice[i]


@T.prim_func
def allocations(Counts: T.Buffer((4,), "int32"), Out: T.Buffer((4,), "int32")):
    memory = T.allocate_const([2, 3, 5, 7], "int32", [4])
    primes = T.Buffer((4,), "int32", data=memory)
    for i in range(4):
        count = Counts[i]
        room = T.allocate([count], "int32", "global")
        sums = T.Buffer((count,), "int32", data=room)
        sums[0] = primes[i]
        for j in range(1, count):
            sums[j] = sums[j - 1] + j
        Out[i] = sums[count - 1]


@T.prim_func
def vectors(A: T.Buffer((12,), "float32"), Quads: T.Buffer((2,), "float32x4"), Out: T.Buffer((6, 4), "float32")):
    Out[0, 0:4] = A[T.ramp(1, 3, 4)] * T.broadcast(A[0], 4)
    Out[1, 0:4] = T.Select(A[0:4] < A[4:8], A[0:4], Quads[1])
    Out[2, 0:4] = T.Shuffle([A[0:4], A[8:12]], [7, 0, 5, 2])
    Out[3, 0:4] = T.Cast("float32x4", T.ramp(5, -2, 4) // T.broadcast(2, 4))
    Out[4, 0:4] = A[T.ramp(0, 5, 4) % T.broadcast(12, 4)]
    Out[5, 0:4] = T.fabs(Quads[0])
    A[1:5] = A[0:4]
    Quads[0] = Quads[0] + Quads[1]


@T.prim_func
def masked(A: T.Buffer((6,), "float32"), Out: T.Buffer((6,), "float32")):
    for i in range(2):
        active = T.get_active_lane_mask("uint1x4", i * 4, 6)
        Out.vstore([T.ramp(i * 4, 1, 4)], A.vload([T.ramp(i * 4, 1, 4)], predicate=active) * 2.0, predicate=active)


@I.ir_module
class Calls:
    @T.prim_func(private=True)
    def sign(x: T.int32) -> T.int32:
        if x < 0:
            T.ret(-1)
        T.ret(T.min(x, 1))

    @T.prim_func(private=True)
    def add_to(data: T.handle("int32"), count: T.int32, amount: T.int32):
        Part = T.decl_buffer((count,), "int32", data=data)
        for i in range(count):
            Part[i] = Part[i] + amount

    @T.prim_func
    def calls(A: T.Buffer((6,), "int32"), Signs: T.Buffer((6,), "int32")) -> T.int32:
        for i in range(6):
            Signs[i] = Calls.sign(A[i])
        Calls.add_to(A.data, 2, 10)
        Calls.add_to(T.address_of(A[3]), 3, 100)
        T.ret(A[0] + A[5])
