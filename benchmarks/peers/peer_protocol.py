"""How an agreement benchmark talks to a real TVM: one JSON request a line, and a line in answer."""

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


def first_accepted(scripts, root):
    """What the first script that TVM accepts defines as `root`, and that script's number."""
    for number, script in enumerate(scripts):
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            file.write(script)
            file.flush()
            try:
                return runpy.run_path(file.name)[root], number
            except Exception:
                if number == len(scripts) - 1:
                    raise
    raise ValueError("there is no script")


def repeatable(run):
    """The answer from two runs. Fresh memory differs between them, so a result that rests on it does too."""
    results = []
    for filler in (0x55, 0x33):
        ctypes.CDLL(None).mallopt(_M_PERTURB, filler)
        results.append(encode(run()))
    if results[0] != results[1]:
        return {"error": "the result rests on memory that was never written"}
    return {"result": results[0]}


def in_a_fork(work, seconds=SECONDS):
    """The dict that `work` returns, or one with an `error` if it raises, ends its process or takes too long."""
    with tempfile.TemporaryFile("w+") as reply:
        if (child := os.fork()) == 0:
            try:
                resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.alarm(seconds * 12)
                try:
                    found = work()
                except BaseException as error:
                    lines = str(error).strip().splitlines() or [""]
                    gist = lines[0] if lines[0].startswith("error:") else lines[-1]
                    found = {"error": f"{type(error).__name__}: {gist[:300]}"}
                json.dump(found, reply)
                reply.flush()
            finally:
                os._exit(0)
        ending = -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if ending in (signal.SIGKILL, signal.SIGXCPU, signal.SIGALRM):
            return {"error": f"it ran for more than {seconds} seconds", "is_slow": True}
        reply.seek(0)
        return json.loads(reply.read() or '{"error": "the process died"}')


def serve(answer):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        print(json.dumps(in_a_fork(lambda line=line: answer(json.loads(line)))), file=replies, flush=True)
