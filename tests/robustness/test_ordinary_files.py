"""However a kernel is saved, imported or pasted, the command finds the same faults on the same lines."""

import io
import json
import re
import sys
from textwrap import indent

import pytest

from minitir.cli import main

TIR = """from tvm.script import tir as T


@T.prim_func
def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
    for i in range(8):
        B[i] = A[i + 1]
    for j in T.serial(8):
        B[j] = 8 // j  # minitir: ignore[division-by-zero]
"""
TIRX = TIR.replace(" tir ", " tirx ").replace("prim_func", "prim_func(s_tir=True)")
TILELANG = """import tilelang
import tilelang.language as T


@tilelang.jit
def main(A):
    A: T.Tensor((64,), T.float32)
    with T.Kernel(1, threads=64):
        tile = T.alloc_shared((64,), T.float32)
        for i in T.Parallel(64):
            tile[i + 1] = A[i]
        A[0] = tile[1]
"""
RELAX = """from tvm.script import relax as R


@R.function
def main(x: R.Tensor((2, 3), "float32"), y: R.Tensor((4, 5), "float32")):
    product = R.matmul(x, y)
    return product
"""
PRINTED = re.sub("(?m)^from", "# from", TIRX)
KERNELS = {"tir": TIR, "tirx": TIRX, "tilelang": TILELANG, "relax": RELAX, "printed": PRINTED}
FAULTY_LINES = {"tir": 7, "tirx": 7, "tilelang": 11, "relax": 6, "printed": 7}

SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "coding line": lambda text: f"# -*- coding: latin-1 -*-\n{text}# café\n".replace("\n\n", "\n", 1).encode("latin-1"),
    "coding line that hides the @": lambda text: (
        f"# coding: utf-7\n{text}".replace("\n\n", "\n", 1).encode("utf-7").replace(b"@", b"+AEA-")
    ),
    "Emacs's coding line": lambda text: f"# coding: iso-latin-1-unix\n{text}".replace("\n\n", "\n", 1),
    "tabs": lambda text: text.replace("    ", "\t"),
    "no final newline": str.rstrip,
    "form feeds": lambda text: text.replace("\n\n", "\n\f\n").replace("@", "\f@"),
    "spaces at the ends of lines": lambda text: text.replace("\n", " \t\n"),
    "non-ASCII names": lambda text: re.sub(r"\b[Ax]\b", "入力", re.sub(r"\bi\b", "ξ", text)),
    "line separators in a comment": lambda text: text.replace("\n\n", "\n# \u2028 \x85 \x0b \x1c\n", 1),
}
REFUSED_BY_PYTHON = {
    "colours": lambda text: re.sub(r"@?\w+|[.=]", "\x1b[38;5;129m\\g<0>\x1b[39m", text),
    "extra indent": lambda text: indent(text, "    "),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "pytest's report": lambda text: re.sub("(?m)^", "E   ", text),
    "CI log": lambda text: re.sub("(?m)^", "2025-05-01T12:00:01.1234567Z ", text),
    "quoted reply": lambda text: re.sub("(?m)^", "> ", text),
    "prompts": lambda text: re.sub("(?m)^>>> (?= |def)", "... ", re.sub("(?m)^", ">>> ", text)),
    "generated code after it": lambda text: (
        f'{text}[12:00:01] the source\n#include <cuda.h>\nextern "C" __global__ void main_kernel(int* A) {{\n'
        "  #pragma unroll\n  for (int i = 0; i < 8; ++i) {\n    A[i] = 0;\n  }\n}\n"
    ),
    "log": lambda text: (
        text.replace("\n\n\n", "\n\n[12:00:01] pass.cc:42: Warning: this is the module\n")
        + "TVMError: Check failed: (it != end) is false\n"
    ),
}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """The lines and rules of the findings in a text, and the line, dialect and analysis of each kernel."""
    monkeypatch.chdir(tmp_path)

    def run(content, name="kernel.py"):
        data = content if isinstance(content, bytes) else content.encode()
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        else:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(data)
        main(["check", "--no-cache", "--output-format", "json", "." if name.endswith(".py") else name])
        output = capsys.readouterr()
        assert output.err == ""
        report = json.loads(output.out)
        findings = [(found["line"], found["rule"]) for found in report["diagnostics"]]
        return findings, [(kernel["line"], kernel["dialect"], kernel["analysis"]) for kernel in report["kernels"]]

    return run


@pytest.mark.parametrize("dialect", KERNELS)
def test_each_sample_has_one_fault(check, dialect):
    findings, kernels = check(KERNELS[dialect])
    assert ([line for line, _ in findings], [kernel[2] for kernel in kernels]) == ([FAULTY_LINES[dialect]], ["full"])


@pytest.mark.parametrize("dialect", KERNELS)
@pytest.mark.parametrize("form", SAVED)
def test_the_way_that_a_file_is_saved_changes_nothing(check, form, dialect):
    assert check(SAVED[form](KERNELS[dialect])) == check(KERNELS[dialect])


def test_a_path_may_have_any_letters(check):
    assert check(TIR, "données 核/noyau é.py")[0] == [(7, "out-of-bounds")]


@pytest.mark.parametrize("dialect", KERNELS)
@pytest.mark.parametrize("form", REFUSED_BY_PYTHON)
def test_what_python_refuses_is_one_more_error_in_a_python_file_and_none_in_a_paste(check, form, dialect):
    expected, content = check(KERNELS[dialect]), REFUSED_BY_PYTHON[form](KERNELS[dialect])
    assert check(content, "-") == check(content, "kernel.txt") == expected
    findings, kernels = check(content)
    assert ([found for found in findings if found[1] != "syntax-error"], kernels) == expected
    assert len(findings) == len(expected[0]) + 1


def test_coloured_text_is_not_edited(tmp_path):
    misspelt = TIR.replace("T.serial", "T.seriall")
    for text, is_fixed in (misspelt, True), (REFUSED_BY_PYTHON["colours"](misspelt), False):
        (tmp_path / "dump.txt").write_text(text)
        main(["check", "--fix", "--unsafe-fixes", str(tmp_path / "dump.txt")])
        assert (tmp_path / "dump.txt").read_text() == (TIR if is_fixed else text)


def test_an_indented_comment_still_names_the_compiler(check):
    text = "# minitir: compiler=tvm==0.17\n" + TIR.replace("A[i + 1]", "1 if A[i] > 0 else 0")
    assert check(indent(text, "  "), "-")[0] == [(8, "unsupported-construct")]


@pytest.mark.parametrize("dialect", KERNELS)
@pytest.mark.parametrize("name", ["kernel.py", "kernel.txt", "-"])
def test_lost_indentation_is_one_message(check, dialect, name):
    flat = re.sub("(?m)^ +", "", KERNELS[dialect])
    assert [rule for _, rule in check(flat, name)[0]] == ["syntax-error"]


def test_the_constants_that_are_printed_before_a_module_are_no_fault(check):
    text = 'metadata = tvm.ir.load_json("""{\\"root\\": 1}""")\n' + PRINTED
    assert check(text, "dump.txt")[0] == [(8, "out-of-bounds")]


def test_the_newest_syntax_stands_beside_a_kernel(check):
    newest = """
type Pair[K, V = int] = tuple[K, V]
def first[*Items](*items: *Items): return t"{items[0]!r:>{width}}", f"{"nested"}"
try: pass
except KeyError, IndexError: pass
try: pass
except* OSError: pass
"""
    assert check(TIR + newest) == check(TIR)


def renamed(text, old, new, imports):
    """`text` with `new` for each `old`, and with `imports` on its first line in place of its own."""
    return imports + re.sub(r"(?m)^(?:from|import) .*", "", text).replace(old, new)


LANGUAGE = "import tilelang.language as T; "
ALIASES = [
    ("tir", "T.", "tir.", "from tvm.script import tir"),
    ("tir", "T.", "tvm.script.tir.", "import tvm.script.tir"),
    ("tir", "T.", "script.tir.", "from tvm import script"),
    ("tir", "T.", "", "from tvm.script.tir import *"),
    ("tir", "T.", "T_", "from tvm.script.tir import prim_func as T_prim_func, Buffer as T_Buffer, serial as T_serial"),
    ("tir", "T.prim_func", "kernel", "from tvm.script import tir as T; kernel = T.prim_func"),
    ("tir", "T.prim_func", "private", "from tvm.script import tir as T; private = T.prim_func(private=True)"),
    ("tir", "T.", "S.", "from tvm.script import tir as T; S = T"),
    ("tir", "T.", "S.", "import importlib; S = importlib.import_module('tvm.script.tir')"),
    ("tir", "T.", "S.", "import pytest; tv = pytest.importorskip('tvm', reason='optional'); S = tv.script.tir"),
    ("tilelang", "tilelang.", "tl.", LANGUAGE + "import pytest; tl = pytest.importorskip('tilelang')"),
    ("relax", "R.function", "(R . function)", "from tvm.script import relax as R"),
    ("relax", "R.function", "fn", "from tvm.script import relax as R, relax as Rx; fn=Rx.function"),
    ("relax", "R.function", "fn", "from tvm.script import relax as R; from tvm.script.relax import function  as  fn"),
    ("tirx", "T.", "X.", "from tvm.script import tirx as X"),
    ("tilelang", "T.", "lang.", "import tilelang; from tilelang import language as lang"),
    ("tilelang", "T.", "", "import tilelang; from tilelang.language import *"),
    ("tilelang", "T.Kernel", "grid", LANGUAGE + "import tilelang; from tilelang.language import Kernel as grid"),
    ("tilelang", "tilelang.", "tl.", LANGUAGE + "import tilelang as tl"),
    ("tilelang", "tilelang.", "", LANGUAGE + "from tilelang import *"),
    ("tilelang", "tilelang.jit", "compiled", LANGUAGE + "from tilelang import jit as compiled"),
    ("tilelang", "tilelang.jit", "fast", LANGUAGE + "import tilelang; fast = tilelang.jit(target='cuda')"),
    ("tilelang", "tilelang.jit", "go()", LANGUAGE + "import functools, tilelang; go = functools.partial(tilelang.jit)"),
    ("tilelang", "tilelang.jit", "our_jit", "from common import T, our_jit"),
    ("tilelang", "T.", "T.", "from common import *"),
    ("relax", "R.", "relax.", "from tvm.script import relax"),
    ("relax", "R.function", "fn", "from tvm.script import relax as R; fn = R.function(pure=True)"),
    ("relax", "R.", "", "from tvm.script.relax import *"),
    ("relax", "R.function", "fn", "from tvm.script import relax as R; from tvm.script.relax import function as fn"),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "old", "new", "imports"), ALIASES)
def test_the_way_that_the_compiler_is_imported_changes_nothing(check, tmp_path, dialect, old, new, imports):
    (tmp_path / "common.py").write_text("import tilelang\nimport tilelang.language as T\nour_jit = tilelang.jit\n")
    assert check(renamed(KERNELS[dialect], old, new, imports)) == check(KERNELS[dialect])


@pytest.mark.parametrize("dialect", KERNELS)
def test_a_paste_needs_no_imports(check, dialect):
    assert check(renamed(KERNELS[dialect], "# from", "# was", ""), "-")[0] == check(KERNELS[dialect])[0]


def test_the_jit_of_another_library_makes_no_kernel(check):
    text = "import tilelang, torch, triton\n\n@triton.jit\ndef add(x: torch.Tensor):\n    return missing\n"
    assert check(text) == ([], [])


def test_a_doctest_is_no_paste(check):
    text = TIR + '"""\n>>> @T.prim_func\n... def example(): pass\n"""\nbroken = = 1\n'
    assert check(text)[0] == [(7, "out-of-bounds"), (14, "syntax-error")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_byte_that_is_not_text_is_placed_on_its_line(tmp_path, capsys, ending):
    (tmp_path / "kernel.py").write_bytes(f"{TIR}# café".replace("\n", ending).encode("cp1252"))
    assert main(["check", str(tmp_path)]) == 2
    assert "line 10 is not valid utf-8" in capsys.readouterr().err


def test_the_encoding_of_a_file_with_no_kernel_does_not_matter(check):
    assert check("# café\nprint(1)\n".encode("cp1252")) == ([], [])
