"""Compiles a generated kernel to PTX, and assembles that. Neither needs a GPU or its driver."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from minitir.codegen.cuda.device import KernelSource
from minitir.codegen.cuda.modules import PRELUDE, functions_of
from minitir.diagnostics.errors import MinitirError
from minitir.targets.architectures import Architecture

_INSTALL = "install it from minitir's source folder with `pip install '.[cuda]'`, or run on the CPU with `--target cpu`"


def one_line(error: object) -> str:
    return " ".join(str(error).split())[:200]


def require_extra() -> None:
    if find_spec("numba_cuda") is None:
        raise MinitirError(f"the CUDA targets need minitir's `cuda` extra, and numba-cuda is missing; {_INSTALL}")
    try:
        import numba.cuda  # noqa: F401
    except (ImportError, AttributeError) as error:
        raise MinitirError(f"numba-cuda, of minitir's `cuda` extra, fails ({one_line(error)}); {_INSTALL}") from None


def require_compiler() -> None:
    require_extra()
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        raise MinitirError("NUMBA_ENABLE_CUDASIM hides the GPU and its compiler; unset it, or use `--target cuda-sim`")
    if not cuda.nvvm.is_available():
        raise MinitirError(f"NVIDIA's compiler NVVM, which minitir's `cuda` extra brings, is missing; {_INSTALL}")
    try:
        import numba.cuda.np.arrayobj  # noqa: F401 - each compilation does, and it fails with too new a NumPy
    except AttributeError as error:
        raise MinitirError(f"numba-cuda does not work with this NumPy ({one_line(error)}); {_INSTALL}") from None


def require_support(newest: int) -> None:
    """`newest` is the last major version of CUDA that the driver runs."""
    from cuda.bindings import nvjitlink

    with _linking("be loaded"):
        installed, _ = nvjitlink.version()
    if installed > newest:
        raise MinitirError(
            f"NVIDIA's driver runs up to CUDA {newest}, and CUDA {installed} is installed; "
            "update the driver, or install minitir's `cuda12` extra in a new environment"
        )


@contextmanager
def _linking(task: str) -> Iterator[None]:
    from cuda.bindings import nvjitlink

    try:
        yield
    except (nvjitlink.nvJitLinkError, RuntimeError) as error:
        raise MinitirError(f"nvJitLink cannot {task}: {one_line(error)}") from None


def ptx_of(entry: KernelSource, architecture: Architecture) -> str:
    require_compiler()
    from numba import cuda, void

    function = functions_of(entry.source, PRELUDE)[entry.symbol]
    signature = void(*function.__annotations__.values())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            capability = divmod(architecture.capability, 10)
            return str(cuda.compile_ptx(function, signature, cc=capability, launch_bounds=entry.most_threads)[0])
    except (cuda.cudadrv.error.CCSupportError, cuda.cudadrv.error.NvvmError) as error:
        cause = one_line(error) + "; CUDA 12 can, which the `cuda12` extra brings" * (architecture.capability < 75)
        raise MinitirError(f"the CUDA toolkit cannot compile for {architecture.name}: {cause}") from None


def entry_name(ptx: str) -> str:
    (name,) = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return str(name)


def cubin_of(ptx: str, architecture: Architecture) -> bytes:
    """A driver takes a cubin from a newer toolkit than its own, and refuses PTX from one."""
    from cuda.bindings import nvjitlink

    with _linking(f"assemble this for {architecture.name}"):
        linker = nvjitlink.create(1, [f"-arch=sm_{architecture.capability}"])
        try:
            text = ptx.encode() + b"\0"
            nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
            nvjitlink.complete(linker)
            cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
            nvjitlink.get_linked_cubin(linker, cubin)
        finally:
            nvjitlink.destroy(linker)
    return bytes(cubin)
