"""Each file in `edits/` is a faulty script and its fixed form at once, written like a diff.

A line that starts with `-` is only in the first, and one with `+` only in the second. Each kernel also says, in a
comment on its `def`, whether its fixes are `# safe`, `# unsafe`, or must not be offered at all: `# no fix`.
"""

import re
from pathlib import Path

import pytest

import minitir
from minitir.api import make_settings
from minitir.api.fixing import fix_all

FILES = sorted((Path(__file__).parent / "edits").glob("*.txt"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def side(path, other):
    return "".join(line[1:] or "\n" for line in path.read_text().splitlines(keepends=True) if line[0] != other)


def rules_of(path):
    return "all" if path.stem == "wrapping" else "default"


@each_file
def test_the_edits_are_exactly_the_marked_ones(path):
    settings = make_settings(None, rules_of(path), (), None)
    fixed = fix_all(side(path, "+"), settings=settings, unsafe=True)
    assert fixed == side(path, "-")
    assert fix_all(fixed, settings=settings, unsafe=True) == fixed


@each_file
def test_each_kernel_is_offered_what_it_says(path):
    text = side(path, "+")
    report = minitir.check_source(text, select=rules_of(path))
    assert not report.failures
    marks = {
        number: mark[1]
        for number, line in enumerate(text.splitlines(), start=1)
        if (mark := re.search(r"def .*# (safe|unsafe|no fix)", line))
    }
    offered = {number: set() for number in marks}
    for found in report.diagnostics:
        offered[max(n for n in marks if n <= found.line)].add(found.fix.applicability if found.fix else "no fix")
    assert offered == {number: {mark} for number, mark in marks.items()}


@each_file
def test_only_findings_without_a_fix_remain(path):
    before, after = (minitir.check_source(side(path, other), select=rules_of(path)).diagnostics for other in "+-")
    assert [found.rule for found in after] == [found.rule for found in before if not found.fix]
