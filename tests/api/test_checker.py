"""How the findings of many evaluations become one diagnostic, on programs built by hand."""

import pytest

from minitir.analysis.registry import Rule
from minitir.api.checker import Checker
from minitir.diagnostics.findings import Fault, Finding, Gap, Label, Severity
from minitir.diagnostics.source import Source, Span
from minitir.ir import PrimFunc
from minitir.parser.program import Choice, Evaluation, Instance, Kernel, Program
from minitir.targets.compilers import TVM_0_22

SOURCE = Source("k.py", "def main():\n    fill(A)\n    fill(B)\n    A[9] = 0\n")
RULE = Rule("some-rule", Severity.ERROR, True, lambda facts: ())


def span(text, call=None):
    start = SOURCE.text.index(text)
    return Span(SOURCE, start, start + len(text), call)


BAD = Finding(span("A[9]"), "bad", "mend it")


def evaluation(*findings, **choices):
    faults = tuple(Fault(RULE.name, finding) for finding in findings)
    function = PrimFunc("main", TVM_0_22, TVM_0_22.semantics, (), (), faults=faults)
    return Evaluation(function, tuple(Choice(*choice) for choice in choices.items()), None)


def instance(*evaluations, exhaustive=True, **arguments):
    return Instance(tuple((name, repr(value)) for name, value in arguments.items()), (), evaluations, exhaustive)


def kernel(*instances, gaps=(), crash=None, name="main"):
    return Kernel(name, (), span("main"), "tir", instances, gaps, crash)


def check(*kernels, rules=(RULE,)):
    checker = Checker(rules)
    checker.add(Program(kernels, (), frozenset()))
    return checker.report()


def reported(*instances):
    return [f"{found.severity}: {found.message}" for found in check(kernel(*instances)).diagnostics]


@pytest.mark.parametrize(
    ("evaluations", "expected"),
    [
        ([evaluation(BAD)], "error: bad"),
        ([evaluation(), evaluation(BAD)], "error: bad"),
        ([evaluation(BAD, a=True), evaluation(BAD, a=False)], "error: bad"),
        ([evaluation(a=True), evaluation(BAD, a=False)], "warning: bad (when `a` is false)"),
        (
            [evaluation(BAD, a=True, b=True), evaluation(BAD, a=False, b=True), evaluation(a=True, b=False)],
            "warning: bad (when `b` is true)",
        ),
        (
            [evaluation(BAD, a=True, b=True), evaluation(a=False, b=True), evaluation(a=True, b=False)],
            "warning: bad (when `a` is true and `b` is true)",
        ),
        (
            [evaluation(BAD, a=True), evaluation(BAD, a=False, b=True), evaluation(a=False, b=False)],
            "warning: bad (when `a` is true, or `b` is true)",
        ),
        ([evaluation(BAD, a=True), evaluation(BAD._replace(severity=Severity.WARNING), a=False)], "warning: bad"),
    ],
)
def test_a_finding_is_an_error_only_on_every_path(evaluations, expected):
    assert reported(instance(*evaluations)) == [expected]


def test_paths_that_were_not_taken_keep_a_finding_from_being_proven():
    paths = evaluation(BAD, a=True, b=True), evaluation(BAD, a=False, b=True)
    assert reported(instance(*paths, exhaustive=False)) == ["warning: bad (when `b` is true)"]


def test_a_finding_in_every_instance_names_no_arguments():
    assert reported(instance(evaluation(BAD), N=1), instance(evaluation(BAD))) == ["error: bad"]


def test_only_the_arguments_that_make_the_difference_are_named():
    instances = instance(evaluation(), M=8, N=64), instance(evaluation(BAD), M=8, N=100), instance(evaluation())
    assert reported(*instances) == ["error: bad (with N=100)"]


def test_a_real_instance_makes_a_conditional_finding_an_error():
    symbolic = instance(evaluation(BAD, causal=True), evaluation(causal=False))
    assert reported(symbolic, instance(evaluation(BAD), M=8, causal=True)) == ["error: bad (with causal=True)"]


def test_a_fault_in_a_macro_is_reported_once_and_names_each_call():
    cause = Label(span("def"), "because")
    first, second = (BAD._replace(span=span("A[9]", span(call)), labels=(cause,)) for call in ("fill(A)", "fill(B)"))
    (found,) = check(kernel(instance(evaluation(first))), kernel(instance(evaluation(second)))).diagnostics
    assert (found.line, found.column, found.end_line, found.end_column) == (4, 5, 4, 9)
    assert [str(place) for place in found.related] == [
        "k.py:1:1: because",
        "k.py:2:5: in this call of `fill`",
        "k.py:3:5: in this call of `fill`",
    ]


def test_how_much_of_each_kernel_was_analysed():
    gap = Gap(span("fill(B)"), "T.foo is not modelled")
    report = check(kernel(instance(evaluation())), kernel(instance(evaluation()), gaps=(gap, gap)), kernel(gaps=(gap,)))
    assert [(checked.analysis, checked.reasons) for checked in report.kernels] == [
        ("full", ()),
        ("partial", ("line 3: T.foo is not modelled",)),
        ("none", ("line 3: T.foo is not modelled",)),
    ]


def test_a_crash_names_its_kernel_and_spares_the_rest():
    calls = iter([lambda: 1 // 0, tuple])
    fragile = Rule("fragile", Severity.ERROR, True, lambda facts: next(calls)())
    report = check(
        kernel(crash="KeyError: 3", name="unread"),
        kernel(instance(evaluation()), name="unlucky"),
        kernel(instance(evaluation(BAD))),
        rules=(fragile, RULE),
    )
    assert [found.message for found in report.diagnostics] == ["bad"]
    assert [checked.analysis for checked in report.kernels] == ["none", "partial", "full"]
    assert str(report.failures[0]) == "k.py: internal error in `unread` (line 1): KeyError: 3"
    assert str(report.failures[1]).startswith("k.py: internal error in `unlucky` (line 1): ZeroDivisionError at test_")
