"""A generated kernel, once printed, reads back to the IR that it was printed from."""

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from minitir import api, ir
from minitir.ir import build
from minitir.ir.dtypes import FLOAT32, INT32, INT64
from minitir.ir.equality import alike
from minitir.project.settings import Settings
from minitir.targets.compilers import COMPILERS

NAMES = st.sampled_from(["i", "x", "x_1", "T", "A", "range", "lambda", "é"])  # They clash, with each other too.
SIZE = ir.Var(INT32, "n")
INTEGERS = ir.Buffer("A", (SIZE,), INT32)
FLOATS = ir.Buffer("B", (build.const(4), SIZE), FLOAT32)
OPERATORS = ["+", "-", "*", "//", "%", "truncdiv", "truncmod", "min", "max", "&", "|", "^", "<<", ">>"]
LOOPS = [ir.LoopKind.SERIAL, ir.LoopKind.UNROLLED, ir.LoopKind.VECTORIZED]


def variable(draw, scope, depth):
    """An integer that is known only at run time. Python would compute with two numbers before the compiler saw them."""
    kind = draw(st.sampled_from(["name", "load", "binary", "binary", "unary", "select", "cast"] if depth else ["name"]))
    if kind == "name":
        return draw(st.sampled_from(scope))
    inner = variable(draw, scope, depth - 1)
    if kind == "load":
        return build.load(INTEGERS, (inner,))
    if kind == "unary":
        return build.unary(draw(st.sampled_from("-~")), inner)
    if kind == "select":
        return build.select(condition(draw, scope, depth - 1), inner, integer(draw, scope, depth - 1))
    if kind == "cast":
        return build.cast(build.binary("+", build.cast(inner, INT64), ir.Const(INT64, 2**40)), INT32)
    return build.binary(
        draw(st.sampled_from(OPERATORS)), *draw(st.permutations([inner, integer(draw, scope, depth - 1)]))
    )


def integer(draw, scope, depth):
    return build.const(draw(st.integers(-9, 9))) if draw(st.booleans()) else variable(draw, scope, depth)


def real(draw, scope, depth):
    element = build.load(FLOATS, (integer(draw, scope, 0), integer(draw, scope, 1)))
    other = real(draw, scope, depth - 1) if depth else build.const(draw(st.floats(allow_nan=False, width=32)))
    return build.binary(draw(st.sampled_from(["+", "-", "*", "/", "max"])), *draw(st.permutations([element, other])))


def condition(draw, scope, depth):
    op = draw(st.sampled_from(["<", ">=", "==", "!=", *(["and", "or", "not"] if depth else [])]))
    if op == "not":
        return build.unary(op, condition(draw, scope, depth - 1))
    if op in ("and", "or"):
        return build.binary(op, condition(draw, scope, depth - 1), condition(draw, scope, depth - 1))
    return build.binary(op, variable(draw, scope, depth), integer(draw, scope, depth))


def body(draw, scope, depth):
    statements = []
    for kind in draw(st.lists(st.sampled_from(["let", "store", *(["for", "if"] if depth else [])]), max_size=3)):
        var = ir.Var(INT32, draw(NAMES))
        if kind == "let":
            value = build.load(INTEGERS, (integer(draw, scope, 2),))  # To the tracer, a name for a name is no binding.
            statements.append(ir.Let(var, value))
            scope = [*scope, var]
        elif kind == "store":
            indices = integer(draw, scope, 1), integer(draw, scope, 1)
            statements.append(ir.Store(FLOATS, indices, real(draw, scope, draw(st.integers(0, 2)))))
        elif kind == "for":
            start, stop, loop = integer(draw, scope, 0), variable(draw, scope, 1), draw(st.sampled_from(LOOPS))
            statements.append(ir.For(var, start, stop, loop, body(draw, [*scope, var], depth - 1)))
        else:
            otherwise = body(draw, scope, depth - 1) if draw(st.booleans()) else ()
            statements.append(ir.If(condition(draw, scope, 2), body(draw, scope, depth - 1), otherwise))
    return (*statements, ir.Store(INTEGERS, (integer(draw, scope, 1),), integer(draw, scope, 3)))


@st.composite
def kernels(draw):
    compiler = draw(st.sampled_from(COMPILERS))
    return ir.PrimFunc("main", compiler, compiler.semantics, (INTEGERS, FLOATS), body(draw, [SIZE], 2))


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(kernels())
def test_a_printed_kernel_reads_back(kernel):
    script = str(kernel)
    program = api.read(api.Pasted(script, "script.py"), Settings())
    function = program.kernels[0].instances[0].evaluations[0].function
    assert (program.faults, function.faults, function.gaps) == ((), (), ()), script
    assert alike(kernel, function), script
