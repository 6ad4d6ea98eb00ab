from dataclasses import replace

from minitir.ir import Buffer, Var
from minitir.ir.build import binary, const, load
from minitir.ir.dtypes import FLOAT32, INT32
from minitir.ir.equality import alike

i, j, k = (Var(INT32, name) for name in "ijk")


def test_names_do_not_matter_but_the_pairing_is_one_for_one():
    assert alike(binary("-", i, j), binary("-", j, k))
    assert not alike(binary("-", i, j), binary("-", k, k))
    assert not alike(binary("-", k, k), binary("-", i, j))


def test_a_buffer_is_compared_by_its_description():
    buffer = Buffer("A", (const(8),), INT32)
    assert alike(buffer, Buffer("B", (const(8),), INT32))
    for change in ({"shape": (const(9),)}, {"shape": None}, {"dtype": FLOAT32}, {"scope": "shared"}):
        assert not alike(buffer, replace(buffer, **change))


def test_nan_is_like_itself():
    assert alike(const(float("nan")), const(float("nan")))
    assert not alike(const(float("nan")), const(1.0))


def test_indices_and_lengths_count():
    buffer = Buffer("A", (const(8),), INT32)
    assert not alike(*(load(buffer, (binary("+", i, const(offset)),)) for offset in (1, 2)))
    assert not alike((i, j), (i,))


def test_a_very_long_sum_needs_no_deep_stack():
    total = i
    for _ in range(5000):
        total = binary("+", total, j)
    assert alike(total, total)
