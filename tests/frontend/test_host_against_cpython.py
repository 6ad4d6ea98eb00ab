"""A host value is the one that CPython computes, or else unknown."""

import os
import runpy
import sys
import types
import warnings
from pathlib import Path
from unittest import mock

import pytest
from host_programs import program

from minitir import ir
from minitir.api.reading import Reader
from minitir.parser.syntax import from_text
from minitir.project.settings import Settings
from minitir.system.disk import Disk

PROGRAMS_IN_A_TEST = 50


def python_values(folder):
    """What the kernel stores when CPython runs the project; None if it raises."""
    stored = {}
    language = types.SimpleNamespace(prim_func=lambda kernel: kernel(stored), Buffer=lambda *args: None)
    modules = {"tilelang": types.SimpleNamespace(language=language), "tilelang.language": language}
    with (
        mock.patch.dict(sys.modules, modules),
        mock.patch.dict(os.environ, HOST_TEST_ON="1"),
        mock.patch.multiple(sys, path=[str(folder), *sys.path], dont_write_bytecode=True),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        text = (folder / "main.py").read_text()
        (folder / "run.py").write_text(text + ("\nmake()" if "def make" in text and "\nmake()" not in text else ""))
        try:
            runpy.run_path(str(folder / "run.py"), run_name="__main__")
        except Exception:
            return None
    return list(stored.values())


def is_real(choice):
    """Whether CPython goes this way; None for a test of a value that minitir has lost track of."""
    if choice.condition.startswith("os.environ["):
        return choice.taken == ("HOST_TEST_ON" in choice.condition)
    return not choice.taken if choice.condition.startswith("import host_test_missing") else None


def constants(function):
    values = [node.value for node in ir.walk(function) if isinstance(node, ir.Store)]
    values = [value.value if isinstance(value, ir.Cast) else value for value in values]
    return [value.value if isinstance(value, ir.Const) else None for value in values]


def compare(seed, folder):
    """The counts of constants that are right, and of all."""
    folder.mkdir()
    for name, text in program(seed).items():
        (folder / name).write_text(text)
    if (expected := python_values(folder)) is None:
        return 0, 0
    path = folder / "main.py"
    (kernel,) = Reader().read(from_text(path.read_text(), str(path)), Settings(), Disk()).kernels
    assert kernel.crash is None, seed
    evaluations = [each for instance in kernel.instances for each in instance.evaluations]
    counts = []
    for evaluation in evaluations:
        outcomes, found = list(map(is_real, evaluation.choices)), constants(evaluation.function)
        if False not in outcomes and len(found) == len(expected):
            wrong = {n: (a, b) for n, (a, b) in enumerate(zip(found, expected, strict=True)) if a not in (None, b)}
            # Calls on several paths make as many instances, and none of them says which path was its own.
            assert not wrong or None in outcomes or len(kernel.instances) > 1, f"seed {seed}: {wrong}"
            counts += [] if wrong else [len(found) - found.count(None)]
    tests = {choice.condition for each in evaluations for choice in each.choices}
    assert counts or kernel.gaps or len(tests) > 2 or len(kernel.instances) > 2, f"seed {seed}: no path is right"
    return max(counts, default=0), len(expected)


@pytest.mark.parametrize("first", range(0, 600, PROGRAMS_IN_A_TEST))
def test_no_constant_is_wrong_and_most_are_known(first, tmp_path):
    counts = [compare(seed, tmp_path / str(seed)) for seed in range(first, first + PROGRAMS_IN_A_TEST)]
    known, total = map(sum, zip(*counts, strict=True))
    assert total > 10 * PROGRAMS_IN_A_TEST
    assert known > 0.6 * total


SNIPPETS = (Path(__file__).parent / "host_snippets.txt").read_text(encoding="utf-8").split("\n---\n")


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_a_snippet_gives_pythons_value(snippet, is_imported, tmp_path):
    exec(snippet, names := {"__name__": "__main__"})
    (tmp_path / "settings.py").write_text(snippet)
    kernel = '@T.prim_func\ndef main(A: T.Buffer((1,), "int64")):\n    A[0] = N\n'
    text = f"import tilelang.language as T\n{'from settings import N' if is_imported else snippet}\n{kernel}"
    (path := tmp_path / "main.py").write_text(text)
    (kernel,) = Reader().read(from_text(text, str(path)), Settings(), Disk()).kernels
    found = {constants(each.function)[0] for each in kernel.instances[0].evaluations}
    if snippet.rstrip().endswith("# unknown"):
        assert found == {None} or (names["N"] in found and len(found) > 1)
    else:
        assert found == {names["N"]}
