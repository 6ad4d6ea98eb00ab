"""The real TVM's half of relax_agreement.py: builds Relax functions for the CPU, and runs them.

It reads one JSON request a line, and answers each with a line. A request gets a fork, because some end the process.
"""

import base64
import ctypes
import json
import os
import resource
import runpy
import signal
import sys
import tempfile

import ml_dtypes  # noqa: F401 - teaches NumPy the narrow floats
import numpy as np

SECONDS = 10
_M_PERTURB = -6


def encode(value):
    """Arrays, shapes, tuples and scalars as JSON."""
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "data": base64.b64encode(value.tobytes()).decode()}
    if hasattr(value, "numpy"):
        return encode(value.numpy())
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    items = [encode(value[index]) for index in range(len(value))]
    return {"sizes": items} if type(value).__name__.startswith("Shape") else items


def decode(value, tensor=lambda array: array, shape=tuple):
    if isinstance(value, list):
        return tuple(decode(item, tensor, shape) for item in value)
    if isinstance(value, dict) and "sizes" in value:
        return shape(value["sizes"])
    if isinstance(value, dict):
        return tensor(np.frombuffer(base64.b64decode(value["data"]), value["dtype"]).reshape(value["shape"]).copy())
    return value


def load(scripts, root, name):
    """The module of the first script that TVM accepts, with `name` as its only way in, and that script's number."""
    for number, script in enumerate(scripts):
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            file.write(script)
            file.flush()
            try:
                found = runpy.run_path(file.name)[root]
                break
            except Exception:
                if number == len(scripts) - 1:
                    raise
    module = found if isinstance(found, tvm.IRModule) else tvm.IRModule({name: found})
    for var, function in list(module.functions.items()):
        if isinstance(function, relax.Function):
            is_entry = var.name_hint == name
            module[var] = (
                function.with_attr("global_symbol", name) if is_entry else function.without_attr("global_symbol")
            )
    return relax.transform.LambdaLift()(relax.transform.DeadCodeElimination([name])(module)), number


def answer(request):
    module, number = load(request["scripts"], request["root"], request["name"])
    built = relax.build(module, target="llvm")
    tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array
    shape = getattr(tvm.runtime, "ShapeTuple", None) or sys.modules["tvm_ffi"].Shape
    results = []
    for filler in (0x55, 0x33):  # Fresh memory differs between the runs, so a result that rests on it does too.
        ctypes.CDLL(None).mallopt(_M_PERTURB, filler)
        machine = relax.VirtualMachine(built, tvm.cpu(), memory_cfg="naive")
        results.append(encode(machine[request["name"]](*decode(request["args"], tensor, shape))))
    if results[0] != results[1]:
        return {"error": "the result rests on memory that was never written"}
    return {"result": results[0], "is_original": number == 0}


def serve():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        with tempfile.TemporaryFile("w+") as reply:
            if os.fork() == 0:
                resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.alarm(SECONDS * 12)
                try:
                    found = answer(json.loads(line))
                except BaseException as error:
                    found = {"error": f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2][:300]}"}
                json.dump(found, reply)
                reply.flush()
                os._exit(0)
            os.wait()
            reply.seek(0)
            print(reply.read() or json.dumps({"error": "the process died, or ran too long"}), file=replies, flush=True)


if __name__ == "__main__":
    import tvm
    import tvm.script
    from tvm import relax

    serve()
