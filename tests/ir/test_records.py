import copy
import pickle
from dataclasses import FrozenInstanceError, fields, replace

import pytest

from minitir import ir
from minitir.diagnostics.source import Source, Span
from minitir.ir.dtypes import INT32, INT64

SOMEWHERE = Span(Source("a.py", "x + 1"), 0, 5)


def total():
    return ir.Binary(INT32, "+", ir.Var(INT32, "x", id=7), ir.Const(INT32, 1))


def test_a_node_cannot_be_changed():
    node = total()
    assert type(node) is ir.Binary
    with pytest.raises(FrozenInstanceError):
        node.op = "-"
    with pytest.raises(FrozenInstanceError):
        del node.op


def test_equality_goes_by_class_and_fields_and_not_by_span():
    moved = ir.placed(total(), SOMEWHERE)
    assert moved.span == SOMEWHERE
    assert moved == total()
    assert hash(moved) == hash(total())
    assert replace(total(), dtype=INT64) != total()
    assert ir.Return(total()) != ir.Evaluate(total())


def test_each_variable_gets_an_id_of_its_own():
    assert ir.Var(INT32, "x") != ir.Var(INT32, "x")


def test_it_is_a_dataclass_to_other_tools():
    assert [field.name for field in fields(total())] == ["span", "dtype", "op", "left", "right"]
    assert repr(ir.Jump("break")) == "Jump(kind='break')"
    assert pickle.loads(pickle.dumps(total())) == copy.deepcopy(total()) == total()


def test_a_missing_field_is_named():
    with pytest.raises(TypeError, match=r"Cast\.__init__.*'value'"):
        ir.Cast(INT32)
