"""A fault does not match because the seeded inputs saturate the result."""

from pathlib import Path

import numpy as np
import pytest

import minitir
from minitir.api.run_file import Given, trial
from minitir.testing import assert_matches

CHOICES = Path(__file__).parent / "kernels" / "choices.py"


def hidden(how=""):
    return pytest.raises(AssertionError, match=f"note: the seeded inputs hide this; it shows with .*{how}")


def wide(array):
    return array.astype("float32")


def row_max(X):
    return wide(X).max(1)


def quantize(X):
    return np.rint(wide(X) / np.abs(wide(X)).max(1, keepdims=True) * 127)


@pytest.mark.parametrize(
    ("kernel", "reference", "values"),
    [
        ("row_max", row_max, {}),
        ("row_max", row_max, {"dtype": "float32"}),
        ("row_max", row_max, {"dtype": "float8_e4m3"}),
        ("row_max", row_max, {"dtype": "int8"}),
        ("column_min", lambda X: X.min(0), {}),
        ("quantize", quantize, {}),
        ("argmax", lambda X: wide(X).argmax(1), {}),
        ("flags", lambda X: X.any(1), {"is_all": False}),
        ("flags", lambda X: X.all(1), {"is_all": True}),
        ("clipped", lambda X: np.minimum((wide(X) ** 2).sum(1), 8), {}),
    ],
)
def test_the_last_element_counts(kernel, reference, values):
    assert_matches(CHOICES, reference, kernel=kernel, **values)
    with hidden():
        assert_matches(CHOICES, reference, kernel=kernel, dropped=1, **values)


@pytest.mark.parametrize(
    ("fault", "how"),
    [
        ({"dropped": 4096}, "high"),
        ({"start": 1}, "first index"),
        ({"stride": 2}, "high"),
        ({"from_zero": True}, "high"),
    ],
)
def test_faults_of_a_long_maximum(fault, how):
    with hidden(how):
        assert_matches(CHOICES, row_max, kernel="row_max", **fault)


def test_given_inputs_are_the_only_ones():
    seen = []
    assert_matches(CHOICES, lambda X: seen.append(X) or X.min(0), np.ones((2048, 2), "float16"), kernel="column_min")
    assert seen and all((X == 1).all() for X in seen)


def test_ties_that_only_further_inputs_have_are_no_fault():
    assert_matches(CHOICES, lambda X: X.argmax(1), kernel="argmax", N=8, takes_last=True)


@pytest.mark.parametrize("sanitize", [True, False])
def test_inputs_that_a_kernel_has_no_room_for_are_passed_over(sanitize):
    assert_matches(CHOICES, lambda X: (X > 0).sum(), kernel="positives", sanitize=sanitize)


def test_further_runs_print_nothing(capfd):
    assert_matches(CHOICES, row_max, kernel="row_max", prints=True)
    assert len(capfd.readouterr().out.splitlines()) == 4


def test_two_kernels_are_told_apart():
    def started(**values):
        attempt = trial(minitir.compile(minitir.load(CHOICES, "row_max", **values)), Given({}, {}))
        attempt.keep_inputs()
        attempt.run()
        return attempt

    assert started().compare_with(started())[0].matches
    assert started(dropped=4096).compare_with(started())[0].differs


def test_a_maximum_in_relax(tmp_path):
    (path := tmp_path / "graph.py").write_text(
        "from tvm.script import ir as I, relax as R\n"
        "@I.ir_module\n"
        "class Module:\n"
        "    @R.function\n"
        '    def main(X: R.Tensor((4, 8192), "bfloat16")):\n'
        "        return R.max(X, axis=1)\n"
    )
    assert_matches(path, row_max)
    with hidden():
        assert_matches(path, lambda X: row_max(X[:, :-1]))
