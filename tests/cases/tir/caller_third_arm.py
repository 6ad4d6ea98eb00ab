"""The third arm of a caller asks for too large a tile."""

from tvm.script import tir as T


def make(tile):
    @T.prim_func
    def main(B: T.Buffer((128,), "int32")):
        for i in range(tile):
            B[i] = 0  # expect: out-of-bounds

    return main


def dispatch(kind):
    if kind == "small":
        return make(32)
    elif kind == "medium":
        return make(64)
    else:
        return make(256)
