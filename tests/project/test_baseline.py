import json
import os
from pathlib import Path

import pytest
from project_helpers import CALLER, FACTORY, GOOD, MACRO, MISSPELT, OVERRUN, findings, report, write

USE, UPDATE = "--baseline known.json", "check --baseline known.json --update-baseline"


def known():
    return [f"{row['path']} {row['rule']}" for row in json.loads(Path("known.json").read_text())["findings"]]


@pytest.fixture(autouse=True)
def recorded(project, run):
    write({"ops/a.py": OVERRUN, "ops/b.py": MISSPELT})
    assert run(UPDATE) == (0, "", "note: known.json now holds 2 findings\n")


def test_the_stored_form():
    assert Path("known.json").read_text() == (
        '{"minitir-baseline": 2, "findings": [\n'
        '  {"path": "ops/a.py", "rule": "out-of-bounds", "scope": "fill", "code": "A[index+1]=index",'
        ' "at": "A[index+1]=index", "subject": "end of axis 0 of A"},\n'
        '  {"path": "ops/b.py", "rule": "undefined-name", "scope": "fill", "code": "A[index]=indx",'
        ' "at": "indx", "subject": ""}\n'
        "]}\n"
    )


def test_a_finding_stays_known_when_it_moves_and_is_formatted(run):
    before = Path("known.json").read_bytes()
    formatted = OVERRUN.replace("A[index + 1]", "A[\n            index+1,  # why\n        ]")
    write({"ops/a.py": ("import os\n\n" + formatted).replace("\n", "\r\n")})
    assert run(f"check {USE}")[::2] == (0, "note: known.json hides 2 known findings\n")
    run(UPDATE, "ops/b.py", "ops/a.py")
    assert Path("known.json").read_bytes() == before


def test_it_holds_from_another_folder_and_in_another_checkout(run, project, monkeypatch):
    moved = project.rename(project.with_name("moved"))
    monkeypatch.chdir(moved / "ops")
    assert findings(run, "--baseline ../known.json") == []
    assert findings(run, "--baseline", str(moved / "known.json"), str(moved)) == []


def test_new_findings_are_reported(run):
    write({"ops/a.py": OVERRUN.replace("fill", "other") + OVERRUN + OVERRUN, "c.py": OVERRUN})
    assert findings(run, USE) == ["c.py:6 out-of-bounds", "ops/a.py:6 out-of-bounds", "ops/a.py:18 out-of-bounds"]


def test_a_known_finding_does_not_stand_for_another_of_the_same_cause(run):
    second = "        A[index + 1] = 0\n"
    write({"ops/a.py": OVERRUN + second})
    assert findings(run, "ops/a.py ops/b.py")[:2] == ["ops/a.py:6 out-of-bounds", "ops/b.py:6 undefined-name"]
    assert findings(run, USE) == ["ops/a.py:7 out-of-bounds"]
    run(UPDATE)
    write({"ops/a.py": GOOD + second})
    assert findings(run, USE) == []


SUMS = """\
from tvm.script import tir as T

@T.prim_func
def main(A: T.Buffer(({},), "float32"), B: T.Buffer(({},), "float32"), C: T.Buffer((128,), "float32")):
    for i in range(128):
        C[i] = A[i + 1] + B[i]
"""
TILES = """\
import tilelang.language as T

@T.prim_func
def main(A: T.Tensor((8, 8), "float32"), C: T.Tensor((2,), "float32")):
    with T.Kernel(8, threads=1) as b:
        S = T.alloc_shared(({}, {}), "float32")
        for i in range(8):
            S[i, i] = A[b, i]
"""
PRODUCT = """\
import tilelang.language as T

@T.prim_func
def main():
    with T.Kernel(1, threads=128):
        a = T.alloc_shared((64, {}), "float16")
        b = T.alloc_shared((32, {}), "float16")
        c = T.alloc_fragment((64, 64), "float32")
        T.gemm(a, b, c)
"""
SHIFT = """\
from tvm.script import tir as T

@T.prim_func
def main(A: T.Buffer((99,), "float32"), B: T.Buffer((99,), "float32")):
    for i in T.parallel(64):
        A[i] = 0.0
        B[i] = {} + {}
"""
MACROS = MACRO + CALLER.replace("from macros import clear", "").replace("))", '), B: T.Buffer((8,), "int32"))')


@pytest.mark.parametrize(
    ("old", "mended", "both", "message"),
    [
        (SUMS.format(128, 128), SUMS.format(129, 16), SUMS.format(128, 16), "`B` has 16 elements"),
        (TILES.format(4, 8), TILES.format(8, 4), TILES.format(4, 4), "axis 1 of `S`"),
        (GOOD.replace("(8)", "(9)"), GOOD.replace("(8)", "(-1, 8)"), GOOD.replace("(8)", "(-1, 9)"), "starts at 0"),
        (PRODUCT.format(16, 64), PRODUCT.format(32, 128), PRODUCT.format(16, 128), "N is 128"),
        (SHIFT.format("A[i + 1]", 1), SHIFT.format(1, "A[70 - i]"), SHIFT.format("A[i + 1]", "A[70 - i]"), "reads it"),
        (MACROS, MACROS.replace("(A, 8)", "(B, 8)"), MACROS + "    clear(B, 8)\n", "`B` has 8 elements"),
    ],
    ids=["buffer", "axis", "end", "size", "race", "macro"],
)
def test_an_entry_hides_only_the_finding_that_it_recorded(run, old, mended, both, message):
    write({"ops/a.py": old})
    run(UPDATE)
    assert findings(run, USE) == []
    for text in mended, both:
        write({"ops/a.py": text})
        (found,) = report(run, USE)["diagnostics"]
        assert message in found["message"]


def test_a_finding_stays_known_with_another_witness_and_instance(run):
    write({"ops/a.py": FACTORY + "make(9)\n"})
    run(UPDATE)
    before = report(run, "ops/a.py")["diagnostics"][0]["message"]
    write({"ops/a.py": FACTORY + "make(2, 4)\nmake(40, 32)\n"})
    assert report(run, "ops/a.py")["diagnostics"][0]["message"] != before
    assert run(f"check {USE}")[::2] == (0, "note: known.json hides 2 known findings\n")


# As minitir 0.1.0 wrote it.
VERSION_1 = """\
{"minitir-baseline": 1, "findings": [
  {"path": "k.py", "rule": "out-of-bounds", "scope": "main", "code": "C[i]=A[i+1]+B[i]"},
  {"path": "tiles.py", "rule": "out-of-bounds", "scope": "main", "code": "S[i,i]=A[b,i]"},
  {"path": "tiles.py", "rule": "undefined-name", "scope": "main", "code": "C[0]+=S[0,0]+missing"}
]}
"""


def test_a_file_of_version_1_opens_whole_and_is_migrated(run):
    tiles = TILES.format(4, 4) + "        C[0] += S[0, 0] + missing\n"
    write({"known.json": VERSION_1, "k.py": SUMS.format(128, 128), "tiles.py": tiles})
    status, _, err = run(f"check {USE} k.py tiles.py")
    assert status == 0 and "3 entries of version 1" in err and "no longer found" not in err
    assert Path("known.json").read_text() == VERSION_1

    write({"k.py": SUMS.format(128, 16)})
    assert findings(run, USE, "k.py") == ["k.py:6 out-of-bounds"]

    run(UPDATE, "k.py")
    status, _, err = run(f"check {USE} k.py tiles.py")
    assert status == 0 and "2 entries of version 1" in err
    run(UPDATE, "tiles.py")
    assert run(f"check {USE} k.py tiles.py")[::2] == (0, "note: known.json hides 5 known findings\n")


def test_a_new_caller_of_a_known_macro_is_new(run):
    write({"macros.py": MACRO, "old.py": CALLER})
    run(UPDATE)
    run(UPDATE, "macros.py")
    assert findings(run, USE) == []
    write({"new.py": CALLER})
    assert findings(run, USE) == ["macros.py:5 out-of-bounds"]


def test_an_update_drops_what_is_gone(run):
    write({"ops/a.py": GOOD})
    assert "holds 1 finding no longer found" in run(f"check {USE}")[2]
    os.remove("ops/b.py")
    run(UPDATE)
    assert known() == []


@pytest.mark.parametrize(
    ("options", "text"),
    [("ops/b.py", GOOD), ("--select race", GOOD), ("", b"\xff @T.prim_func"), ("", GOOD + "        A[index + 1] =\n")],
)
def test_an_update_keeps_what_the_run_could_not_see(run, options, text):
    write({"ops/a.py": text})
    run(f"{UPDATE} {options}")
    assert {"ops/a.py out-of-bounds", "ops/b.py undefined-name"} <= set(known())


def test_a_known_finding_is_not_fixed(run):
    write({"ops/b.py": MISSPELT + MISSPELT.replace("fill", "new")})
    assert run(f"check --fix --unsafe-fixes {USE}")[0] == 0
    assert Path("ops/b.py").read_text() == MISSPELT + GOOD.replace("fill", "new")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"minitir-baseline": 3, "other": []}', "of version 3, and this minitir reads 2; upgrade minitir"),
        ('{"name": "a package"}', "this is not a baseline"),
        ('{"minitir-baseline": 1, "findings": [{"path": 1, "rule": 2, "scope": 3, "code": 4}]}', "not a baseline"),
        ('{"minitir-baseline": 2, "findings": [{"path": "", "rule": "", "scope": "", "code": "", "at": ""}]}', "not a"),
        ("{\n<<<<<<< HEAD\n", "line 2 is not JSON"),
    ],
)
def test_another_file_is_refused_and_not_replaced(run, text, message):
    write({"known.json": text})
    for line in f"check {USE}", UPDATE:
        status, _, err = run(line)
        assert status == 2 and message in err
    assert Path("known.json").read_text() == text


def test_a_failed_write_leaves_the_old_file(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = sorted(os.listdir()), known()
    write({"ops/a.py": GOOD})
    monkeypatch.setattr(os, "fsync", full)
    assert run(UPDATE) == (2, "", "minitir: cannot write known.json: no space left on device\n")
    assert (sorted(os.listdir()), known()) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check --baseline gone.json", "`--update-baseline` writes one"),
        ("check --update-baseline", "needs `--baseline FILE`"),
        (f"{UPDATE} --fix", "cannot go with"),
        (f"{UPDATE} -", "needs files"),
    ],
)
def test_a_wrong_use(run, line, message):
    status, _, err = run(line)
    assert status == 2 and message in err


def test_an_empty_file_becomes_a_baseline_unless_it_is_a_module(run):
    write({"known.json": "", "ops/__init__.py": ""})
    assert run(UPDATE)[0] == 0 and len(known()) == 2
    status, _, err = run("check --update-baseline --baseline ops/__init__.py ops/a.py ops/b.py")
    assert (status, Path("ops/__init__.py").read_text()) == (2, "") and "a baseline is JSON" in err


@pytest.mark.parametrize("name", ["version_1.json", "version_2.json"])
def test_a_baseline_of_an_earlier_minitir_matches_whole(run, name):
    """Those versions worded the messages differently. The files cover each form of subject, and must not be updated."""
    write({path.name: path.read_bytes() for path in (Path(__file__).parent / "released").iterdir()})
    status, out, err = run(f"check kernels.txt tiles.txt --error-on-warning --baseline {name}")
    assert (status, "no faults found" in out, "no longer found" in err) == (0, True, False)
    assert "hides 10 known findings" in err
