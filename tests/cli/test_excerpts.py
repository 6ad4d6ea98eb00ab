from minitir.cli.excerpts import render
from minitir.cli.terminal import Style
from minitir.diagnostics.findings import Severity
from minitir.diagnostics.reports import Diagnostic, Related
from minitir.diagnostics.source import Source, Span


def span(source, text):
    start = source.text.index(text)
    return Span(source, start, start + len(text))


def rendered(fault, *related, message="bad", style=None):
    found = Diagnostic(fault, "some-rule", Severity.ERROR, message, "mend it", tuple(Related(*r) for r in related))
    return render(found, style or Style())


def excerpt(text, fault):
    return rendered(span(Source("k.py", text), fault)).split("\n")[3:-2]


def test_a_fault_with_causes_here_and_in_another_file():
    source = Source("k.py", "for i in r:\n" + "    pass\n" * 8 + "    x = alloc(i)\n")
    other = Source("sizes.py", "r = range(8)\n")
    causes = (span(source, "i"), "changes"), (span(source, "x"), "named"), (span(other, "range(8)"), "from here")
    assert rendered(span(source, "alloc(i)"), *causes).split("\n") == [
        "error[some-rule]: bad",
        "  --> k.py:10:9",
        "   |",
        " 1 | for i in r:",
        "   |     - changes",
        "...",
        "10 |     x = alloc(i)",
        "   |         ^^^^^^^^",
        "   |     - named",
        "   |",
        "  ::: sizes.py:1:5",
        "   |",
        " 1 | r = range(8)",
        "   |     -------- from here",
        "   |",
        "   = help: mend it",
    ]


def test_a_long_span_shows_its_first_and_last_lines():
    call = "f(\n  a,\n  b,\n  c,\n  d,\n)"
    assert excerpt(f"x = {call}\n", call) == [
        "1 | x = f(",
        "  |     ^^",
        "2 |   a,",
        "  |   ^^",
        "...",
        "6 | )",
        "  | ^",
    ]


def test_carets_line_up_after_tabs_and_wide_or_combining_characters():
    assert excerpt("\t行e\u0301 = 列\n", "列") == ["1 |     行e\u0301 = 列", "  |           ^^"]


def test_an_empty_span_still_gets_a_caret():
    assert rendered(Span(Source("k.py", "x = "), 4, 4)).split("\n")[3:5] == ["1 | x =", "  |     ^"]


def test_a_very_long_line_is_cut_around_the_fault():
    line, carets = excerpt("a + " * 500 + "FAULT" + " + b" * 500, "FAULT")
    assert len(line) < 150
    assert line.startswith("1 | ...") and line.endswith("...")
    assert line[carets.index("^") : len(carets)] == "FAULT"


def test_control_characters_never_reach_the_terminal():
    source = Source("k\x07.py", 's = "\x1b[2J\u202e" + t\n')
    lines = rendered(span(source, "t"), message="bad \x1b[0m").split("\n")
    assert lines[:2] == [r"error[some-rule]: bad \x1b[0m", r" --> k\x07.py:1:15"]
    assert lines[3:5] == [r'1 | s = "\x1b[2J\u202e" + t', "  |                       ^"]


def test_colour_marks_the_severity():
    assert "\x1b[1;31m^\x1b[0m" in rendered(Span(Source("k.py", "x"), 0, 1), style=Style(is_coloured=True))
