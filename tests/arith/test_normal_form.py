"""Normal forms and simplification agree with plain evaluation, and see the identities that kernels rely on."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minitir.arith import constant_difference, linear, simplify
from minitir.arith.normal_form import value_at
from minitir.ir import Binary, Call, Cast, Const, Select, Unary, Var, build, walk
from minitir.ir.dtypes import FLOAT32, INT32, INT64, parse_dtype

i, j, n = VARS = [Var(INT32, name) for name in "ijn"]
POINTS = [dict(zip(VARS, values, strict=True)) for values in product((-7, -1, 0, 2, 9), (-3, 0, 1, 4), (-2, 1, 3, 8))]


class Term:
    """Builds IR from Python's operators, without folding."""

    def __init__(self, value):
        self.expr = value.expr if isinstance(value, Term) else build.const(value) if isinstance(value, int) else value


def _operator(op):
    def apply(left, right):
        left, right = Term(left).expr, Term(right).expr
        return Term(Binary(build.binary(op, left, right).dtype, op, left, right))

    return apply


for _name, _op in {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "lshift": "<<"}.items():
    setattr(Term, f"__{_name}__", _operator(_op))


def expression(text):
    names = {var.name: Term(var) for var in VARS} | {"min": _operator("min"), "max": _operator("max")}
    return Term(eval(text, names | {"wide": lambda term: Term(Cast(INT64, term.expr))})).expr


def evaluate(expr, point):
    match expr:
        case Const():
            return expr.value
        case Var():
            return point[expr]
        case Cast():
            return evaluate(expr.value, point)
        case Unary():
            return -evaluate(expr.operand, point)
        case Select():
            return evaluate(expr.then if evaluate(expr.condition, point) else expr.otherwise, point)
    return build.INTEGER_OPERATORS[expr.op](evaluate(expr.left, point), evaluate(expr.right, point))


def defined_values(expr):
    for point in POINTS:
        try:
            yield point, evaluate(expr, point)
        except ZeroDivisionError:
            continue


def combine(op, left, right):
    return _operator(op)(left, right).expr


def grow(inner):
    operators = st.sampled_from(["+", "-", "*", "//", "%", "min", "max", "truncdiv"])
    return st.one_of(
        st.builds(combine, operators, inner, inner),
        st.builds(combine, operators, inner, st.integers(-4, 8)),
        st.builds(combine, st.sampled_from(["<<", ">>"]), inner, st.integers(0, 2)),
        st.builds(lambda a, d: (Term(a) // d * d + Term(a) % d).expr, inner, inner),
        st.builds(lambda a, b: build.select(combine("<", a, b), a, b), inner, inner),
        inner.map(lambda value: Unary(value.dtype, "-", value)),
        inner.map(lambda value: Cast(INT64, value)),
    )


EXPRESSIONS = st.recursive(st.sampled_from(VARS) | st.integers(-6, 6).map(build.const), grow, max_leaves=6)
examples = settings(max_examples=150, deadline=None)


@examples
@given(EXPRESSIONS)
def test_a_form_has_the_value_of_its_expression(expr):
    form = linear(expr)
    for point, value in defined_values(expr):
        assert value_at(form, lambda leaf, point=point: evaluate(leaf, point)) == value


@examples
@given(EXPRESSIONS)
def test_simplify_keeps_value_and_type_and_never_grows(expr):
    simpler = simplify(expr)
    assert simpler.dtype == expr.dtype
    assert len(list(walk(simpler))) <= len(list(walk(expr)))
    for point, value in defined_values(expr):
        assert evaluate(simpler, point) == value


@examples
@given(EXPRESSIONS, EXPRESSIONS, st.integers(-9, 9))
def test_an_offset_is_found_whatever_the_order_of_a_sum(a, b, offset):
    assert constant_difference((Term(a) + b + offset).expr, (Term(b) + a).expr) == offset


@pytest.mark.parametrize(
    ("a", "b", "difference"),
    [
        ("(i + 1) * 64", "i * 64", 64),
        ("(i + 1) * n", "n * i + n", 0),
        ("wide(i + 2) * 4", "i * 4", 8),
        ("(i * 8 + 19) // 8", "i", 2),
        ("(i * 8 + j) % 8", "j % 8", 0),
        ("i // 4 * 4 + i % 4", "i", 0),
        ("i // n * n + i % n", "i", 0),
        ("i // 4 // 2", "i // 8", 0),
        ("i % 8 % 4", "i % 4", 0),
        ("i * 2 // 4", "i // 2", 0),
        ("i * n * 4 // n", "i << 2", 0),
        ("min(i, j)", "min(j, i)", 0),
        ("max(i + 3, i)", "i", 3),
        ("i // 2 * 2", "i", None),
        ("i * j", "i * n", None),
        ("i // 0", "0", None),
    ],
)
def test_constant_difference(a, b, difference):
    assert constant_difference(expression(a), expression(b)) == difference


def test_lets_are_read_as_their_values():
    assert constant_difference(j, i, {j: expression("n + 4"), n: i}) == 4


@pytest.mark.parametrize("dtype", ["int8", "uint32", "float32"])
def test_a_cast_that_can_change_the_value_is_an_atom(dtype):
    assert constant_difference(Cast(parse_dtype(dtype), i), i) is None


def test_simplify_cancels_terms_and_decides_comparisons():
    assert simplify(expression("(i + 1) * 4 - i * 4 + n - j")) == expression("n + 4 - j")
    assert simplify(combine("<", i, expression("i + 1"))) == build.const(True)


def test_simplify_keeps_a_product_wide():
    product = Binary(INT64, "*", Cast(INT64, i), Const(INT64, 1 << 20))
    assert simplify(product) == product


@pytest.mark.parametrize("operand", [Var(FLOAT32, "x"), Call(INT32, "T.call_extern", ("next",))])
def test_floats_and_calls_do_not_cancel(operand):
    assert simplify(combine("-", operand, operand)) == combine("-", operand, operand)
