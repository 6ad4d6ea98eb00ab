"""A trial of a Relax function."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array, numpy_dtype
from minitir.diagnostics.errors import MinitirError
from minitir.ir import Buffer, Cast, Expr, PrimFunc, walk
from minitir.ir.relax import PrimType, RelaxFunction, ShapeType, TensorType, TupleType, Type
from minitir.runtime.kernel_runner import Runner
from minitir.runtime.sizes import Equation, MissingSize, Sizes, scalar_of, variables_in
from minitir.runtime.validation.packing import packed_tensors
from minitir.runtime.validation.tolerances import Rounding, coarsest
from minitir.runtime.validation.trials import RESULT, Given, Trial
from minitir.system.resources import require_memory


class RelaxTrial(Trial):
    """The items of a tuple `t` are called `t_0`, `t_1` and so on, and so are those of the `result`."""

    def __init__(self, runner: Runner, given: Given) -> None:
        super().__init__(runner, given)
        function = runner.function
        assert isinstance(function, RelaxFunction)
        self._kernel = function.name
        leaves = dict(leaf for param in function.params for leaf in _leaves(param.name, param.type))
        self._check_names([name for name, kind in leaves.items() if not isinstance(kind, PrimType | ShapeType)])
        self._tensors = {name: self._given_array(name, _dtype(leaves[name])) for name in given.arrays}
        self._sizes = Sizes()
        self._sizes.give_by_name(variables_in(tuple(leaves.values())), given.values)
        self._sizes.solve([equation for name, kind in leaves.items() for equation in self._equations(name, kind)])
        made = {name: kind for name, kind in leaves.items() if name not in self._tensors and name not in given.values}
        if missing := [var for var in variables_in(tuple(made.values())) if var not in self._sizes.values]:
            raise MissingSize(function.name, missing)
        self.sizes = {var.name: value for var, value in self._sizes.values.items()}
        require_memory(sum(map(self._bytes, made, made.values())) * given.copies, function.name)
        self.arguments = {param.name: self._argument(param.name, param.type) for param in function.params}

    def _equations(self, name: str, kind: Type) -> Iterator[Equation]:
        """Only as far as they help to make the other inputs. The function itself checks its arguments."""
        value = self._tensors[name].shape if name in self._tensors else self.given.values.get(name)
        dims: tuple[Expr | None, ...] = (
            (kind.value,) if isinstance(kind, PrimType) else getattr(kind, "shape", ()) or ()
        )
        sizes = value if isinstance(value, tuple | list) else (value,)
        for dim, size in zip(dims, sizes, strict=False):
            if dim is not None and isinstance(size, int):
                yield Equation(dim, size, f"the shape of `{name}`" if name in self._tensors else f"`{name}`")

    def _bytes(self, name: str, kind: Type) -> int:
        if not isinstance(kind, TensorType) or kind.shape is None or (dtype := _dtype(kind)) is None:
            return 0
        return prod(self._sizes.extents(kind.shape, self._kernel, name)) * dtype.itemsize

    def _argument(self, name: str, kind: Type) -> Any:
        values, dtype = self.given.values, _dtype(kind)
        match kind:
            case TupleType(fields=fields):
                return tuple(self._argument(f"{name}_{number}", field) for number, field in enumerate(fields))
            case _ if name in self._tensors:
                return self._tensors[name].copy()
            case ShapeType() if isinstance(shape := values.get(name), tuple | list):
                return tuple(shape)
            case ShapeType(shape=tuple(dims)):
                return self._sizes.extents(dims, self._kernel, name)
            case PrimType() if name in values:
                return scalar_of(values[name], kind.dtype, name)
            case PrimType(value=Expr() as value) if self._sizes.of(value) is not None:
                return self._sizes.of(value)
            case PrimType() if dtype is not None:
                return self._sample(name, np.zeros((), dtype), may_index=True).item()
            case TensorType(shape=tuple(dims)) if dtype is not None:
                shape = self._sizes.extents(dims, self._kernel, name)
                return self._sample(name, np.zeros(shape, dtype), may_index=kind.dtype.bits > 8)
        raise self._cannot_make(name, f"an `{kind}`")

    @property
    def arrays(self) -> dict[str, Array]:
        pairs = (pair for name, value in self.arguments.items() for pair in _items(name, value))
        return {**{name: value for name, value in pairs if isinstance(value, np.ndarray)}, **self._results}

    def run(self) -> None:
        items = _items(RESULT, self.runner(*self.arguments.values()))
        self._results = {name: np.asarray(value) for name, value in items if value is not None}
        for name, array in self._results.items():
            if array.dtype.hasobject:
                raise MinitirError(f"`{name}` of `{self._kernel}` is no array, number or shape")
        self.written = list(self._results)

    @cached_property
    def _packed(self) -> Collection[str]:
        return packed_tensors(self.runner.function)

    def _roundings(self) -> Mapping[str, Rounding]:
        """Relax's own operators sum in float32. The kernels that it calls may sum in any of their types."""
        function = self.runner.function
        functions = (function, *(function.module.functions if function.module else ()))
        dtypes = {node.dtype.element for node in walk(functions) if isinstance(node, TensorType | Buffer | Cast)}
        has_kernels = any(isinstance(each, PrimFunc) for each in functions)
        terms = self._longest_axis
        rounding = Rounding(coarsest(*dtypes), terms, terms if has_kernels else 1, has_gemm=True)
        return dict.fromkeys(self.written, rounding)

    def _input_types(self, runner: Runner) -> Mapping[str, np.dtype[Any] | None]:
        assert isinstance(runner.function, RelaxFunction)
        leaves = (leaf for param in runner.function.params for leaf in _leaves(param.name, param.type))
        return {name: _dtype(kind) for name, kind in leaves}

    def _input_orders(self) -> list[list[str]]:
        arguments = self.arguments.items()
        return [list(self.arguments), [name for name, value in arguments if isinstance(value, np.ndarray)]]


def _dtype(kind: Type) -> np.dtype[Any] | None:
    return numpy_dtype(kind.dtype) if isinstance(kind, TensorType | PrimType) and kind.dtype.bits else None


def _leaves(name: str, kind: Type) -> Iterator[tuple[str, Type]]:
    if isinstance(kind, TupleType):
        for number, field in enumerate(kind.fields):
            yield from _leaves(f"{name}_{number}", field)
    else:
        yield name, kind


def _items(name: str, value: object) -> Iterator[tuple[str, object]]:
    """A shape stays whole."""
    if isinstance(value, tuple) and not (value and all(isinstance(item, int) for item in value)):
        for number, item in enumerate(value):
            yield from _items(f"{name}_{number}", item)
    else:
        yield name, value
