from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from transform_helpers import CORE

import minitir
from minitir.api import transforming
from minitir.cli import main
from minitir.transform import pipeline
from minitir.transform.outcomes import Outcome

FACTORIES = """\
from tvm.script import tir as T

def doubling(size):
    @T.prim_func
    def main(A: T.Buffer((size,), "int32"), bias: T.int32):
        for i in range(size):
            x = A[i] + bias
            A[i] = x * 2
    return main

def halving():
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        x = A[0]
        A[1] = x // 2 + 1000
    return main

doubling(8)
"""


@pytest.fixture
def transform(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("two.py").write_text(FACTORIES)

    def run(*words):
        status = main(["transform", *map(str, words)])
        return status, *capsys.readouterr()

    return run


def test_every_kernel_that_fits_is_printed_under_its_own_name(transform):
    status, script, notes = transform("two.py", "--pass", "inline-lets", "--set", "size=16", "--set", "bias=3")
    assert (status, notes) == (0, "")
    assert [kernel.name for kernel in minitir.check_source(script).kernels] == ["doubling_main", "halving_main"]
    assert "for i in range(16):\n        A[i] = (A[i] + bias) * 2" in script


def test_a_module_is_printed_once_with_each_pass_where_it_fits(transform):
    passes = "--pass", "lift-params", "--pass", "reorder:flip,j,i"
    status, script, _ = transform(CORE / "weight_only_output_legal.py", *passes)
    assert status == 0
    assert [kernel.name for kernel in minitir.check_source(script).kernels] == ["flip", "main", "main_transform_params"]
    assert "for j, i in T.grid(4, 6)" in script


@pytest.mark.parametrize(
    ("case", "name", "note"),
    [
        ("ragged_scratch.py", "hoist-allocs", "is at most `total`"),
        ("schedule_error_paste_legal.txt", "normalize-gemv", "falls back"),
        ("ragged_scratch.py", "inline-lets", "still has an error from line 23"),
    ],
)
def test_notes_stay_out_of_the_script(transform, case, name, note):
    status, script, notes = transform(CORE / case, "--pass", name)
    assert (status, note in notes, note in script) == (0, True, False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--pass"),
        (["--pass", "inline-let"], "did you mean `inline-lets`"),
        (["--pass", "inline-lets:all"], "takes no arguments"),
        (["--pass", "lift-params"], "fits none of the 2 kernels"),
        (["halving", "--pass", "wrap-stores"], "does not fit `main`"),
        (["--pass", "inline-lets", "--seed", "1"], "need `--verify`"),
    ],
)
def test_a_wrong_call_is_reported(transform, words, message):
    status, script, reported = transform("two.py", *words)
    assert (status, script) == (2, "")
    assert message in reported


def test_a_kernel_that_was_not_understood_is_left_out_and_named(transform):
    Path("two.py").write_text(FACTORIES.replace("x // 2", "helper(x)"))
    status, script, notes = transform("two.py", "--pass", "inline-lets")
    assert (status, script.count("def ")) == (0, 1)
    assert "on line 15 is faulty, or was not understood" in notes


def test_a_result_with_a_new_error_is_never_printed(transform, monkeypatch):
    def drop_the_let(facts, _):
        return Outcome(replace(facts.function, body=facts.function.body[1:]))

    monkeypatch.setitem(pipeline.PASSES, "inline-lets", drop_the_let)
    status, script, reported = transform("two.py", "halving", "--pass", "inline-lets")
    assert (status, script) == (2, "")
    assert "the result would have an error" in reported


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("ragged_scratch.py", "hoist-allocs"),
        ("mutable_slice_start.py", "inline-lets"),
        ("lone_store_legal.py", "wrap-stores"),
        ("weight_only_output_legal.py", "lift-params"),
        ("padded_matvec_legal.py", "reorder:product,k,c,h"),
    ],
)
def test_each_pass_is_verified_on_its_case(transform, case, name):
    np.save("offsets.npy", np.array([0, 3, 3, 10], "int32"))
    inputs = ["--input", "offsets=offsets.npy", "--set", "total=10"] if name == "hoist-allocs" else []
    status, script, notes = transform(CORE / case, "--pass", name, "--verify", *inputs)
    assert (status, bool(script)) == (0, True), notes
    assert "computes the same" in notes
    assert "exactly" in notes


def test_verify_sees_a_wrong_result(transform, monkeypatch):
    def drop_the_store(facts, _):
        return Outcome(replace(facts.function, body=facts.function.body[:1]))

    monkeypatch.setitem(pipeline.PASSES, "inline-lets", drop_the_store)
    status, script, reported = transform("two.py", "halving", "--pass", "inline-lets", "--verify")
    assert (status, script) == (1, "")
    assert "computes something else" in reported
    assert "A[1] is" in reported


def test_verify_sees_a_bound_that_is_too_small(transform):
    np.save("offsets.npy", np.array([0, 3, 10], "int32"))
    inputs = "--input", "offsets=offsets.npy", "--set", "total=10"
    status, _, reported = transform(CORE / "ragged_scratch.py", "--pass", "hoist-allocs:weights=4", "--verify", *inputs)
    assert status == 1
    assert "only after the passes" in reported


def test_a_python_object_that_the_script_cannot_spell_is_asked_for(transform):
    Path("layouts.py").write_text("""\
import tilelang
import tilelang.language as T
from elsewhere import swizzle

@T.prim_func
def main(A: T.Tensor((8, 8), T.float16)):
    with T.Kernel(1):
        S = T.alloc_shared((8, 8), T.float16)
        U = T.alloc_shared((8, 8), T.float16)
        T.annotate_layout({S: tilelang.layout.make_swizzled_layout(S), U: tilelang.layout.Layout((8, 8), swizzle)})
        T.copy(A, S)
        T.copy(S, U)
""")
    status, script, notes = transform("layouts.py", "--pass", "inline-lets")
    assert status == 0
    assert "{S: tilelang.layout.make_swizzled_layout(S), U: tilelang_layout_Layout_8_8" in script
    assert "has the factory `make_main`" in notes


@pytest.mark.parametrize(("declaration", "generics"), [('n = TypeVar("n")', ""), ("", "[n]")])
def test_a_type_variable_stays_a_symbolic_size(transform, declaration, generics):
    Path("sized.py").write_text(f"""\
from typing import TypeVar
from tvm.script import ir as I, relax as R, tirx as T

{declaration}
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def double{generics}(A: T.Buffer((n,), "float32"), B: T.Buffer(("n + 1",), "float32")):
        for i in range(n):
            x = A[i]
            B[i] = x * 2.0

    @R.function
    def main{generics}(x: R.Tensor((n,), dtype="float32")):
        return R.call_tir(Module.double, (x,), out_ty=R.Tensor((n + 1,), dtype="float32"))
""")
    status, script, notes = transform("sized.py", "--pass", "inline-lets")
    assert (status, notes, "make_" in script) == (0, "", False)
    assert 'n = T.int64()\n        A = T.match_buffer(A_handle, (n,), "float32")' in script
    assert 'B = T.match_buffer(B_handle, (n + 1,), "float32")' in script


@pytest.mark.parametrize(
    ("written", "misprinted", "reported"),
    [
        ("1000", "1001", "computes something else"),
        ("A[0] // 2", "(A[0] < 0.5)", "needs operands of one type"),
        ("A[0] // 2", "A[0] / 2", "does not divide integers"),
        ("A[0] // 2", "A[0] 2", "the script cannot be verified"),
    ],
)
@pytest.mark.parametrize("name", ["inline-lets", "hoist-allocs"], ids=["changed", "unchanged"])
def test_verify_judges_the_printed_text(transform, monkeypatch, name, written, misprinted, reported):
    Path("two.py").write_text(FACTORIES.replace("x // 2", "x + A[0] // 2"))
    monkeypatch.setattr(transforming, "whole_script", lambda root: str(root).replace(written, misprinted))
    status, script, notes = transform("two.py", "halving", "--pass", name, "--verify")
    assert (status, script) == (1, "")
    assert reported in notes


def test_verify_does_not_vouch_for_a_kernel_that_still_has_an_error(transform):
    status, script, reported = transform(CORE / "ragged_scratch.py", "--pass", "inline-lets", "--verify")
    assert (status, script) == (1, "")
    assert "[dynamic-alloc]" in reported.splitlines()[-1]


def test_verify_needs_something_to_compare(transform):
    Path("two.py").write_text(FACTORIES.replace("A[1] = x // 2 + 1000", "T.evaluate(x)"))
    status, script, reported = transform("two.py", "halving", "--pass", "inline-lets", "--verify")
    assert (status, script) == (1, "")
    assert "it writes no array" in reported


def test_a_constant_that_meets_an_integer_literal_gives_a_script_that_loads(transform):
    Path("scaled.py").write_text("""\
from tvm.script import tir as T

@T.prim_func
def main(A: T.Buffer((4,), "float32")):
    for i in range(4):
        scale = T.float32(0.5)
        A[i] = T.if_then_else(0 < scale, A[i] * scale, A[i])
""")
    status, script, notes = transform("scaled.py", "--pass", "inline-lets", "--verify")
    assert (status, "verified" in notes) == (0, True)
    assert "T.float32(0.0) < 0.5" in script
