"""What `minitir.compile` returns: a kernel that is called like a Python function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from minitir.codegen.executable import Options
from minitir.ir import Function, PrimFunc
from minitir.runtime.arrays import like
from minitir.runtime.kernel_runner import KernelRunner, Runner, by_name, parameter_names, require_given

if TYPE_CHECKING:
    from minitir.ir.relax import RelaxFunction


def runner(function: Function, options: Options) -> Runner:
    if not isinstance(function, PrimFunc):
        return RelaxRunner(cast("RelaxFunction", function), options)
    if options.target == "cuda":
        from minitir.runtime.cuda_runner import GpuRunner

        return GpuRunner(function, options)
    return KernelRunner(function, options)


class RelaxRunner(Runner):
    """Returns the function's result."""

    function: RelaxFunction
    kernel_runner = KernelRunner

    def __init__(self, function: RelaxFunction, options: Options) -> None:
        from minitir.runtime.relax import RelaxProgram

        self.function = function
        self.names = parameter_names(function)
        self._kernels: dict[int, KernelRunner] = {}
        self.options = options._replace(progress=None)  # One kernel's progress says nothing about the function's.
        self._program = RelaxProgram(function, self._kernel)

    def _kernel(self, function: PrimFunc) -> KernelRunner:
        if id(function) not in self._kernels:
            self._kernels[id(function)] = self.kernel_runner(function, self.options)
        return self._kernels[id(function)]

    @property
    def kernels(self) -> list[KernelRunner]:
        return list(self._kernels.values())

    @property
    def source(self) -> str:
        """That of the kernels which it calls. Relax itself is interpreted."""
        return "\n\n".join(kernel.source for kernel in self._kernels.values())

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        given = by_name(self.function.name, self.names, args, keywords)
        require_given(self.function.name, self.names, given)
        self.warnings = ()
        result = self._program.run(*(given[name] for name in self.names))
        self.warnings = list(self._program.warnings)
        return like(result, given.values())
