import pytest
from transform_helpers import CORE, kernel_of, tir, transformed

import minitir
from minitir.api.transforming import apply_passes
from minitir.ir import For, walk


def loops(kernel):
    return "".join(node.var.name for node in walk(kernel) if isinstance(node, For))


def nest(statement, outer="range(1, 7)", inner="range(1, 7)"):
    return tir(f'for i in {outer}:\n    for j in {inner}:\n        with T.block("b"):\n            {statement}')


def test_only_the_named_loops_move():
    kernel = minitir.load(CORE / "padded_matvec_legal.py")
    assert loops(transformed(kernel, "reorder:product,k,h,c").kernel) == "hk" + "khc"
    assert loops(transformed(kernel, "reorder:product,k,h").kernel) == "hk" + "kch"
    assert transformed(kernel, "reorder:product,h,k").kernel == kernel


@pytest.mark.parametrize(
    "statement",
    ["B[i, j] = C[j, i]", "B[i, j] = B[i - 1, j - 1]", "B[i, j] = B[i, j - 1]", "B[i, 0] = j", "B[0, 0] += C[i, j]"],
)
def test_dependences_that_survive(statement):
    assert loops(transformed(nest(statement), "reorder:b,j,i").kernel) == "ji"


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (("B[i, j] = B[i - 1, j + 1]",), r"would break a dependence on `B`: iteration i=\d, j=\d writes an element"),
        (("B[0, 0] = B[0, 0] * 2 + C[i, j]",), "would break a dependence on `B`"),
        (("B[0, i + j - 2 >> 1] = i",), "would break a dependence on `B`"),
        (("B[C[i, j], 0] = i",), "may break a dependence on `B`"),
        (("B[0, 0] += C[i, j]; C[i, j] = B[0, 0]",), "dependence on `B`"),
        (("B[i, j] = B[i - 1, 0] + B[i - 1, j - 1]", "range(1, 7)", "T.parallel(1, 7)"), "dependence on `B`"),
        (("B[i, j] = 1", "range(8)", "range(i)"), "the extent of `j` depends on `i`, which would be an inner loop"),
        (("B[i, j] = 1", "range(8)", "range(B[0, 0])"), "reads `B`, which the loops write"),
        (('T.call_extern("int32", "log", i, j)',), "order in which the loops reach"),
    ],
)
def test_what_would_change_is_refused(kernel, message):
    with pytest.raises(minitir.MinitirError, match=message):
        apply_passes(nest(*kernel), "reorder:b,j,i")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reorder", "needs a block and its loops"),
        ("reorder:b,j,i,j", "the loop `j` is named twice"),
        ("reorder:b,j,k", "has no loop `k`, only `i`, `j`"),
        ("reorder:bb,j,i", "no block `bb`; did you mean `b`"),
    ],
)
def test_wrong_names_are_reported(text, message):
    with pytest.raises(minitir.MinitirError, match=message):
        apply_passes(nest("B[i, j] = 0"), text)


def test_a_statement_between_the_loops_is_refused():
    kernel = tir("""
        for i in range(8):
            C[i, 0] = 0
            for j in range(8):
                with T.block("b"):
                    B[i, j] = 0
    """)
    with pytest.raises(minitir.MinitirError, match="`i` holds more than the loop `j`"):
        apply_passes(kernel, "reorder:b,j,i")


def gemv(matrix="W[vb, vs, vk]", reduction="32"):
    return kernel_of(f"""
from tvm.script import tir as T

@T.prim_func
def main(x: T.handle, W: T.Buffer((2, 32, 32), "float32"), y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n, 2, 32), "float32")
    Y = T.match_buffer(y, (n, 2, 32), "float32")
    for k, s, b, m in T.grid({reduction}, 32, 2, n):
        with T.block("product"):
            vk = T.axis.reduce({reduction if "min" not in reduction else 32}, k)
            vs, vb, vm = T.axis.remap("SSS", [s, b, m])
            with T.init():
                Y[vm, vb, vs] = 0.0
            Y[vm, vb, vs] += X[vm, vb, vk] * {matrix}
""")


@pytest.mark.parametrize("reduction", ["32", "T.min(n, 32)"])
def test_a_product_has_each_loop_once_in_its_place(reduction):
    result = transformed(gemv(reduction=reduction), "normalize-gemv")
    assert (loops(result.kernel), result.notes) == ("mbsk", ())
    assert apply_passes(result.kernel, "normalize-gemv").kernel == result.kernel


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda: gemv(matrix="W[vb, vk, vs]"), "outer reduction"),
        (lambda: gemv(reduction="n % 32"), "reduction axis `vk` is dynamic"),
        (lambda: minitir.load(CORE / "schedule_error_paste_legal.txt"), "reduction axis `vk` is dynamic"),
        (lambda: nest("B[i, j] = 0"), "no block is a low-batch"),
    ],
)
def test_it_falls_back_and_says_why(kernel, reason):
    result = transformed(kernel(), "normalize-gemv")
    assert result.kernel == result.original
    assert reason in result.notes[0]
