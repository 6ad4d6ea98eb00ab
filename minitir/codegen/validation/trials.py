"""One run of a kernel on inputs of its own, which leaves the user's arrays as they are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from minitir.codegen.arrays import Array, as_array, like, numpy_dtype
from minitir.codegen.memory import require_memory
from minitir.codegen.runner import KernelRunner, Runner
from minitir.codegen.sizes import Number
from minitir.codegen.validation import files, hosts, samples
from minitir.codegen.validation.comparison import Comparison, compare
from minitir.codegen.validation.reference import Reference, expected_outputs, plan_call
from minitir.codegen.validation.roles import Role, roles, sizing_scalars, steering_buffers
from minitir.codegen.validation.tolerances import precision
from minitir.errors import MinitirError, suggestion
from minitir.ir import Buffer, Var
from minitir.phrases import listed

RESULT = "result"


class Given(NamedTuple):
    """What the user has chosen."""

    arrays: Mapping[str, object]
    values: Mapping[str, object]  # Scalars and sizes. The others among them are for the reference alone.
    seed: int = 0
    from_files: bool = False  # Whether a narrow type may stand in a wider one.
    copies: int = 1  # How many sets of the arrays there will be. A reference takes one and makes another.


class Trial(ABC):
    """Making one checks the inputs, and makes the missing ones."""

    def __init__(self, runner: Runner, given: Given) -> None:
        if not isinstance(given.seed, int) or given.seed < 0:
            raise MinitirError(f"the seed needs to be a whole number that is not negative, but is {given.seed!r}")
        self.runner, self.given = runner, given
        self.arguments: dict[str, Any] = {}  # By parameter, in order. A run changes the arrays.
        self._results: dict[str, Array] = {}
        self.sizes: dict[str, Number] = {}
        self.seeded: list[str] = []
        self.random_integers: list[str] = []  # Those of `seeded` that might be indices, and so cause a fault.
        self.written: list[str] = []  # Known once it has run.

    @abstractmethod
    def run(self) -> None: ...

    @property
    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """The arrays that a run leaves."""

    @abstractmethod
    def _input_orders(self) -> list[list[str]]:
        """The lists of arguments that a reference might take. The likeliest is first."""

    def _output_orders(self) -> list[list[str]]:
        """The lists of outputs that a reference might return. The last has them all."""
        return [self.written]

    def _check_names(self, names: Collection[str]) -> None:
        for name in self.given.arrays:
            if name not in names:
                others = suggestion(name, names) or (f", only {listed(names)}" if names else "")
                raise MinitirError(f"`{self.runner.function.name}` has no array `{name}`{others}")

    def _given_array(self, name: str, dtype: np.dtype[Any] | None) -> Array:
        array = as_array(self.given.arrays[name], name)
        return files.restored(array, dtype, name) if self.given.from_files and dtype is not None else array

    def _cannot_make(self, name: str, what: str) -> MinitirError:
        how = f"add `--input {name}=FILE.npy`" if self.given.from_files else f"pass `{name}=...`"
        return MinitirError(f"no value can be made up for `{name}`, which is {what}; {how}")

    def _sample(self, name: str, array: Array, steers: bool) -> Array:
        self.seeded.append(name)
        if steers and "int" in array.dtype.name:
            self.random_integers.append(name)
        return samples.fill(array, self.given.seed, name, steers)

    def run_against(
        self,
        reference: Reference,
        rtol: float | None = None,
        atol: float | None = None,
        guard: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> list[Comparison]:
        """Run the kernel, and then the reference, inside `guard`, on copies of the same inputs."""
        values = {**self.given.values, **self.sizes, **self.arguments}
        shapes = [value.shape for value in self.arguments.values() if isinstance(value, np.ndarray)]
        longest = max((size for shape in shapes for size in shape), default=1)
        rounding = precision(self.runner.function, longest, rtol, atol)
        orders = self._input_orders()
        needed = {name for name in min(orders, key=len) if isinstance(values[name], np.ndarray)}
        positions, keywords = plan_call(reference, list(self.arguments), orders, list(values), needed)
        copies = {name: _copy(values[name]) for name in (*positions, *keywords.values())}
        self.run()
        passed = {name: like(value, self.given.arrays.values()) for name, value in copies.items()}
        with guard():
            result = reference(*map(passed.get, positions), **{key: passed[name] for key, name in keywords.items()})
        actual = self.arrays
        if not self.written:
            raise MinitirError(f"`{self.runner.function.name}` writes no array, so there is nothing to compare")
        if result is not None:
            expected = expected_outputs(result, actual, self._output_orders())
        elif any(name in copies for name in self.written):
            expected = {name: copies[name] for name in actual if name in copies and self._may_differ(name, copies)}
        else:
            raise MinitirError(
                f"the reference returns nothing; let it return {listed(self.written)}, or take all of the kernel's "
                "arguments and write in place"
            )
        return [compare(name, actual[name], array, rounding) for name, array in expected.items()]

    def _may_differ(self, name: str, copies: Mapping[str, Array]) -> bool:
        """Whether either side has written it."""
        return name in self.written or copies[name].tobytes() != self.arrays[name].tobytes()


def _copy(value: object) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_copy, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def trial(runner: Runner, given: Given) -> Trial:
    if isinstance(runner, KernelRunner):
        return KernelTrial(runner, given)
    from minitir.codegen.validation.relax_trials import RelaxTrial

    return RelaxTrial(runner, given)


class KernelTrial(Trial):
    runner: KernelRunner

    def __init__(self, runner: KernelRunner, given: Given) -> None:
        super().__init__(runner, given)
        signature, params = runner.signature, runner.params
        self._check_names([name for name, param in params.items() if param not in signature.scalars])
        self._roles = roles(runner)
        supplied = {
            param: self._given_array(name, signature.buffers[param].dtype)
            for name, param in params.items()
            if isinstance(param, Buffer) and name in given.arrays
        }
        self._scalars = self._choose_scalars()
        sizes = signature.solve(supplied, self._scalars, with_strides=False)
        binding = signature.bind(supplied, sizes, signature.scalars)
        self._scalars.update(binding.scalars)
        self.sizes = {var.name: value for var, value in binding.scalars.items() if var not in signature.scalars}
        total = sum(layout.nbytes for layout in binding.layouts.values()) * given.copies
        require_memory(total + runner.executable.memory_needed(binding.scalars), runner.function.name)

        steering = steering_buffers(runner.function)
        for name, param in params.items():
            if isinstance(param, Var):
                self.arguments[name] = binding.scalars[param] if param in signature.scalars else self._handle(name)
                continue
            parameter, layout = signature.buffers[param], binding.layouts[param]
            array = self.arguments[name] = layout.zeros()
            if param in supplied:
                parameter.copy_back(parameter.stage(supplied[param], layout), array)
            elif self._roles[param] in (Role.INPUT, Role.UPDATED):
                # A wide integer may reach an index through a tile; a narrow one is data unless it is seen to steer.
                self._sample(name, array, param in steering or (bool(steering) and param.dtype.bits > 8))
        self._unset = [param for param, role in self._roles.items() if role is Role.OUTPUT and param not in supplied]
        self.written = [name for name, param in params.items() if param in runner.executable.writes]

    def _choose_scalars(self) -> dict[Var, object]:
        signature, values = self.runner.signature, self.given.values
        chosen = hosts.gpu_sizes(signature.variables)
        chosen.update((var, values[var.name]) for var in signature.variables if var.name in values)
        sizes = {*signature.optional, *(var for var in sizing_scalars(self.runner.function) if var.dtype.is_integer)}
        for var in signature.scalars:
            if var not in chosen and var not in sizes:
                chosen[var] = self._sample(var.name, np.zeros((), numpy_dtype(var.dtype)), steers=True)
        return chosen

    def _handle(self, name: str) -> Array | None:
        param, kernel = self.runner.params[name], self.runner.executable
        if name in self.given.arrays:
            return self._given_array(name, None).copy()
        if param in kernel.reads or param in kernel.writes:
            raise self._cannot_make(name, "a pointer with no shape")
        return None

    @property
    def arrays(self) -> dict[str, Array]:
        arrays = {name: value for name, value in self.arguments.items() if isinstance(value, np.ndarray)}
        return {**arrays, **self._results}

    def run(self) -> None:
        arrays = {self.runner.params[name]: array for name, array in self.arrays.items()}
        self.runner.run(arrays, self._scalars, self._unset)
        if self.runner.result is not None:
            returns = self.runner.function.returns
            self._results[RESULT] = np.array(self.runner.result, numpy_dtype(returns) if returns else None)
            self.written.append(RESULT)

    def _named(self, wanted: Sequence[Role]) -> list[str]:
        params = self.runner.params.items()
        return [
            name
            for name, param in params
            if (self._roles[param] if isinstance(param, Buffer) else Role.INPUT) in wanted
        ]

    def _input_orders(self) -> list[list[str]]:
        lists = self._named((Role.INPUT, Role.UPDATED)), self._named((Role.INPUT,)), self.runner.inputs, self.arguments
        return [order for each in lists for order in (list(each), [name for name in each if name in self.arrays])]

    def _output_orders(self) -> list[list[str]]:
        names = {param: name for name, param in self.runner.params.items()}
        declared = [names[output] for output in self.runner.signature.outputs]
        return [order for order in (declared, self._named((Role.OUTPUT, Role.TOTAL))) if order] + [self.written]
