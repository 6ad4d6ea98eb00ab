"""A wrong result never matches, a right one does, and what cannot be told apart is inconclusive."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import minitir
from minitir.codegen.lower import lower
from minitir.runtime.validation.packing import packed_buffers
from minitir.runtime.validation.sums import roundings
from minitir.testing import assert_matches

KERNELS = Path(__file__).parent / "kernels"
WRONG, RIGHT, SUMS, GRAPH = (KERNELS / f"{name}.py" for name in ("wrong", "right", "sums", "graph_halves"))
DIFFERS, INCONCLUSIVE = "differs from the reference", "is inconclusive"


def fails(why):
    return pytest.raises(AssertionError, match=why)


def wide(array):
    return array.astype("float32")


def product(A, B):
    return wide(A) @ wide(B)


def rms_norm(X, terms=None):
    return wide(X) / np.sqrt((wide(X)[:, :terms] ** 2).sum(1, keepdims=True) / X.shape[1])


@pytest.mark.parametrize("values", [{"K": 16384, "dropped_steps": 1}, {"K": 16400}])
def test_a_gemm_that_sums_in_float16_cannot_drop_a_step(values):
    with fails(DIFFERS):
        assert_matches(SUMS, product, kernel="matmul", total="float16", **values)


@pytest.mark.parametrize(("dtype", "total"), [("float32", "float32"), ("float16", "float16")])
def test_what_tensor_cores_lose_is_no_difference_and_hides_no_dropped_step(dtype, total):
    def exact(A, B):
        return A.astype("float64") @ B.astype("float64")

    arrays = assert_matches(SUMS, exact, kernel="matmul", K=2048, dtype=dtype, total=total)
    assert np.abs(arrays["C"] - exact(arrays["A"], arrays["B"])).max() > 0.01
    with fails(DIFFERS):
        assert_matches(SUMS, exact, kernel="matmul", K=2048, dtype=dtype, total=total, dropped_steps=1)


def test_tf32_does_not_excuse_a_small_error_of_scale():
    with fails(DIFFERS):
        assert_matches(SUMS, lambda A, B: A @ B * 1.002, kernel="matmul", K=64, dtype="float32")


def test_a_long_sum_in_bfloat16_is_inconclusive_until_the_user_accepts_its_error():
    run = minitir.compile(minitir.load(SUMS, "running_sum", N=512, dtype="bfloat16", total="bfloat16"))
    ones = np.ones(512, ml_dtypes.bfloat16) * np.where(np.arange(512) < 290, 1, 0).astype(ml_dtypes.bfloat16)
    with fails(f"{INCONCLUSIVE}: the kernel is right but for its rounding: a sum rounded to bfloat16 512 times"):
        assert_matches(run, lambda X: wide(X).sum(), ones)
    assert_matches(run, lambda X: wide(X).sum(), ones, rtol=0.2)


def test_an_overflow_is_blamed_on_the_type():
    terms = np.array([4e4, 4e4, -4e4, 1], "float16")
    with fails("because of rounding or overflow in float16"):
        assert_matches(SUMS, lambda X: wide(X).sum(), terms, kernel="running_sum", dtype="float16", total="float16")


@pytest.mark.parametrize("returned", [np.float32, ml_dtypes.bfloat16])
def test_one_term_of_thousands_shows_through_bfloat16(returned):
    run = minitir.compile(minitir.load(SUMS, "rms_norm"))
    assert_matches(run, lambda X: rms_norm(X).astype(returned))
    with fails("slightly off, even when the kernel does not round to bfloat16"):
        assert_matches(run, lambda X: rms_norm(X, terms=-1).astype(returned))


def test_a_norm_without_its_root():
    with fails(DIFFERS):
        assert_matches(SUMS, rms_norm, kernel="rms_norm", has_root=False)


def test_a_reference_may_round_in_the_type_of_its_inputs():
    run = minitir.compile(minitir.load(SUMS, "rms_norm"))
    assert_matches(run, lambda X: X / np.sqrt((X * X).mean(1, "float32", keepdims=True)).astype(X.dtype))
    with fails(f"{INCONCLUSIVE}: the kernel matches only if the reference is given wider inputs"):
        assert_matches(run, lambda X: X / np.sqrt((X * X).sum(1, keepdims=True) / 8192))  # That sum stalls at 256.


def test_rounding_by_a_magic_constant_is_kept():
    assert_matches(RIGHT, lambda A: np.rint(wide(A) * 8).sum(1) / 3, kernel="rounded_sums")


def test_a_reference_may_round_where_the_kernel_does():
    def rounded(array):
        return wide(array.astype(ml_dtypes.bfloat16))

    def reference(X):
        scale = 1 / np.sqrt(rounded(wide(X) ** 2).mean(1, keepdims=True))
        return rounded(wide(X) * scale).astype(ml_dtypes.bfloat16)

    assert_matches(SUMS, reference, kernel="rms_norm")


def test_a_single_rounded_sum_cannot_show_a_dropped_term():
    run = minitir.compile(minitir.load(SUMS, "running_sum", N=4096, dtype="bfloat16"))
    ones = np.ones(4096, ml_dtypes.bfloat16)
    assert_matches(run, lambda X: wide(X).sum(), ones)
    with fails(f"{INCONCLUSIVE}: rounding to bfloat16 could hide a dropped term in a sum of 4,096"):
        assert_matches(run, lambda X: wide(X)[1:].sum().astype(ml_dtypes.bfloat16), ones)


def test_a_float32_sum_is_judged_by_its_terms():
    run = minitir.compile(minitir.load(SUMS, "running_sum", N=16384))
    terms = np.random.default_rng(0).uniform(0.5, 1, 16384).astype("float32")
    assert_matches(run, lambda X: X.sum(dtype="float64"), terms)
    with fails(f"{DIFFERS}|{INCONCLUSIVE}"):
        assert_matches(run, lambda X: X[1:].sum(dtype="float64"), terms)
    terms -= terms.mean()  # The total is now far smaller than its rounding error.
    assert_matches(run, lambda X: X.sum(dtype="float64"), terms * 1000)


def test_one_term_of_a_million_shows_although_float32_loses_more():
    run = minitir.compile(minitir.load(SUMS, "running_sum", N=1 << 20))
    terms = np.random.default_rng(0).uniform(0.5, 1, 1 << 20).astype("float32")
    assert abs(run(terms)[0] - terms.sum(dtype="float64")) > 1
    assert_matches(run, lambda X: X.sum(dtype="float64"), terms)
    with fails(INCONCLUSIVE):
        assert_matches(run, lambda X: X[1:].sum(dtype="float64"), terms)


def test_a_term_shows_through_a_logarithm():
    run = minitir.compile(minitir.load(SUMS, "log_sum_exp"))
    assert_matches(run, lambda X: np.log(np.exp(wide(X)).sum(1)))
    with fails(INCONCLUSIVE):
        assert_matches(run, lambda X: np.log(np.exp(wide(X[:, 1:])).sum(1)))


def test_a_returned_sum_is_widened_too():
    assert_matches(RIGHT, lambda A: wide(A).sum(), kernel="returned_sum")


def test_cancellation_against_a_constant():
    assert_matches(RIGHT, lambda A: np.expm1(A.astype("float64")), kernel="exp_minus_one")


@pytest.mark.parametrize("kernel", ["zeroed_bfloat16", "zeroed_float16"])
def test_an_update_in_place_is_no_long_sum(kernel):
    with fails(DIFFERS):
        assert_matches(WRONG, lambda X, Y: {"Y": wide(X) + wide(Y)}, kernel=kernel)


@pytest.mark.parametrize("mask", [lambda scores: np.float32(-1e9), lambda scores: scores * 1000 - np.float32(1e9)])
def test_masked_elements_do_not_widen_the_others_tolerance(mask):
    def reference(Q, K):
        i, j = np.indices((64, 64))
        return np.where((j <= i) & (j > i - 16), Q @ K.T * np.float32(0.25), mask(Q @ K.T))

    with fails(f"{DIFFERS} in 904 of"):
        assert_matches(WRONG, reference, kernel="scores")


def test_a_jump_to_the_mask_is_no_sensitivity():
    run, keep = minitir.compile(minitir.load(RIGHT, "flagged")), np.arange(256, dtype="float32") % 2
    assert_matches(run, lambda A, keep: np.where(keep, wide(A) * 1.25, -30000), keep=keep)
    with fails(DIFFERS):
        assert_matches(run, lambda A, keep: np.where(keep, A, -30000), keep=keep)


def test_equal_results_all_hide_the_same_term():
    ones = np.ones((64, 4096), "float16")
    with fails("rounding to float16 could hide a dropped term"):
        assert_matches(SUMS, lambda A, B: product(A[:, 1:], B[1:]).astype("float16"), ones, ones.T, kernel="matmul")


def test_nothing_compared_is_no_match():
    with np.errstate(invalid="ignore"), fails(f"{INCONCLUSIVE}: all its 8 elements are NaN on both sides\nhelp: give"):
        assert_matches(WRONG, lambda A: np.log(A).sum(1), kernel="half_of_roots", rtol=0.1)
    with fails(f"{INCONCLUSIVE}: all its elements overflow or underflow float16"):
        assert_matches(RIGHT, lambda A: A * 1e-12, kernel="tiny")
    with fails(f"{INCONCLUSIVE}: it has no elements"):
        assert_matches(KERNELS / "plain.py", lambda A, factor: A * factor, kernel="scale", rows=0)


def test_a_kernel_without_inputs_may_store_infinities():
    assert_matches(RIGHT, lambda: np.full(16, -np.inf), kernel="masked")


@pytest.mark.parametrize("sanitize", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int4"])
def test_unwritten_elements_are_not_zeros(dtype, sanitize):
    with fails(rf"{DIFFERS}: 1\d\d of its 256 elements come from memory that was never written"):
        assert_matches(WRONG, lambda A: np.maximum(wide(A), 0), kernel="relu", dtype=dtype, sanitize=sanitize)


def test_an_output_that_is_given_counts_as_set():
    assert_matches(WRONG, lambda A: np.maximum(A, 0), kernel="relu", dtype="float32", B=np.zeros(256, "float32"))


def test_a_kernel_may_store_any_value():
    assert len(np.unique(assert_matches(RIGHT, lambda A: A, kernel="copy_bytes", sanitize=False)["B"])) == 256


def test_unwritten_memory_is_followed_through_relax():
    with fails("4 of its 8 elements come from memory that was never written"):
        assert_matches(GRAPH, lambda x: np.maximum(x, 0) * (np.arange(8) < 4), kernel="whole", sanitize=False)
    assert_matches(GRAPH, lambda x: x[:4], kernel="part", sanitize=False)


def test_relax_is_run_without_rounding_too():
    assert_matches(GRAPH, lambda x, w: product(x, w) / 2 @ wide(w).T, kernel="perceptron")
    with fails(f"{DIFFERS}|{INCONCLUSIVE}"):
        assert_matches(GRAPH, lambda x, w: product(x[:, 1:], w[1:]) / 2 @ wide(w).T, kernel="perceptron")


def test_packed_integers_get_all_their_bits():
    with fails(DIFFERS):
        assert_matches(WRONG, lambda W: W[:, None] >> 4 * np.arange(8, dtype="int32") & 15, kernel="interleaved")
    assert np.abs(assert_matches(GRAPH, lambda w: w >> 20 & 15, kernel="unpacked")["w"]).max() > 1 << 24


def test_indices_and_numbers_are_not_packed():
    assert {each.name for each in packed_buffers(minitir.load(RIGHT, "integers"))} == {"fields", "signed", "codes"}


def test_each_output_has_its_own_sums():
    found = roundings(lower(minitir.load(RIGHT, "lengths"), checked=False), {}, longest_axis=1000)
    assert {buffer.name: rounding[:3] for buffer, rounding in found.items()} == {
        "A": ("float64", 1, 1),
        "count": ("float64", 1, 1),
        "scaled": ("float16", 1, 1),
        "fused": ("float16", 97, 96),
        "staged": ("float32", 49, 1),
        "scan": ("float32", 96, 1),
        "loaded": ("float32", 1000, 1),
    }


def test_atomics_add_a_term_for_each_thread_that_runs_them():
    found = roundings(lower(minitir.load(SUMS, "block_sums"), checked=False), {}, longest_axis=100)
    assert [rounding.terms for rounding in found.values()] == [1, 1 + 8, 1 + 800]


def test_the_tree_of_a_tile_reduction_counts_each_term_once():
    found = roundings(lower(minitir.load(SUMS, "rms_norm", N=8192), checked=False), {}, longest_axis=1)
    assert [rounding.terms for rounding in found.values()] == [1, 8192]
