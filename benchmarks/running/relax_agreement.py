"""Run the corpus's Relax functions on real TVM and on minitir, with the same seeded inputs, and compare the results.

    python -m benchmarks.running.relax_agreement [PATH...] [--most N]

It takes each distinct function that is fully analysed and has small inputs, in a fixed shuffled order. TVM gets the
author's text, or minitir's printing of it where that text needs the rest of its file. TVM's answers are kept in the
user's cache folder.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import minitir
from benchmarks.peers.peer_protocol import decode, encode
from benchmarks.support.peer_samples import (
    MAX_ELEMENTS,
    SIZES,
    NoInput,
    Sample,
    ask_tvm,
    command_line,
    difference,
    distinct,
    functions_in,
    print_kinds,
    tvm_corpus,
)
from minitir import api
from minitir.arith import simplify
from minitir.diagnostics.errors import MinitirError
from minitir.intrinsics.relax.types import symbols
from minitir.ir import Const, Expr, Var, relax, substitute
from minitir.ir.build import integer_value


def make_input(found: relax.Type, sizes: dict[Var, Expr], random: np.random.Generator) -> Any:
    def size(expr: Expr) -> int:
        for var in symbols(expr):
            sizes.setdefault(var, Const(var.dtype, SIZES[len(sizes) % len(SIZES)]))
        if (value := integer_value(simplify(substitute(expr, sizes)))) is None or value < 0:
            raise NoInput
        return value

    match found:
        case relax.TupleType(fields=fields):
            return [make_input(field, sizes, random) for field in fields]
        case relax.TensorType() | relax.ShapeType():
            shape = [4] * (found.ndim or 1) if found.shape is None else list(map(size, found.shape))
            if isinstance(found, relax.ShapeType):
                return {"sizes": shape}
            if math.prod(shape) > MAX_ELEMENTS:
                raise NoInput
            dtype = str(found.dtype) if found.dtype.is_certain else "float32"
            if found.dtype.kind in ("int", "uint", "bool"):
                data = random.integers(*((0, 2) if dtype == "bool" else (1, 4)), shape)
            else:
                data = random.uniform(-1, 2, shape)
            try:
                return encode(np.asarray(data).astype(dtype))
            except TypeError:
                raise NoInput from None
        case relax.PrimType(dtype=dtype, value=value):
            return 1.5 if dtype.is_float else True if dtype.kind == "bool" else size(value) if value else 3
    raise NoInput


def samples_in(paths: list[str]) -> Iterator[Sample]:
    """Where both releases hold a function, the newer one is taken."""
    functions = (each for each in functions_in(paths, "R.function") if isinstance(each, relax.RelaxFunction))
    for function in distinct(functions, lambda _: "tirx"):
        random, sizes = np.random.default_rng(0), {}
        with contextlib.suppress(NoInput):
            yield Sample(function, [make_input(param.type, sizes, random) for param in function.params])


def run_here(sample: Sample) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        return minitir.compile(sample.function)(*decode(sample.args))


def main() -> int:
    options = command_line(__doc__, most=550).parse_args()
    with api.deep_recursion():
        return compare(list(samples_in(options.paths or tvm_corpus())), options)


def compare(every: list[Sample], options: argparse.Namespace) -> int:
    samples = every[: options.most]
    failed, stopped, wrong, originals, compared = [], [], [], 0, 0
    for sample in samples:
        reply = ask_tvm(sample, "relax_peer.py")
        if "error" in reply:
            failed.append((reply["error"], sample))
            continue
        try:
            ours = run_here(sample)
        except MinitirError as error:
            stopped.append((str(error), sample))
            continue
        except Exception as error:  # A fault in minitir is a disagreement, and the rest still run.
            compared += 1
            wrong.append(f"  {sample.origin} ({sample.peer}): minitir crashed: {error!r:.200}")
            continue
        compared += 1
        originals += reply["is_original"]
        if found := difference(ours, decode(reply["result"]), sample.tolerance):
            wrong.append(f"  {sample.origin} ({sample.peer}): {found}")
    ran = compared + len(stopped)
    print(f"Tried: {len(samples)} of {len(every)}\nTVM ran: {ran}")
    print(f"Of those, minitir ran: {compared} ({compared / max(ran, 1):.1%}); TVM had the author's text of {originals}")
    print(f"Agree: {compared - len(wrong)} of {compared}", *wrong, sep="\n")
    print_kinds("Stopped here", stopped, options.top)
    print_kinds("Not run by TVM", failed, options.top // 2)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
