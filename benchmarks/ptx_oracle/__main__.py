"""Runs one kernel on the arrays of an .npz file: scripts/peer tilelang -m benchmarks.ptx_oracle --help"""

import argparse
import ast
import importlib.util
import inspect
import sys
from pathlib import Path

import numpy as np
from tvm import tirx

from .errors import Fault, Unsupported
from .lowering import run
from .memory import POISON
from .program import numpy_type


def load(path: Path, name: str, values: dict) -> tuple[tirx.PrimFunc, dict | None]:
    """Executes a file, and returns a kernel with its pass configuration. `values` go to a factory."""
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel = getattr(module, name)
    if isinstance(kernel, tirx.PrimFunc):
        return kernel, None
    if not hasattr(kernel, "get_tir"):
        return kernel(
            **{key: value for key, value in values.items() if key in inspect.signature(kernel).parameters}
        ), None
    function = kernel.get_tir(**values)
    flags = [kernel.compile_flags] if isinstance(kernel.compile_flags, str) else kernel.compile_flags
    return function.with_attr("tilelang_compile_flags", flags) if flags else function, kernel.pass_configs


def setting(text: str) -> tuple[str, object]:
    name, value = text.split("=", 1)
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/peer tilelang -m benchmarks.ptx_oracle", description="Runs a TileLang kernel's PTX on the CPU."
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("kernel", help="a prim_func, or a factory of one")
    parser.add_argument(
        "--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="a factory's parameter"
    )
    parser.add_argument("--input", help="arrays and scalars by name; an array that is missing starts as poison")
    parser.add_argument("--output", required=True, help="gets every array, with narrow floats as float32")
    options = parser.parse_args()
    function, pass_configs = load(options.file, options.kernel, dict(options.set))
    given = {**(np.load(options.input) if options.input else {}), **dict(options.set)}
    arguments, arrays = [], {}
    for parameter in function.params:
        buffer = function.buffer_map.get(parameter)
        name = (parameter if buffer is None else buffer).name
        if name in given:
            value = given[name] if buffer is None else np.array(given[name], numpy_type(buffer.dtype), order="C")
        elif buffer is not None and all(isinstance(size, tirx.IntImm) for size in buffer.shape):
            value = np.empty([int(size) for size in buffer.shape], numpy_type(buffer.dtype))
            value.reshape(-1).view(np.uint8)[:] = POISON
        else:
            parser.error(f"no value is given for {name}")
        arguments.append(value)
        arrays |= {} if buffer is None else {name: value}
    try:
        run(function, *arguments, pass_configs=pass_configs)
    except (Fault, Unsupported) as error:
        sys.exit(f"{type(error).__name__}: {error}")
    np.savez(
        options.output, **{name: x if x.dtype.isbuiltin == 1 else x.astype(np.float32) for name, x in arrays.items()}
    )


if __name__ == "__main__":
    main()
