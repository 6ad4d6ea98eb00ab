"""`minitir run` with the CUDA targets."""

import sys
from pathlib import Path

import numpy as np
import pytest
from cuda_samples import LOOPS

from minitir.cli import main
from minitir.codegen.cuda import toolkit

RELAX = Path(__file__).parents[2] / "examples" / "relax_perceptron.py"


@pytest.fixture
def run(capsys):
    def call(*args):
        return main(["run", *map(str, args)]), *capsys.readouterr()

    return call


def test_a_run_is_compared_with_a_reference_and_says_what_it_did_not_look_for(run, target, tmp_path):
    (reference := tmp_path / "ref.py").write_text("def ref(A):\n    return A + 1\n")
    status, out, err = run(LOOPS, "shifted", "--target", target, "--against", f"{reference}:ref")
    assert (status, "`B` matches the reference" in out, "does not look for races" in err) == (0, True, True)


def test_a_fault_is_shown_as_check_would(run, target, tmp_path):
    np.save(tmp_path / "at.npy", np.full((3, 100), 4, "int32"))
    status, out, _ = run(LOOPS, "lookup", "--target", target, "--input", f"At={tmp_path / 'at.npy'}")
    assert (status, "error[out-of-bounds]: this reads `Table[4]`" in out, "# the lookup" in out) == (1, True, True)


def test_both_targets_have_the_same_source(run):
    status, out, _ = printed = run(LOOPS, "normalized", "--target", "cuda", "--emit", "python")
    assert (status, out.count("host.launch(")) == (0, 2)
    assert printed == run(LOOPS, "normalized", "--target", "cuda-sim", "--emit", "python")


@pytest.mark.parametrize(("flags", "name"), [((), "sm_80"), (("--arch", "sm_90"), "sm_90")])
def test_ptx_is_printed_for_an_architecture(run, flags, name):
    status, out, _ = run(LOOPS, "shifted", "--emit", "ptx", *flags)
    assert (status, f".target {name}" in out) == (0, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--emit ptx --target cpu", "cannot go with `--target cpu`"),
        ("--emit ptx --arch sm_13", "there is no architecture `sm_13`"),
        ("--target cuda-sim --link libm.so.6", "cannot call a shared library"),
    ],
)
def test_a_wrong_call_is_explained(run, flags, message):
    status, out, err = run(LOOPS, "shifted", *flags.split())
    assert (status, out, message in err) == (2, "", True)


def test_a_numpy_that_numba_cuda_cannot_use_is_named(run, monkeypatch):
    import numba.cuda  # noqa: F401

    class Broken:
        def find_spec(self, name, *rest):
            if name == "numba.cuda.np.arrayobj":
                raise AttributeError("module 'numpy' has no attribute 'row_stack'")

    monkeypatch.delitem(sys.modules, "numba.cuda.np.arrayobj", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Broken(), *sys.meta_path])
    status, out, err = run(LOOPS, "shifted", "--emit", "ptx")
    assert (status, out, "numba-cuda does not work with this NumPy" in err) == (2, "", True)


@pytest.mark.parametrize("kernel", [(LOOPS, "shifted"), (RELAX, "main")], ids=["tir", "relax"])
@pytest.mark.parametrize("missing", ["extra", "driver", "gpu", "compiler", "simulated"])
def test_what_is_missing_is_named_and_nothing_runs(run, kernel, missing, monkeypatch):
    from numba import cuda

    cause = {"driver": "CUDA driver library cannot be found.", "gpu": "CUDA_ERROR_NO_DEVICE (100)"}.get(missing)
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    monkeypatch.setattr(cuda, "cuda_error", lambda: cause)
    monkeypatch.setattr(cuda.nvvm, "is_available", lambda: False)
    monkeypatch.setattr(cuda.config, "ENABLE_CUDASIM", missing == "simulated")
    if missing == "extra":
        monkeypatch.setattr(toolkit, "find_spec", lambda name: None)
    words = {
        "extra": "numba-cuda is missing; install it from minitir's source folder with `pip install '.[cuda]'`",
        "driver": "NVIDIA's driver is not installed; use `--target cpu`",
        "gpu": "none is usable (CUDA_ERROR_NO_DEVICE (100)); use `--target cpu`",
        "compiler": "NVVM, which minitir's `cuda` extra brings, is missing",
        "simulated": "unset it, or use `--target cuda-sim`",
    }
    status, out, err = run(*kernel, "--target", "cuda")
    assert (status, out, words[missing] in err) == (2, "", True)
