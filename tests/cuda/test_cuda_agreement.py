"""The simulator, and a GPU if there is one, give the CPU's results. In the simulator, no threads may race."""

import pytest
from cuda_samples import SAMPLES, assert_same, trial_of
from cuda_watching import Watcher

from minitir.codegen.cuda.ordering import Ordering


def results(name, target, **options):
    trial = trial_of(name, target, **options)
    trial.run()
    return trial.arrays


@pytest.mark.parametrize("name", SAMPLES)
def test_a_kernel_gives_the_result_of_the_cpu(name, target, monkeypatch):
    watcher = Watcher(monkeypatch)
    assert_same(results(name, target), results(name, "cpu", sanitize=False))
    assert watcher.problems == set()


@pytest.mark.parametrize("name", ["softmax", "normalized"])
def test_a_kernel_gives_the_same_without_the_sanitizer(name, target):
    assert_same(results(name, target, sanitize=False), results(name, "cpu", sanitize=False))


@pytest.mark.parametrize("name", ["one_after_another", "softmax", "square_in_place"])
def test_the_barriers_that_only_a_gpu_needs_are_missed_when_they_are_left_out(name, monkeypatch):
    watcher = Watcher(monkeypatch)
    monkeypatch.setattr(Ordering, "_conflict", lambda *uses: False)
    results(name, "cuda-sim")
    assert {kind for kind, _ in watcher.problems} == {"race"}
