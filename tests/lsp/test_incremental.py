"""A check that skips some factories says exactly what a fresh one says."""

import random
from pathlib import Path

import pytest

from minitir.editor.checking import check_text
from minitir.editor.incremental import IncrementalReader

CASES = Path(__file__).parents[1] / "cases"

HEAD = """\
from tvm.script import tir as T
import mystery
from sizes import WIDTH

ROWS = 8


@T.macro
def wipe(target, count):
    for k in range(count):
        target[k] = 0
    mystery.note(target)

"""
FACTORY = """
def {name}(n, scale=1):
    @T.prim_func
    def main(A: T.Buffer((n,), "float32"), B: T.Buffer((ROWS, WIDTH), "float32")):
        for turn in range(2):
            wipe(A, n)
            for {name}_i in range(8):
                B[{name}_i, 3] = A[{name}_i * scale]

    return main

"""
TAIL = """
def run():
    first(8)
    second(16)
    third(32)
"""
TEXT = HEAD + "".join(FACTORY.format(name=name) for name in ("first", "second", "third")) + TAIL
IN_SECOND = "def second(n, scale=1):\n"


def outcome(done):
    return [(x, x.help, x.span.end, x.related) for x in done.report.diagnostics], done.report[1:]


class Typist:
    def __init__(self, path, text):
        self.path, self.text, self.memory = str(path), text, IncrementalReader()
        self.check()

    def check(self):
        """The factories that were skipped, and the rules that found something."""
        done, fresh = check_text(self.text, self.path, None, self.memory), check_text(self.text, self.path)
        assert outcome(done) == outcome(fresh), self.text
        assert done.dependencies >= fresh.dependencies
        assert not any(failure.kind == "internal" for failure in done.report.failures)
        skipped = [(*kernel.owners, kernel.name)[0] for kernel in done.program.kernels if kernel.is_settled]
        return skipped, {found.rule for found in done.report.diagnostics}

    def replace(self, old, new):
        assert old in self.text
        self.text = self.text.replace(old, new, 1)
        return self.check()


@pytest.fixture
def typist(tmp_path):
    (tmp_path / "sizes.py").write_text("WIDTH = 4\n")
    return Typist(tmp_path / "kernels.py", TEXT)


def test_only_the_edited_factory_and_those_with_findings_are_evaluated(typist):
    assert typist.replace("B[second_i, 3]", "\n\n                B[second_i, 4]") == (
        ["first", "third"],
        {"out-of-bounds"},
    )
    assert typist.replace("B[first_i, 3]", "B[first_i, 2]") == (["third"], {"out-of-bounds"})
    assert typist.replace("B[second_i, 4]", "B[second_i,") == (["first", "third"], {"syntax-error"})


@pytest.mark.parametrize(
    ("old", "new"),
    [("ROWS = 8", "ROWS = 7"), ("third(32)", "third(4)"), ("target[k]", "target[k + n_]"), ("scale=1", "scale=2")],
)
def test_an_edit_outside_the_bodies_reaches_every_factory(typist, old, new):
    skipped, found = typist.replace(old, new)
    assert not skipped and found


def test_a_change_in_a_sibling_or_the_settings_reaches_every_factory(typist, tmp_path):
    assert typist.check() == (["first", "second", "third"], set())
    (tmp_path / "sizes.py").write_text("WIDTH = 3\n")
    (tmp_path / "minitir.toml").write_text('ignore = ["out-of-bounds"]\n')
    assert typist.check() == ([], set())
    (tmp_path / "minitir.toml").unlink()
    assert typist.check() == ([], {"out-of-bounds"})


@pytest.mark.parametrize("callee", ["first", "third"])
def test_a_factory_that_feeds_another_its_arguments(typist, callee):
    typist.replace("    return main\n\n\ndef third", f"    {callee}\n    other = 1\n    return main\n\n\ndef third")
    typist.replace(IN_SECOND, f"{IN_SECOND}    pass\n")
    assert typist.replace("    pass\n", f"    {callee}(4)\n")[1] == {"out-of-bounds"}
    assert typist.replace(f"{callee}(4)", f"{callee}(9)")[1] == set()
    assert typist.replace(f"{callee}(9)", f"{callee}(5)")[1] == {"out-of-bounds"}


def test_a_name_that_only_another_factory_binds(typist):
    typist.replace(IN_SECOND, f"{IN_SECOND}    limit = 1\n")
    assert typist.replace("def third(n, scale=1):\n", "def third(n, scale=1):\n    most = limit\n")[1] == set()
    assert typist.replace("limit = 1", "limits = 1")[1] == {"undefined-name"}


def test_a_parameter_whose_namesake_in_another_factory_is_a_float(typist):
    typist.replace("A[first_i * scale]", "A[first_i]")
    assert typist.replace("first(n, scale=1)", "first(n, scale: float = 1.0)")[1] == set()
    assert typist.replace("A[first_i]", "A[first_i] * scale") == (["second", "third"], set())
    assert typist.replace("A[first_i] * scale", "A[first_i]")[1] == set()


def test_a_hidden_finding_keeps_its_comment_in_use(typist):
    assert typist.replace("3] = A[first_i * scale]", "4] = 0  # minitir: ignore[out-of-bounds]")[1] == set()
    assert typist.replace("B[third_i, 3]", "B[third_i, 2]") == (["second"], set())


def test_text_in_one_body_that_decides_how_all_are_read(typist):
    assert typist.replace("wipe(A, n)", 'wipe(A, n); target = "hip"')[0] == []
    assert typist.replace("wipe(A, n);", "wipe(A, n)\n            # <typecheck> n=4\n           ")[1] == {
        "out-of-bounds"
    }


def test_an_endless_loop_in_one_factory_shrinks_the_budget_of_the_next(typist):
    typist.replace(IN_SECOND, f"{IN_SECOND}    pass\n")
    assert typist.replace("    pass\n", "    while True:\n        pass\n")[0] == ["first"]


def test_random_edits_among_faulty_and_correct_kernels(tmp_path):
    chance, skipped = random.Random(0), 0
    texts = [path.read_text(encoding="utf-8") for path in sorted(CASES.rglob("*.py"))]
    with_factories = [text for text in texts if "\n    @T.prim_func" in text and "import tir as T" in text]
    for _ in range(5):
        typist = Typist(tmp_path / "kernels.py", "\n".join([*chance.sample(with_factories, 3), TEXT]))
        for _ in range(12):
            start = chance.randrange(len(typist.text))
            new = chance.choice(["", "", "1", "x", "(", ")", '"""', "\n", "#", " + 1", "\n    "])
            typist.text = typist.text[:start] + new + typist.text[start + chance.randrange(4) :]
            skipped += len(typist.check()[0])
    assert skipped > 30
