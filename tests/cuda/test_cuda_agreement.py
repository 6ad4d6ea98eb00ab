"""The simulator, and a GPU if there is one, give the CPU's results.

The simulator runs each thread as far as its next barrier, so a missing barrier shows in the results.
"""

import pytest
from cuda_samples import SAMPLES, assert_same, trial_of


def results(name, target, **options):
    trial = trial_of(name, target, **options)
    trial.run()
    return trial.arrays


@pytest.mark.parametrize("name", SAMPLES)
def test_a_kernel_gives_the_result_of_the_cpu(name, target):
    assert_same(results(name, target), results(name, "cpu", sanitize=False))


@pytest.mark.parametrize("name", ["softmax", "normalized"])
def test_a_kernel_gives_the_same_without_the_sanitizer(name, target):
    assert_same(results(name, target, sanitize=False), results(name, "cpu", sanitize=False))
