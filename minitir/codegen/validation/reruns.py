"""Further runs of a kernel and its reference, which tell rounding from faults. Each is made when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from minitir.codegen.arrays import Array, bits_of, is_float
from minitir.codegen.validation.tolerances import HALVES

Arrays = Mapping[str, Array]

_PERTURBATION = 2.0**-8
_MAX_SAMPLES = 8


class Reruns:
    def __init__(self, inputs: Arrays, kernel: Callable[[Arrays], Arrays], reference: Callable[[], Arrays]) -> None:
        """`kernel` runs in wider types, and `reference` on float32 inputs. Either gives {} if it fails."""
        self.input_types = {array.dtype.name for array in inputs.values() if is_float(array.dtype)}
        self._inputs, self._kernel = inputs, kernel
        self._unperturbed = cache(lambda: kernel(inputs))
        self._reference = cache(reference)
        self._sensitivities: dict[str, Array] = {}
        self._samples = 0

    def actual(self, name: str) -> Array | None:
        return self._unperturbed().get(name)

    def expected(self, name: str) -> Array | None:
        return self._reference().get(name) if self.input_types.intersection(HALVES) else None

    def sensitivity(self, name: str, size: int) -> Array:
        """The most that each element has moved so far, over the relative change of the inputs."""
        return self._sensitivities.get(name, np.broadcast_to(np.float32(0), size))

    def perturb(self) -> bool:
        """Take one more sample, with each float input a little larger or smaller. False if that will tell no more."""
        if self._samples == _MAX_SAMPLES or not self.input_types or not self._unperturbed():
            return False
        self._samples += 1
        whole, half = self._changes(_PERTURBATION), self._changes(_PERTURBATION / 2)
        for name in whole.keys() & half.keys():
            # A jump, as where an input is a flag, does not halve with the step. It is no measure of rounding.
            size = np.abs(whole[name])
            is_smooth = np.abs(whole[name] - 2 * half[name]) < size / 2
            sample = np.where(is_smooth, size / _PERTURBATION, 0)
            self._sensitivities[name] = np.maximum(sample, self.sensitivity(name, sample.size))
        return True

    def _changes(self, step: float) -> Arrays:
        generator, before = np.random.default_rng(self._samples), self._unperturbed()
        after = self._kernel({name: _perturbed(array, step, generator) for name, array in self._inputs.items()})
        return {
            name: np.reshape(_wide(array) - _wide(before[name]), -1)
            for name, array in after.items()
            if is_float(array.dtype) and array.shape == before[name].shape
        }


def _wide(array: Array) -> Array:
    return array.astype(np.float32) if array.itemsize < 4 else array


def _perturbed(array: Array, step: float, generator: np.random.Generator) -> Array:
    if not is_float(array.dtype) or bits_of(array.dtype) < 8:
        return array
    factors = np.array([1 - step, 1 + step], np.float32)
    return np.asarray(_wide(array) * factors[generator.integers(0, 2, array.shape, np.uint8)])
