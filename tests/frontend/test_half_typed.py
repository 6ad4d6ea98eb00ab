"""A statement that cannot be read is one fault, and causes no finding elsewhere."""

import pytest

import minitir

FILLING = """\
from tvm.script import tir as T

@T.prim_func
def main(a: T.handle, B: T.Buffer((8,), "float32")):
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    total = T.alloc_buffer((1,), "float32", scope="local")
    total[0] = T.float32(0)
    for i in range(n):
        B[0] = total[0]
"""
FLOWING = """\
from tvm.script import relax as R

@R.function
def main(x: R.Tensor((8,), "float32")):
    with R.dataflow():
        y = R.add(x, x)
        R.output(y)
    return y
"""


def rules(text):
    return [found.rule for found in minitir.check_source(text).diagnostics]


@pytest.mark.parametrize(
    ("text", "statement", "missed"),
    [
        (FILLING, "total[0] = T.float32(0)", "uninitialized-read"),
        (FILLING, 'A = T.match_buffer(a, (n,), "float32")', "unbound-symbolic-var"),
        (FLOWING, "R.output(y)", "dataflow-escape"),
    ],
)
def test_what_a_statement_is_needed_for_is_not_missed_while_it_is_typed(text, statement, missed):
    assert rules(text) == []
    assert rules(text.replace(statement, "pass")) == [missed]
    assert rules(text.replace(statement, statement[: statement.replace("[", "(").index("(") + 1])) == ["syntax-error"]


def test_a_misspelt_output_is_one_fault():
    assert rules(FLOWING.replace("R.output", "R.outpu")) == ["unknown-intrinsic"]
