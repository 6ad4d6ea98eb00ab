"""How the findings of many instances and paths become one diagnostic."""

import pytest

import minitir
from minitir.analysis import RULES
from minitir.api.checker import Checker
from minitir.diagnostics.findings import Fault, Finding, Gap
from minitir.diagnostics.source import Source, Span
from minitir.ir import PrimFunc
from minitir.parser.program import Choice, Evaluation, Instance, Kernel, Program
from minitir.targets.compilers import TVM_0_22

FACTORY = """\
from tvm.script import tir as T

def make(a, b, n):
    size = 16
    if {}:
        size = 4

    @T.prim_func
    def main(A: T.Buffer((size,), "int32"), B: T.Buffer((n,), "int32")):
        A[9] = B[0]

    return main
"""
FAULT = "this writes `A[9]`, but `A` has 4 elements"


def reported(condition, *calls):
    report = minitir.check_source("\n".join([FACTORY.format(condition), *calls]))
    return [f"{found.severity}{found.message.removeprefix(FAULT)}" for found in report.diagnostics]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("True", "error"),
        ("a or not a", "error"),
        ("not a", "warning (when `a` is false)"),
        ("(a and b) or (not a and b)", "warning (when `b` is true)"),
        ("a or b", "warning (when `a` is true, or `b` is true)"),
    ],
)
def test_a_finding_is_an_error_only_on_every_path(condition, expected):
    assert reported(condition) == [expected]


def test_a_finding_in_every_instance_names_no_arguments():
    assert reported("True", "make(1, 2, 8)", "make(3, 4, 8)") == ["error"]


def test_only_the_arguments_that_make_the_difference_are_named():
    assert reported("a > 64", "make(64, 1, 8)", "make(100, 1, 8)") == ["error (with a=100)"]


def test_a_real_instance_makes_a_conditional_finding_an_error():
    assert reported("b", "make(1, True, 8)") == ["error (with b=True)"]


def test_an_error_on_one_path_and_a_warning_on_the_other_is_a_warning():
    text = FACTORY.format("True").replace(
        "        A[9] = B[0]\n", "        if sure or B[0] > 0:\n            A[9] = 0\n"
    )
    text = text.replace("size = 16", "sure = True if a else False")
    (found,) = minitir.check_source(text).diagnostics
    assert found.severity == "warning" and "(when" not in found.message


@pytest.mark.parametrize(
    ("old", "new", "analysis"),
    [("B[0]", "0", "full"), ("B[0]", "n.unknown(A)", "partial")],
)
def test_how_much_of_a_kernel_was_analysed(old, new, analysis):
    (kernel,) = minitir.check_source(FACTORY.format("False").replace(old, new)).kernels
    assert (kernel.analysis, bool(kernel.reasons)) == (analysis, analysis != "full")


MACRO = """\
from tvm.script import tir as T

@T.macro
def fill(A):
    A[9] = 0

@T.prim_func
def first(A: T.Buffer((8,), "int32")):
    fill(A)

@T.prim_func
def second(A: T.Buffer((8,), "int32")):
    fill(A)
"""


def test_a_fault_in_a_macro_is_reported_once_and_names_each_call():
    (found,) = minitir.check_source(MACRO).diagnostics
    assert found.line == 5
    assert [(place.line, place.message) for place in found.related[-2:]] == [
        (9, "in this call of `fill`"),
        (13, "in this call of `fill`"),
    ]


def test_a_crash_names_its_kernel_and_spares_the_rest(monkeypatch):
    def fragile(facts):
        return 1 // 0 if facts.function.name == "first" else ()

    monkeypatch.setitem(RULES, "race", RULES["race"]._replace(check=fragile))
    report = minitir.check_source(MACRO)
    assert [found.rule for found in report.diagnostics] == ["out-of-bounds"]
    assert [kernel.analysis for kernel in report.kernels] == ["partial", "full"]
    (failure,) = report.failures
    assert failure.message.startswith("internal error in `first` (line 8): ZeroDivisionError at test_")


# Which paths a source yields is up to the explorer, so these give the checker exact sets of them.

SPAN = Span(Source("k.py", "main"), 0, 4)


def evaluation(is_faulty, **choices):
    faults = (Fault("race", Finding(SPAN, "bad", "")),) * is_faulty
    function = PrimFunc("main", TVM_0_22, TVM_0_22.semantics, (), (), faults=faults)
    return Evaluation(function, tuple(Choice(*choice) for choice in choices.items()), None)


def check(*instances, gaps=()):
    checker = Checker([RULES["race"]._replace(check=lambda facts: ())])
    checker.add(Program((Kernel("main", (), SPAN, "tir", instances, gaps, None),), (), frozenset()))
    return checker.report()


@pytest.mark.parametrize(
    ("evaluations", "exhaustive", "condition"),
    [
        (
            (evaluation(True, a=True, b=True), evaluation(False, a=False, b=True), evaluation(False, a=True, b=False)),
            True,
            "when `a` is true and `b` is true",
        ),
        ((evaluation(True, a=True, b=True), evaluation(True, a=False, b=True)), False, "when `b` is true"),
        ((evaluation(True, a=True), evaluation(True, a=False)), False, "on every path that was checked"),
    ],
)
def test_the_condition_of_a_finding(evaluations, exhaustive, condition):
    (found,) = check(Instance((), (), evaluations, exhaustive)).diagnostics
    assert (found.severity, found.message) == ("warning", f"bad ({condition})")


def test_a_kernel_with_no_instance_is_not_analysed():
    (kernel,) = check(gaps=(Gap(SPAN, "why"),) * 2).kernels
    assert (kernel.analysis, kernel.reasons) == ("none", ("line 1: why",))
