"""Further runs of a kernel and its reference, which distinguish rounding from faults. Each is made on demand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from math import sqrt

import numpy as np

from minitir.codegen.numpy_types import Array, bits_of, is_float
from minitir.runtime.validation.tolerances import floor_of, magnitudes

Arrays = Mapping[str, Array]

_PERTURBATION = 2.0**-8
_MAX_SAMPLES = 8
_CHANGED_TERMS = 16  # Of each sum, to measure what one of them weighs.
_ENOUGH = 32
_REORDERED = 1e-12  # A change that another order of atomic additions could make.
_MEDIAN = 0.67  # Of the magnitude of a normal variable, in standard deviations.


class Reruns:
    def __init__(self, inputs: Arrays, kernel: Callable[[Arrays], Arrays], reference: Callable[[], Arrays]) -> None:
        """`kernel` runs in wider types, and `reference` on wider inputs. Either gives {} if it fails."""
        self.input_types = {array.dtype.name for array in inputs.values() if is_float(array.dtype)}
        self._inputs, self._kernel = inputs, kernel
        self._unperturbed = cache(lambda: kernel(inputs))
        self._reference = cache(reference)
        self._sensitivities: dict[str, Array] = {}
        self._samples = 0

    def actual(self, name: str) -> Array | None:
        return self._unperturbed().get(name)

    def expected(self, name: str) -> Array | None:
        return self._reference().get(name) if self.input_types - {"float64"} else None

    def sensitivity(self, name: str, size: int) -> Array:
        """The most that each element has moved so far, over the relative change of the inputs."""
        return self._sensitivities.get(name, np.broadcast_to(np.float32(0), size))

    def perturb(self) -> bool:
        """Take one more sample, with each float input a little larger or smaller. False if no more can be taken."""
        if self._samples == _MAX_SAMPLES or not self.input_types or not self._unperturbed():
            return False
        self._samples += 1
        whole, half = (self._changes(self._samples, step) for step in (_PERTURBATION, _PERTURBATION / 2))
        for name in whole.keys() & half.keys():
            # A jump, as where an input is a flag, does not halve with the step. It is no measure of rounding.
            size = np.abs(whole[name])
            is_smooth = np.abs(whole[name] - 2 * half[name]) < size / 2
            sample = np.where(is_smooth, size / _PERTURBATION, 0)
            self._sensitivities[name] = np.maximum(sample, self.sensitivity(name, sample.size))
        return True

    def term(self, name: str, terms: int) -> float | None:
        """By what share of its magnitude an element typically moves if one term of a sum of `terms` is dropped.

        So few inputs are changed that most elements feel them only through their sums.
        """
        result = self.actual(name)
        if result is None or result.itemsize < 4 or not self.input_types:
            return None
        terms = min(terms, max(array.size for array in self._inputs.values()) or 1)  # `terms` may be too many.
        density, step = min(_CHANGED_TERMS / terms, 1 / 8), 1 / 2
        sizes = np.maximum(np.abs(result).reshape(-1), floor_of(result))
        shares = np.empty(0)
        for seed in range(_MAX_SAMPLES):
            if shares.size < _ENOUGH and (change := self._changes(seed, step, density).get(name)) is not None:
                shares = np.append(shares, magnitudes(change / sizes))
                shares = shares[shares > _REORDERED]
        return float(np.median(shares)) / (_MEDIAN * step * sqrt(density * terms)) if shares.size else None

    def _changes(self, seed: int, step: float, density: float = 1) -> Arrays:
        generator, before = np.random.default_rng(seed), self._unperturbed()
        after = self._kernel({name: _perturbed(x, step, density, generator) for name, x in self._inputs.items()})
        return {
            name: np.subtract(_wide(array), _wide(before[name])).reshape(-1)
            for name, array in after.items()
            if is_float(array.dtype) and array.shape == before[name].shape
        }


def _wide(array: Array) -> Array:
    return array.astype(np.float32) if array.itemsize < 4 else array


def _perturbed(array: Array, step: float, density: float, generator: np.random.Generator) -> Array:
    if not is_float(array.dtype) or bits_of(array.dtype) < 8:
        return array
    draws = np.asarray(generator.random(array.shape, np.float32))
    signs = (draws < density / 2).astype(np.float32) - (draws >= 1 - density / 2)
    return np.asarray(_wide(array) * (1 + step * signs))
