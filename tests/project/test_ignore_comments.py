from pathlib import Path

import pytest
from project_helpers import CALLER, FACTORY, GOOD, MACRO, MISSPELT, OVERRUN, findings, write

import minitir
from minitir import api
from minitir.fixes.rounds import apply_edits

IGNORE = "# minitir: ignore[out-of-bounds]"
STORE = "A[index + 1] = index"


def rules(text, **options):
    return [found.rule for found in minitir.check_source(text, **options).diagnostics]


def commented(text, comment):
    return f"{text.rstrip()}  {comment}\n"


@pytest.mark.parametrize(
    "statement",
    [
        f"{STORE}  {IGNORE}",
        f"{STORE}  #minitir:ignore[ out-of-bounds, ] it's padded",
        f"{STORE}  # noqa: E501  {IGNORE}",
        f"{IGNORE}\n\n        # It is padded.\n        {STORE}",
        f"A[\n            index + 1\n        ] = index  {IGNORE}",
        f"A[  {IGNORE}\n            index + 1\n        ] = index",
        f"A[index + 1] = \\\n            index  {IGNORE}",
        f"{STORE}\n# minitir: file-ignore[out-of-bounds]",
    ],
)
def test_a_comment_hides_its_statement(statement):
    assert rules(OVERRUN.replace(STORE, statement)) == []


@pytest.mark.parametrize(
    "text",
    [
        OVERRUN.replace("range(8):", f"range(8):  {IGNORE}"),
        OVERRUN.replace(STORE, f"{STORE}\n        {IGNORE}"),
        commented(OVERRUN, "# minitir: ignore[race]"),
        commented(OVERRUN, "# minitir: ignore"),
        commented(OVERRUN, "# minitir: ignore[out-of-bounds"),
    ],
)
def test_a_comment_hides_nothing_else(text):
    assert sorted(rules(text)) == ["out-of-bounds", "unused-ignore"]


def test_a_hidden_finding_does_not_stand_for_another_of_the_same_cause():
    (found,) = minitir.check_source(commented(OVERRUN, IGNORE) + "        A[index + 1] = 0\n").diagnostics
    assert (found.rule, found.line) == ("out-of-bounds", 7)


SCRATCH = GOOD.replace("    for", '    spare = T.alloc_buffer((8,), "int32")\n    for').replace(
    "A[index] = index", "{}"
)


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        ("uninitialized-read", ["A[index] = spare[index]", "A[0] = spare[1]", "A[1] = spare[2]"]),
        (
            "out-of-scope",
            ['with T.block("b"):', "    v = T.axis.S(8, index)", *(f"    A[{n}] = index" for n in range(3))],
        ),
        (
            "block-region",
            [
                'with T.block("b"):',
                "    T.writes(spare[0])",
                "    spare[1] = 0",
                "    spare[2] = 0",
                "    spare[3] = 0",
            ],
        ),
    ],
)
def test_a_rule_that_tells_a_cause_once_tells_the_first_that_is_not_hidden(rule, body):
    def lines(text):
        return [found.line for found in minitir.check_source(text).diagnostics if found.rule == rule]

    text = SCRATCH.format("\n        ".join(body))
    (first,) = lines(text)
    assert lines(text.replace(body[-3], f"{body[-3]}  # minitir: ignore[{rule}]")) == [first + 1]


def test_an_accepted_sum_into_unwritten_memory_can_be_read():
    assert rules(SCRATCH.format("spare[0] += 1  # minitir: ignore[uninitialized-read]\n        A[0] = spare[0]")) == []


def test_a_string_is_no_comment():
    assert rules('"""\n# minitir: file-ignore[out-of-bounds]\n"""\n' + OVERRUN) == ["out-of-bounds"]


def test_an_unclosed_bracket_does_not_stretch_a_comment():
    assert "out-of-bounds" in rules(OVERRUN.replace("@T", f"size = max(1,  {IGNORE}\n\n@T"))


def test_a_syntax_error_cannot_be_hidden():
    assert rules(GOOD + "        A[0] = = 1  # minitir: ignore[syntax-error]\n") == ["syntax-error"]


def test_a_misspelt_rule_gets_its_nearest_spelling():
    (found,) = minitir.check_source(commented(GOOD, "# minitir: ignore[out-of-bound]")).diagnostics
    assert found.help.endswith("did you mean `out-of-bounds`?")


def test_a_comment_is_judged_only_where_the_finding_could_have_been_seen():
    assert rules(commented(GOOD, IGNORE)) == ["unused-ignore"]
    assert rules(commented(GOOD, IGNORE), ignore="out-of-bounds") == []
    assert rules(commented(GOOD, "# minitir: ignore[out-of-bounds, unused-ignore]")) == []
    assert rules(commented("import other\n" + GOOD + "        other.emit(A)", IGNORE)) == []
    assert rules(FACTORY.replace("= index", f"= index  {IGNORE}") + "make(9)\n", set={"count": 2}) == []
    assert rules(commented(GOOD + MACRO, IGNORE)) == []  # The macro is for other files.


def test_a_comment_at_a_call_hides_that_call_alone(run):
    write({"macros.py": MACRO, "k.py": commented(CALLER, IGNORE)})
    assert findings(run) == []
    write({"k.py": commented(CALLER, IGNORE) + "    clear(A, 9)\n"})
    assert findings(run) == ["macros.py:5 out-of-bounds"]


def test_a_comment_that_only_an_importer_needs_is_in_use(run):
    write({"macros.py": commented(MACRO, IGNORE) + GOOD + "    clear(A, 0)\n", "k.py": CALLER})
    assert findings(run) == findings(run) == []  # The second is from the cache.
    write({"k.py": CALLER.replace("A, 8", "A, 7")})
    assert findings(run) == ["macros.py:5 unused-ignore"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (commented(GOOD, f"{IGNORE} it was padded"), GOOD),
        (commented(GOOD, f"{IGNORE}  # noqa"), commented(GOOD, "# noqa")),
        (GOOD.replace("    for", f"    {IGNORE}\n    for"), GOOD),
        (GOOD + "# minitir: file-ignore[race]", GOOD),
        (commented(OVERRUN, "# minitir: ignore[race, out-of-bounds] why"), commented(OVERRUN, f"{IGNORE} why")),
    ],
)
def test_a_needless_comment_is_removed_only_on_request(run, before, after):
    write({"k.py": before})
    run("check --fix")
    assert Path("k.py").read_text() == before
    assert run("check --fix --unsafe-fixes --error-on-warning")[0] == 0
    assert Path("k.py").read_text() == after


@pytest.mark.parametrize(
    "files",
    [
        {"k.py": commented(MISSPELT, "# minitir: ignore[undefined-name]")},
        {"k.py": MISSPELT, "minitir.toml": 'ignore = ["undefined-name"]'},
        {"k.py": MISSPELT, "minitir.toml": 'per-file-ignores = { "k.py" = ["undefined-name"] }'},
    ],
)
def test_a_hidden_finding_is_not_fixed_beside_another(run, files):
    write({**files, "k.py": files["k.py"] + GOOD.replace("in range(8)", "in T.seral(8)")})
    run("check --fix --unsafe-fixes")
    assert Path("k.py").read_text() == files["k.py"] + GOOD.replace("in range(8)", "in T.serial(8)")


@pytest.mark.parametrize("whole_file", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "#!/usr/bin/env python\n" + OVERRUN.rstrip(),
        OVERRUN.replace(STORE, "A[index + 1] = \\\n            index  # why"),
        OVERRUN.replace("= index", "= 1 // index  # minitir: ignore[division-by-zero] why"),
    ],
)
def test_the_offered_comment_hides_the_finding(text, whole_file):
    (found,) = minitir.check_source(text).diagnostics
    after = apply_edits(text, api.ignoring(found, whole_file=whole_file).edits)
    compile(after, "k.py", "exec")
    assert rules(after) == []
    assert after.startswith("#!") == text.startswith("#!")


def test_no_comment_is_offered_for_coloured_text_whose_places_are_not_the_files():
    (found,) = minitir.check_source(OVERRUN.replace("@T", "\x1b[35m@T\x1b[0m")).diagnostics
    assert api.ignoring(found) is None
