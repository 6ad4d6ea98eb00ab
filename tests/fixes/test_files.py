"""What `--fix` and `--diff` do to files, streams and the exit status."""

import codecs
import json
import os
import shutil
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest

import minitir
from minitir.api import fixing

FAULTY = """\
import math
from tvm.script import tir as T
@T.prim_func
def total(A: T.Buffer((8,), "float32"), out: T.Buffer((1,), "float32")):
    acc = T.float32(0)  # café
    for i in range(8):
        acc += max(A[i], 0.0)
    for i in range(8):
        A[i] = math.sqrt(A[i])
    out[0] = acc"""
SAFELY_FIXED = FAULTY.replace("math.sqrt", "T.sqrt")
FIXED = (
    SAFELY_FIXED.replace("max", "T.max")
    .replace("acc +=", "acc[0] +=")
    .replace("= acc", "= acc[0]")
    .replace("acc = ", 'acc = T.decl_buffer((1,), "float32", scope="local")\n    acc[0] = ')
)
LOST = FAULTY.replace("max", "T.max")
KERNEL = Path("k.py")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KERNEL.write_bytes(LOST.encode())


def contents(path=KERNEL):
    return Path(path).read_bytes().decode()


def test_a_plain_check_offers_the_fixes_and_makes_none(run):
    _, out, _ = run("check k.py")
    assert "= fix: write `T.sqrt`\n" in out
    assert "= unsafe fix: keep `acc` in a one-element buffer" in out
    assert "1 fixable with `--fix`, and 1 more with `--fix --unsafe-fixes`." in out
    assert run("check k.py --unsafe-fixes")[0] == 1
    assert contents() == LOST


def test_fix_makes_only_the_safe_ones(run):
    status, out, _ = run("check --fix")
    assert (status, contents()) == (1, LOST.replace("math.sqrt", "T.sqrt"))
    assert "k.py:9:16: fixed[unsupported-construct]: write `T.sqrt`\nFixed 1 finding in 1 file.\nerror[lost-" in out


def test_an_unsafe_fix_says_what_it_assumed_and_a_second_run_changes_nothing(run):
    status, out, _ = run("check k.py --fix --unsafe-fixes")
    assert (status, contents()) == (0, FIXED)
    assert "assuming that each assignment to `acc`" in out
    file = KERNEL.stat().st_ino
    assert run("check k.py --fix --unsafe-fixes") == (0, "Checked 1 kernel: no faults found.\n", "")
    assert KERNEL.stat().st_ino == file
    assert os.listdir() == ["k.py"]


def test_only_selected_rules_are_fixed(run):
    run("check k.py --fix --unsafe-fixes --select lost-update")
    assert contents() == FIXED.replace("T.sqrt", "math.sqrt")


def test_a_fault_that_another_hides_is_fixed_with_it_or_both_are_left(run):
    KERNEL.write_bytes(FAULTY.encode())
    _, out, _ = run("check k.py --fix")
    assert contents() == SAFELY_FIXED
    assert "not fixed[unsupported-construct]: tried to write `T.max`, but the result would have" in out
    assert "fixable" not in out
    run("check k.py --fix --unsafe-fixes")
    assert contents() == FIXED


def test_diff_shows_the_edit_and_writes_nothing(run):
    status, out, err = run("check k.py --diff --fix")
    assert (status, contents()) == (1, LOST)
    assert out.startswith("--- k.py\n+++ k.py\n@@ -6,5 +6,5 @@\n")
    assert out.endswith("+        A[i] = T.sqrt(A[i])\n     out[0] = acc\n\\ No newline at end of file\n")
    assert "Would fix 1 finding in 1 file." in err
    KERNEL.write_bytes(FIXED.encode())
    assert run("check k.py --diff") == (0, "", "")


@pytest.mark.parametrize(
    "store",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 3).encode(),
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: f"# coding: latin-1\n{text}\n".encode("latin-1"),
        lambda text: text.replace("    ", "\t").encode(),
    ],
    ids=["crlf", "cr", "mixed", "utf-8 mark", "latin-1", "tabs"],
)
def test_the_form_of_a_file_is_kept(run, store):
    KERNEL.write_bytes(store(LOST))
    assert run("check k.py --fix --unsafe-fixes")[0] == 0
    assert KERNEL.read_bytes() == store(FIXED)


def test_mode_and_symlink_are_kept(run):
    KERNEL.chmod(0o751)
    Path("link.py").symlink_to(KERNEL)
    run("check link.py --fix --unsafe-fixes")
    assert (Path("link.py").is_symlink(), KERNEL.stat().st_mode & 0o777, contents()) == (True, 0o751, FIXED)


def test_a_read_only_file_is_reported_and_the_others_are_fixed(run):
    Path("other.py").write_bytes(LOST.encode())
    KERNEL.chmod(0o444)
    status, out, err = run("check . --fix --unsafe-fixes")
    assert (status, err) == (2, "minitir: k.py: not fixed: it is read-only\n")
    assert (contents(), contents("other.py")) == (LOST, FIXED)
    assert "error[lost-update]" in out


def test_a_file_that_changes_meanwhile_is_left_alone(run, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: KERNEL.write_bytes(b"# newer\n"))
    status, _, err = run("check k.py --fix")
    assert (status, contents(), os.listdir()) == (2, "# newer\n", ["k.py"])
    assert "it changed while it was being checked" in err


def test_a_failed_write_loses_nothing(run, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert run("check k.py --fix")[::2] == (2, "minitir: k.py: not fixed: no space left on device\n")
    assert (contents(), os.listdir()) == (LOST, ["k.py"])


def test_a_file_with_a_syntax_error_is_not_edited(run):
    KERNEL.write_bytes(f"{LOST}\nx = = 1\n".encode())
    _, out, _ = run("check k.py --fix --unsafe-fixes")
    assert contents() == f"{LOST}\nx = = 1\n"
    assert "fixable" not in out


def test_an_edit_that_would_not_parse_is_taken_back(run, monkeypatch):
    monkeypatch.setattr("minitir.fixes.spelling._intrinsic", lambda *_: "T.sqrt)")
    _, out, _ = run("check k.py --fix --ignore syntax-error")
    assert contents() == LOST
    assert "`syntax-error`" in out


def test_an_imported_macro_is_not_edited(run):
    macro = "from tvm.script import tir as T\n\n@T.macro\ndef root(A, i):\n    A[i] = T.sqtr(A[i])\n"
    Path("macros.py").write_text(macro)
    KERNEL.write_bytes(f"from macros import root\n{FIXED.replace('A[i] = T.sqrt(A[i])', 'root(A, i)')}".encode())
    _, out, _ = run("check k.py --fix --unsafe-fixes")
    assert "macros.py:5" in out
    assert contents("macros.py") == macro


@pytest.mark.parametrize("text", [LOST, FIXED])
def test_standard_input_is_fixed_onto_standard_output(run, text):
    status, out, err = run("check - --fix --unsafe-fixes", stdin=text)
    assert (status, out) == (0, FIXED)
    assert err.endswith("no faults found.\n")


@pytest.mark.parametrize("flag, status, words", [("--diff", 1, "Would fix 1"), ("--fix", 2, "not a regular file")])
def test_a_pipe_is_read_once_and_never_replaced(run, flag, status, words):
    reader, writer = os.pipe()
    os.write(writer, LOST.encode())
    os.close(writer)
    outcome = run(f"check /dev/fd/{reader} {flag}")
    os.close(reader)
    assert outcome[0] == status
    assert words in outcome[2]


def test_the_edits_in_json_give_the_fixed_text(run):
    found = json.loads(run("check k.py --output-format json")[1])["diagnostics"]
    assert [each["fix"]["applicability"] for each in found] == ["unsafe", "safe"]
    lines = LOST.split("\n")
    edits = [edit for each in found for edit in each["fix"]["edits"]]
    for edit in sorted(edits, key=lambda edit: (edit["line"], edit["column"]), reverse=True):
        line = lines[edit["line"] - 1]
        lines[edit["line"] - 1] = line[: edit["column"] - 1] + edit["content"] + line[edit["end_column"] - 1 :]
    assert "\n".join(lines) == FIXED
    assert json.loads(run("check k.py --output-format json --fix --unsafe-fixes")[1])["diagnostics"] == []


def test_a_value_that_is_set_is_not_written_into_the_file(run):
    text = (Path(__file__).parents[1] / "cases" / "core" / "ragged_scratch.py").read_text()
    KERNEL.write_text(text)
    run("check k.py --fix --unsafe-fixes --set total=77")
    assert "77" not in contents()


def test_ragged_attention_is_repaired():
    (file,), withheld, remaining = fixing.fix(Path(__file__).parent / "inputs", unsafe=True, write=False)
    assert [found.rule for found in file.fixed] == ["dynamic-alloc", "dynamic-alloc", "lost-update"]
    assert file.after.count("T.alloc_buffer([keys, query_heads]") == 2
    assert (withheld, remaining.diagnostics) == ((), ())


def test_an_editor_gets_a_fix_only_if_it_holds_alone():
    hiding, sound = minitir.check_source(FAULTY, path="k.py").diagnostics
    assert fixing.verified_fix(FAULTY, hiding) is None
    fix = fixing.verified_fix(FAULTY, sound)
    assert (fix.message, fix.applicability) == ("write `T.sqrt`", "safe")
    assert [(edit.line, edit.column, edit.end_column, edit.content) for edit in fix.edits] == [(9, 16, 25, "T.sqrt")]
    assert fixing.fix_all(FAULTY, "k.py", unsafe=True) == FIXED
    assert contents() == LOST


def test_a_check_that_has_nothing_to_fix_does_not_load_the_fixers():
    KERNEL.write_bytes(FIXED.encode())
    code = "import sys; from minitir.cli import main; main(['check', 'k.py']); print('minitir.fixes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("False\n")


def test_the_function_has_the_options_and_the_settings_of_a_check():
    assert {*signature(minitir.fix).parameters} == {*signature(minitir.check).parameters, "unsafe", "write"}
    Path("pyproject.toml").write_text('[tool.minitir]\nignore = ["lost-update"]\n')
    Path("other.toml").write_text('ignore = ["unsupported-construct"]\n')

    def fixed(**options):
        (file,) = minitir.fix(unsafe=True, write=False, **options).files
        return file.after

    assert fixed() == LOST.replace("math.sqrt", "T.sqrt")
    assert fixed(isolated=True) == FIXED
    KERNEL.write_bytes(LOST.replace("math.sqrt", "T.sqrt").encode())
    assert fixed(config="other.toml") == FIXED


@pytest.mark.skipif(not shutil.which("patch"), reason="there is no `patch`")
def test_patch_applies_the_diff_of_a_name_with_a_space(run):
    KERNEL.rename("my kernel.py")
    subprocess.run(["patch", "-p0", "--batch"], input=run("check --diff --unsafe-fixes")[1].encode(), check=True)
    assert contents("my kernel.py") == FIXED


def test_a_size_from_another_module_is_written_by_its_name(run):
    Path("tiling.py").write_text('import os\nif os.environ.get("SMALL"):\n    TILE = 64\nelse:\n    TILE = 256\n')
    text = """\
from tiling import TILE
from tvm.script import tir as T

@T.prim_func
def main(L: T.Buffer((2,), "int32"), A: T.Buffer((2, 300), "float32")):
    for i in range(2):
        n = T.min(L[i], TILE)
        with T.block("row"):
            S = T.alloc_buffer((n + 1,), "float32")
            S[0] = T.float32(0)
            for j in range(n):
                S[j + 1] = S[j] + A[i, j]
            A[i, 0] = S[n]
"""
    KERNEL.write_text(text)
    run("check k.py --fix")
    assert contents() == text.replace("(n + 1,)", "(TILE + 1,)")
