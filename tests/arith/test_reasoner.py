"""The reasoner on questions whose answers are known."""

import pytest

from minitir.arith.backtracking import guess
from minitir.arith.context import Context
from minitir.arith.elimination import Exhausted
from minitir.arith.terms import TRUE, Kind, Valuation, as_term, variable
from minitir.ir import Buffer, Const, Var, build
from minitir.ir.dtypes import INT32, parse_dtype

i, j, k, n, m = (Var(INT32, name) for name in "ijknm")
N, B = Var(INT32, "N", host=True), Var(INT32, "B", host=True)
TABLE = Buffer("table", (build.const(8),), INT32)


@pytest.fixture
def root():
    context = Context().declare(n, Kind.SIZE, 1).declare(m, Kind.SIZE, 1)
    return context.declare(N, Kind.HOST, 1).declare(B, Kind.HOST, 1)


def terms(context, *variables):
    return map(context.term, variables)


def test_a_witness_names_the_failing_iteration(root):
    context = root.loop(i, 0, 8).loop(j, 0, 129)
    a, b = terms(context, i, j)
    witness = context.decide(a * 128 + b < 1024).witness
    assert (str(witness), witness.value_of(a * 128 + b)) == ("i=7, j=128", 1024)


def test_trip_counts_cost_nothing(root):
    context = root.loop(i, 0, 10**15).loop(j, 0, 10**6)
    a, b = terms(context, i, j)
    assert str(context.find((a * 10**6 + b).equals(123456789012345678))) == "i=123456789012, j=345678"


def test_flattened_index_with_symbolic_sizes(root):
    context = root.loop(i, 0, m).loop(j, 0, n).loop(k, 0, N)
    a, b, c, rows, columns, depth = terms(context, i, j, k, m, n, N)
    assert context.proves((a * columns + b) * depth + c < rows * columns * depth)
    assert context.decide(a * rows + b < rows * columns).witness


def test_fused_index_with_symbolic_sizes(root):
    rows, columns = terms(root, m, n)
    context = root.loop(i, 0, rows * columns)
    assert context.proves((context.term(i) // columns < rows) & (context.term(i) % columns < columns))


def test_tiles_of_a_symbolic_width(root):
    size, width = terms(root, N, B)
    whole = root.loop(i, 0, size // width).loop(j, 0, width)
    assert whole.proves(whole.term(i) * width + whole.term(j) < size)
    ragged = root.loop(i, 0, (size + width - 1) // width).loop(j, 0, width)
    index = ragged.term(i) * width + ragged.term(j)
    assert ragged.proves(ragged.term(i) * width < size)
    assert ragged.decide(index < size) == (False, None)
    assert ragged.decide(index < size, for_all=()).witness
    assert ragged.assume((size % width).equals(0)).proves(index < size)
    assert ragged.decide(index + 1 < size).witness.is_example


def test_a_fault_for_some_host_values_only_has_no_witness(root):
    context = root.loop(i, 0, N)
    assert context.decide(context.term(i) < 64) == (False, None)
    assert context.decide(context.term(i) < 1) == (False, None)
    assert context.decide(context.term(i) < context.term(B)) == (False, None)
    assert context.decide(context.term(i) + 1 < context.term(N)).witness


def test_a_size_is_chosen_unless_all_are_asked_for(root):
    context = root.loop(i, 0, n)
    assert str(context.find(context.term(i) >= 64)) == "n=65, i=64"
    assert context.find(context.term(i) >= 64, for_all=(Kind.HOST, Kind.SIZE)) is None


def test_no_witness_rests_on_a_load(root):
    context = root.loop(i, 0, 8)
    loaded = context.term(build.load(TABLE, (i,)))
    assert context.find(loaded > 100) is None
    assert context.guard(loaded > 0).find(context.term(i) > 6, if_reached=True) is None
    inner = context.guard(loaded > 0).loop(j, 0, 4)
    assert inner.find(inner.term(j) > 2) is None
    assert str(inner.find(inner.term(j) > 2, if_reached=True)) == "j=3"


def test_a_guarded_load_is_known_until_its_buffer_changes(root):
    load = build.load(TABLE, (build.const(0),))
    context = root.guard(root.term(load) < 4)
    assert context.proves(context.term(load) < 5)
    later = context.forget([TABLE])
    assert not later.proves(later.term(load) < 5)


def test_an_unreachable_place_has_no_witness(root):
    context = root.loop(k, 0, 8)
    context = context.guard((context.term(k) * 2).equals(7)).loop(i, 0, 8)
    assert context.find(context.term(i) > 3) is None
    empty = root.loop(i, 4, 4)
    assert empty.find(TRUE) is None


def test_steps(root):
    down = root.loop(i, 10, 0, -3)
    assert down.proves(down.term(i) >= 1)
    assert str(down.find(down.term(i) < 4)) == "i=1"


@pytest.mark.parametrize(("width", "stride", "collides"), [(128, 128, False), (129, 128, True), (n, n, False)])
def test_two_iterations_on_one_element(root, width, stride, collides):
    context = root.loop(i, 0, N).loop(j, 0, width)
    index = context.term(i) * context.term(stride) + context.term(j)
    both, second = context.beside(context)
    answer = both.guard(both.term(i).differs(second(i))).decide(index.differs(second(index)))
    assert (answer.proved, answer.witness is not None) == (not collides, collides)


def test_shared_variables_are_equal_in_both_visits(root):
    context = root.loop(i, 0, 4).loop(j, 0, 4)
    both, second = context.beside(context, shared=[i])
    assert both.proves(both.term(i).equals(second(i)))
    assert not both.proves(both.term(j).equals(second(j)))


def test_bounds_over_some_variables(root):
    context = root.loop(i, 0, n).loop(j, 0, B).loop(k, 0, 4)
    a, b, c, width = terms(context, i, j, k, B)
    assert context.bounds(a * width * 4 + b * 4 + c, [j, k]) == (a * width * 4, (a + 1) * width * 4 - 1, True)
    assert not context.bounds(b * 5 + c, [j, k]).is_exact
    assert not context.guard(c < 2).bounds(c, [k]).is_exact


def test_a_split_index_is_rejoined(root):
    context = root.loop(j, 0, 64)
    b = context.term(j)
    assert context.proves((b // 8 * 8 + b % 8).equals(b))
    assert not context.proves((b // 8 * 8).equals(b))


def test_likely_values_meet_conditions_that_are_far_from_linear():
    a, b, c = (variable(None, Kind.HOST, 1).term for _ in range(3))
    conditions = [(a % (b * c)).equals(0), a // b >= 7, (as_term(8192) // c % b).equals(0), b > c, c > 2]
    value_of = Valuation(guess(conditions))
    assert all(condition.holds(value_of) for condition in conditions)
    with pytest.raises(Exhausted):
        guess([*conditions, a < b])


def test_narrow_and_unsigned_types_wrap(root):
    context = root.loop(i, 0, 300)
    assert context.proves(context.term(build.cast(i, parse_dtype("uint8"))) < 256)
    unsigned = parse_dtype("uint32")
    before = build.binary("-", build.cast(i, unsigned), Const(unsigned, 1))
    assert context.guard(build.binary("<", before, Const(unsigned, 8))).proves(context.term(i) >= 1)
