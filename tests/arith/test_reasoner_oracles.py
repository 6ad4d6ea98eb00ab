"""The reasoner on random loop nests, against brute force and against z3."""

import itertools
import operator

import z3
from hypothesis import given, settings
from hypothesis import strategies as st

from minitir.arith.context import Context
from minitir.arith.terms import Kind
from minitir.ir import Binary, Cast, Const, Select, Unary, Var, build
from minitir.ir.dtypes import INT32, parse_dtype

i, j, n = (Var(INT32, name) for name in "ijn")
N = Var(INT32, "N", host=True)
seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def numbers(low, high):
    return st.integers(low, high).map(build.const)


def binaries(ops, left, right):
    return st.builds(build.binary, st.sampled_from(ops), left, right)


def comparisons(values):
    return binaries(["<", "<=", "==", "!=", ">"], values, values)


def expressions(variables, with_bits):
    def grow(inner):
        positive = numbers(1, 9) | st.just(variables[-1])
        choices = [
            binaries(["+", "+", "-", "min", "max"], inner, inner),
            binaries(["*"], inner, numbers(-3, 8) | st.sampled_from(variables)),
            binaries(["//", "%"], inner, positive),
            st.builds(build.select, comparisons(inner), inner, inner),
        ]
        if with_bits:
            narrow = st.sampled_from([parse_dtype("uint4"), parse_dtype("int4")])
            choices += [
                binaries(["&", "|", "^"], inner, inner),
                binaries(["<<", ">>"], inner, numbers(0, 3) | st.just(variables[-1])),
                binaries(["//", "%", "truncdiv", "truncmod"], inner, numbers(-4, -1) | positive),
                st.builds(lambda value, dtype: build.cast(build.cast(value, dtype), INT32), inner, narrow),
                st.builds(build.unary, st.sampled_from("-~"), inner),
            ]
        return st.one_of(choices)

    return st.recursive(st.sampled_from(variables) | numbers(-5, 12), grow, max_leaves=5)


def conditions(variables, with_bits=True):
    simple = comparisons(expressions(variables, with_bits))
    return simple | binaries(["and", "or"], simple, simple)


def evaluate(expr, values):
    match expr:
        case Const():
            return expr.value
        case Var():
            return values[expr]
        case Cast():
            return build.wrap(evaluate(expr.value, values), expr.dtype)
        case Unary():
            return -evaluate(expr.operand, values) - (expr.op == "~")
        case Select():
            return evaluate(expr.then if evaluate(expr.condition, values) else expr.otherwise, values)
    return build.INTEGER_OPERATORS[expr.op](evaluate(expr.left, values), evaluate(expr.right, values))


def nest(size, kind, start, step, stop, guard):
    """`for i in range(start, start + size * step, step): for j in range(stop): if guard`, for a size up to 4."""
    context = Context().declare(size, kind, 1)
    context = context.assume(context.term(size) <= 4)
    context = context.loop(i, start, context.term(size) * step + start, step).loop(j, 0, stop).guard(guard)
    points = [
        {size: count, i: a, j: b}
        for count in range(1, 5)
        for a in range(start, start + count * step, step)
        for b in range(evaluate(stop, {size: count, i: a}))
    ]
    return context, [point for point in points if evaluate(guard, point)]


def nests(size, kind):
    stops = numbers(0, 7) | st.sampled_from([i, size])
    guards = st.just(build.const(True)) | conditions([i, j, size])
    return st.builds(
        nest, st.just(size), st.just(kind), st.integers(-3, 3), st.sampled_from([1, 1, 3, -2]), stops, guards
    )


def point_of(witness, context, variables):
    return {var: witness.value_of(context.term(var)) for var in variables}


@seeded
@given(nests(n, Kind.SIZE), conditions([i, j, n]))
def test_answers_agree_with_brute_force(loops, claim):
    context, points = loops
    failing = [point for point in points if not evaluate(claim, point)]
    answer = context.decide(claim)
    assert not (failing and (answer.proved or context.proves(claim)))
    assert answer.witness is None or point_of(answer.witness, context, [n, i, j]) in failing


@seeded
@given(nests(N, Kind.HOST), conditions([i, j, N]))
def test_a_witness_stands_for_every_host_value_that_gets_there(loops, claim):
    context, points = loops
    if context.decide(claim).witness:
        assert {point[N] for point in points if not evaluate(claim, point)} == {point[N] for point in points} != set()


@seeded
@given(nests(n, Kind.SIZE), expressions([i, j, n], with_bits=True))
def test_bounds_enclose_and_exact_ones_are_filled(loops, value):
    context, points = loops
    bounds = context.bounds(value, [j])
    for _, group in itertools.groupby(points, operator.itemgetter(n, i)):
        visits = list(group)
        taken = {evaluate(value, point) for point in visits}
        here = context.guard(context.term(n).equals(visits[0][n]) & context.term(i).equals(visits[0][i]))
        witness = here.decide(build.const(False)).witness
        if witness and bounds.low and bounds.high:
            between = set(range(witness.value_of(bounds.low), witness.value_of(bounds.high) + 1))
            assert taken == between if bounds.is_exact else taken <= between


@seeded
@given(nests(n, Kind.SIZE), expressions([i, j, n], with_bits=True))
def test_two_visits_agree_with_brute_force(loops, index):
    context, points = loops
    both, second = context.beside(context)
    answer = both.guard(both.term(i).differs(second(i))).decide(both.term(index).differs(second(index)))
    collides = any(
        a[n] == b[n] and a[i] != b[i] and evaluate(index, a) == evaluate(index, b)
        for a, b in itertools.combinations(points, 2)
    )
    assert not (answer.proved if collides else answer.witness)


Z3_OPERATORS = {
    **{op: build.INTEGER_OPERATORS[op] for op in ["+", "-", "*", "%", *build.COMPARISONS]},
    "//": operator.truediv,
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a > b, a, b),
    "and": z3.And,
    "or": z3.Or,
}


def to_z3(expr):
    match expr:
        case Const(value=value):
            return z3.BoolVal(value) if expr.dtype.kind == "bool" else z3.IntVal(value)
        case Var():
            return z3.Int(expr.name)
        case Select():
            return z3.If(to_z3(expr.condition), to_z3(expr.then), to_z3(expr.otherwise))
        case Binary():
            return Z3_OPERATORS[expr.op](to_z3(expr.left), to_z3(expr.right))


@seeded
@given(st.integers(1, 10**9), conditions([i, j, n], False), conditions([i, j, n], False))
def test_answers_agree_with_z3_on_unbounded_sizes(trips, guard, claim):
    context = Context().declare(n, Kind.SIZE, 1).loop(i, 0, n).loop(j, 0, trips).guard(guard)
    answer = context.decide(claim)
    a, b, size = map(to_z3, (i, j, n))
    solver = z3.Solver()
    solver.set("rlimit", 200_000)
    solver.add(a >= 0, a < size, b >= 0, b < trips, to_z3(guard), z3.Not(to_z3(claim)))
    if answer.proved:
        assert solver.check() != z3.sat
    elif answer.witness:
        solver.add(*(to_z3(var) == value for var, value in point_of(answer.witness, context, [i, j, n]).items()))
        assert solver.check() == z3.sat
