"""Further runs of a kernel and its reference, which tell rounding from faults. Each is made when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from minitir.codegen.arrays import Array, bits_of, is_float
from minitir.codegen.validation.tolerances import HALVES

Arrays = Mapping[str, Array]

_PERTURBATION = 2.0**-8
_MAX_PERTURBED_RUNS = 8


class Reruns:
    def __init__(self, inputs: Arrays, kernel: Callable[[Arrays], Arrays], reference: Callable[[], Arrays]) -> None:
        """`kernel` runs in wider types, and `reference` on float32 inputs. Either gives {} if it fails."""
        self.input_types = {array.dtype.name for array in inputs.values() if is_float(array.dtype)}
        self._inputs, self._kernel = inputs, kernel
        self._unperturbed = cache(lambda: kernel(inputs))
        self._reference = cache(reference)
        self._sensitivities: dict[str, Array] = {}
        self._runs = 0

    def actual(self, name: str) -> Array | None:
        return self._unperturbed().get(name)

    def expected(self, name: str) -> Array | None:
        return self._reference().get(name) if self.input_types.intersection(HALVES) else None

    def sensitivity(self, name: str, size: int) -> Array:
        """The most that each element has moved so far, over the relative change of the inputs."""
        return self._sensitivities.get(name, np.broadcast_to(np.float32(0), size))

    def perturb(self) -> bool:
        """Run once more, with each float input a little larger or smaller. False if that will tell no more."""
        if self._runs == _MAX_PERTURBED_RUNS or not self.input_types or not self._unperturbed():
            return False
        self._runs += 1
        generator = np.random.default_rng(self._runs)
        moved = self._kernel({name: _perturbed(array, generator) for name, array in self._inputs.items()})
        for name, array in moved.items():
            if is_float(array.dtype) and array.shape == self._unperturbed()[name].shape:
                change = np.abs(_wide(array) - _wide(self._unperturbed()[name])).reshape(-1) / _PERTURBATION
                change[~np.isfinite(change)] = 0
                self._sensitivities[name] = np.maximum(change, self.sensitivity(name, change.size), out=change)
        return True


def _wide(array: Array) -> Array:
    return array.astype(np.float32) if array.itemsize < 4 else array


def _perturbed(array: Array, generator: np.random.Generator) -> Array:
    if not is_float(array.dtype) or bits_of(array.dtype) < 8:
        return array
    factors = np.array([1 - _PERTURBATION, 1 + _PERTURBATION], np.float32)
    return np.asarray(_wide(array) * factors[generator.integers(0, 2, array.shape, np.uint8)])
