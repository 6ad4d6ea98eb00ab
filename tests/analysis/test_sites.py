"""The rules judge IR that no front end made, as a pass leaves it."""

import pytest

from minitir.analysis import RULES, Facts, check_function
from minitir.diagnostics.findings import Fault, Finding
from minitir.diagnostics.source import NO_SPAN
from minitir.ir import Alloc, Buffer, For, If, Let, LoopKind, Opaque, PrimFunc, Store, Var, build
from minitir.ir.dtypes import FLOAT32, INT32
from minitir.targets.compilers import TVM_0_22

ZERO, EIGHT = build.const(0), build.const(8)
out, scratch = Buffer("out", (EIGHT,), FLOAT32), Buffer("scratch", (EIGHT,), FLOAT32)
i, x = Var(INT32, "i"), Var(INT32, "x")


def kernel(*body, **fields):
    return PrimFunc("main", TVM_0_22, TVM_0_22.semantics, (out,), body, **fields)


def loop(*body, stop=EIGHT):
    return For(i, ZERO, stop, LoopKind.SERIAL, body)


def write(index, buffer=out):
    return Store(buffer, (index,), build.const(1.0))


def messages(function):
    return [(rule.name, finding.message) for rule, finding in check_function(Facts(function), RULES.values())]


def test_a_site_knows_the_bodies_around_it_but_not_the_headers():
    first = build.load(out, (ZERO,))
    facts = Facts(kernel(loop(If(build.binary("<", first, first), (write(i),)))))
    (store,), (branch,) = facts.sites(Store), facts.sites(If)
    assert [(type(site.node), field) for site, field in store.ancestors()] == [
        (If, "then"),
        (For, "body"),
        (PrimFunc, "body"),
    ]
    assert list(store.inside(If)) == [branch]
    assert [list(site.inside(If)) for site in facts.sites(type(first))] == [[], []]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ((loop(write(i)), write(i)), "`i` is used outside the loop that binds it"),
        ((write(x), Let(x, ZERO)), "`x` is used before it is bound"),
        ((If(build.const(True), (Let(x, ZERO),), (write(x),)),), "`x` is used outside the branch that binds it"),
        ((loop(Alloc(scratch)), write(ZERO, scratch)), "`scratch` is used outside the loop that binds it"),
        ((loop(write(ZERO), stop=i),), "`i` is used before it is bound"),
    ],
)
def test_a_use_outside_its_binding(body, message):
    assert messages(kernel(*body)) == [("out-of-scope", message)]


def test_a_hoisted_buffer_and_a_reused_loop_variable_are_in_scope():
    assert messages(kernel(loop(Alloc(scratch, hoisted=True)), loop(write(i, scratch)))) == []


def test_a_variable_that_nothing_binds():
    assert messages(kernel(write(x))) == [("unbound-symbolic-var", "no argument gives `x` a value")]


def test_host_variables_are_constants():
    size = Var(INT32, "size", host=True)
    assert messages(kernel(For(i, ZERO, size, LoopKind.UNROLLED, (write(i),)))) == []


def test_opaque_text_is_not_judged_and_uses_its_operands():
    unread = Opaque(INT32, "f(scratch[0, 0], x)", (build.load(scratch, (ZERO, ZERO)), x))
    assert messages(kernel(Alloc(scratch), write(unread))) == []


@pytest.mark.parametrize("name", sorted(RULES))
def test_each_rule_yields_what_was_recorded_under_its_name_once(name):
    fault = Fault(name, Finding(NO_SPAN, "recorded", "help"))
    assert messages(kernel(write(ZERO), faults=(fault,))) == [(name, "recorded")]
