import pytest
from transform_helpers import CORE, relax, transformed

import minitir
from minitir.api.transforming import apply_passes
from minitir.ir import walk
from minitir.ir.relax import Operation

SYMBOLIC = 'x: R.Tensor((4,), "float32"), v: R.Tensor(("m", 4), "float32"), w: R.Tensor((4, 4), "float32")'
SQUARE = 'R.Tensor((4, 4), "float32")'


def operators(function):
    return " ".join(node.op.removeprefix("R.") for node in walk(function) if isinstance(node, Operation))


def params(function):
    return " ".join(param.name for param in function.params)


def test_a_value_that_only_the_result_uses_is_kept():
    result = transformed(minitir.load(CORE / "weight_only_output_legal.py", "main"), "lift-params")
    assert [each.name for each in result.kernel.module.functions] == ["flip", "main", "main_transform_params"]
    assert (params(result.kernel), operators(result.kernel), operators(result.prelude)) == ("x flipped", "", "call_tir")


@pytest.mark.parametrize(
    ("body", "left", "kept", "lifted"),
    [
        ("a = R.exp(v)\nb = R.add(a, w)\nreturn R.matmul(x, b)", "x b", "matmul", "exp add"),
        ("a = R.exp(v)\nreturn (x, (a, w))", "x w a", "", "exp"),
        ("return R.add(x, R.exp(w))", "x prepared", "add", "exp"),
        ("p = R.split(w, 2)\nreturn R.matmul(p[1], x)", "x prepared", "matmul", "split"),
        ('z = R.ones((4, 4), "float32")\na = R.add(w, z)\nreturn (R.add(x, z), a)', "x a", "ones add", "ones add"),
        ('z = R.ones((4, 4), "float32")\na = R.add(w, z)\nreturn R.add(x, a)', "x a", "add", "ones add"),
        ("a = R.builtin.stop_lift_params(w)\nreturn R.exp(a)", "x w", "builtin.stop_lift_params exp", ""),
        (
            f"a = R.exp(w)\nb = R.reshape(a, (4, 4))\nreturn R.call_tir_inplace(Model.bump, (b,), [0], {SQUARE})",
            "x w",
            "exp reshape call_tir_inplace",
            "",
        ),
    ],
)
def test_what_moves(body, left, kept, lifted):
    result = transformed(relax(body), "lift-params")
    assert (params(result.kernel), operators(result.kernel), operators(result.prelude)) == (left, kept, lifted)


def test_a_size_that_only_a_weight_gives_is_passed_on():
    kernel = relax("m = T.int64()\ns = R.sum(v, axis=[0])\nreturn (R.add(x, s), R.shape([m * 2]))", SYMBOLIC)
    result = transformed(kernel, "lift-params")
    assert [str(param.type) for param in result.kernel.params[1:]] == ["R.Shape([m])", 'R.Tensor((4,), "float32")']


def test_a_size_that_only_an_input_gives_keeps_its_value_behind():
    kernel = relax("n = T.int64()\nreturn R.broadcast_to(w, (n, 4))", 'x: R.Shape(["n"]), w: R.Tensor((4,), "float32")')
    assert operators(transformed(kernel, "lift-params").kernel) == "broadcast_to"


def test_it_does_not_run_twice():
    once = apply_passes(relax("return R.add(x, w)"), "lift-params").kernel
    with pytest.raises(minitir.MinitirError, match="has a function `main_transform_params` already"):
        apply_passes(once, "lift-params")
