"""Generated programs, whole and damaged, get the verdict and the tree that CPython gives them."""

import re
import sys
from textwrap import indent

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from oracle import difference, reference

from minitir.parser.syntax import from_text, parse, tree

ATOMS = ["a", "match", "é", "1", "2.5", "None", "'s'", "f'{a!r:>{b}}'", "()", "..."]
EXPRESSIONS = [
    *(f"$ {operator} $" for operator in ("+", "*", "**", "//", "<<", "&", "|", "^", "<", "not in", "and", "or")),
    *("-$", "(not $)", "($)", "(\n$ # note\n)", "($ if ($) else $)", "(lambda x, y=$: $)", "(x := $)", "(yield $)"),
    *("($).b", "f($, *$, k=$)", "a[$]", "a[$:$, ::$]", "($, $)", "[$, *($)]", "{$: $}", "[$ for x, y in ($) if ($)]"),
]
SIMPLE = ["$", "x = y = $", "x, *y = $, $", "a[$] += $", "x: $ = $", "return $", "assert $, $", "$; $;", "import a.b"]
COMPOUND = [
    *("if $:\n%", "if $:\n%\nelif $: $\nelse:\n%", "for i, j in $:\n%\n\nelse: $", "while $:\n%\n# note"),
    *("with $ as x, $:\n%", "with ($ as x, $):\n%", "try:\n%\nexcept $ as e:\n%\nfinally:\n%", "class C($):\n%"),
    *("@$\ndef f(a: $, *, b=$) -> $:\n%", "match $:\n  case [1, *x] | A(y=x) if $:\n%"),
]
DAMAGE = ["", *"()[]{}:,=*.'\"@\\;\n\t", "    ", " if ", " for ", " as ", '"""', "\xa0", "\n^^^\n"]


def filled(forms, holes):
    @st.composite
    def fill(draw):
        return "".join(draw(holes[mark]) if mark in holes else mark for mark in draw(st.sampled_from(forms)))

    return fill()


def suites(statements):
    return st.lists(statements, min_size=1, max_size=2).map(lambda lines: indent("\n".join(lines), "    "))


expressions = st.recursive(st.sampled_from(ATOMS), lambda inner: filled(EXPRESSIONS, {"$": inner}), max_leaves=6)
programs = st.recursive(
    filled(SIMPLE, {"$": expressions}),
    lambda inner: filled(COMPOUND, {"$": expressions, "%": suites(inner)}),
    max_leaves=4,
)


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(programs)
def test_a_program_has_the_tree_that_cpython_gives_it(text):
    module, faults = parse(from_text(text, "k.py"))
    assert faults == []
    assert difference(text, reference(text), module) is None


def has_later_syntax(text, module):
    """Whether the tree holds a form that Python 3.14 allows and the running version does not."""
    for node in tree.walk(module):
        match node:
            case tree.ExceptHandler(type=tree.Tuple() as classes) if sys.version_info < (3, 14):
                if text[classes.start] != "(" or classes.start == classes.elts[0].start:
                    return True
            case tree.Subscript(slice=tree.Tuple(elts=indices)) if sys.version_info < (3, 11):
                if any(isinstance(index, tree.Starred) for index in indices):
                    return True
    return sys.version_info < (3, 11) and re.search(r"except\s*\*", text) is not None


@seed(2)
@settings(max_examples=200, deadline=None, database=None)
@given(programs, st.randoms(use_true_random=True))
def test_a_damaged_program_is_refused_just_when_cpython_refuses_it(whole, random):
    whole = whole.replace("f'{a!r:>{b}}'", "'t'")  # What an f-string may hold depends on the version of CPython.
    for _ in range(10):
        at = random.randrange(len(whole))
        text = whole[:at] + random.choice(DAMAGE) + whole[at + random.randrange(2) :]
        module, faults = parse(from_text(text, "k.py"))
        assert all(0 <= finding.span.start < finding.span.end <= len(text) for _, finding in faults), text
        if expected := reference(text):
            assert faults == [], text
            assert difference(text, expected, module) is None, text
        else:
            assert faults or has_later_syntax(text, module), text
