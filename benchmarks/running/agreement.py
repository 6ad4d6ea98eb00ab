"""Run the corpus's PrimFuncs on real TVM and on minitir, with the same seeded inputs, and compare the results.

    python -m benchmarks.running.agreement [PATH...] [--most N] [--part tvm|twins]

It takes each distinct function that is fully analysed, binds no GPU threads, stores or returns something, and has small
inputs, in a fixed shuffled order. TVM gets the author's text, or minitir's printing of it where that text needs the
rest of its file. TVM's answers are kept in the user's cache folder. The sanitizer is on; a run that it stops has no
defined result, so it is counted apart.

TVM cannot run a function that is scheduled for a GPU. Where a test holds one beside the function that it was made
from, the second part runs both in minitir, and compares those.
"""

from __future__ import annotations

import contextlib
import gc
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import minitir
from benchmarks.peers.peer_protocol import decode, encode, in_a_fork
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
from benchmarks.support.places import ROOT
from minitir import api, ir
from minitir.diagnostics.errors import MinitirError
from minitir.diagnostics.faults import KernelFault
from minitir.runtime.kernel_runner import parameter_names
from minitir.runtime.signature import Signature
from minitir.runtime.sizes import variables_in
from minitir.runtime.validation.roles import index_buffers
from minitir.runtime.validation.samples import fill

SECONDS = 40  # Of CPU time, for one run here.
MAX_TWIN_ELEMENTS = 20_000_000  # In one buffer.
MAX_TWIN_TURNS = 20_000_000  # Of one statement.


def make_inputs(function: ir.PrimFunc, most_elements: int) -> list[Any]:
    """Outputs start out random too, so that a stray store shows, and so does a missing one."""
    signature, steering = Signature(function), index_buffers(function)
    shapes = [buffer.shape for buffer in signature.buffers]
    names = dict.fromkeys([*variables_in(tuple(shapes)), *signature.scalars])
    scalars = {var: SIZES[at % len(SIZES)] for at, var in enumerate(names) if var.dtype.is_integer}
    scalars |= {var: 1.5 if var.dtype.is_float else True for var in names if var not in scalars}
    layouts = signature.bind({}, signature.solve({}, scalars), ()).layouts
    if any(var.host for var in signature.variables) or any(
        math.prod(n.shape) > most_elements for n in layouts.values()
    ):
        raise NoInput

    def make(position: int, param: ir.Buffer | ir.Var) -> Any:
        if isinstance(param, ir.Buffer):
            return fill(layouts[param].zeros(), 0, str(position), param in steering)
        if param not in scalars:
            raise NoInput
        return scalars[param]

    return [make(*each) for each in enumerate(function.params)]


def has_effect(function: ir.PrimFunc) -> bool:
    """Many of TVM's tests hold a function that only declares things, on which any two runners agree."""
    views = any(isinstance(node, ir.View) for node in ir.walk(function.body))
    return any(
        isinstance(node, ir.Return | ir.FunctionCall)
        or (isinstance(node, ir.Store) and (views or node.buffer in function.params))
        or (isinstance(node, ir.Call) and "call" in node.op)
        for node in ir.walk(function.body)
    )


def is_thread_bound(function: ir.PrimFunc) -> bool:
    return any(isinstance(node, ir.For) and "Idx" in node.thread for node in ir.walk(function.body))


def alone(function: ir.PrimFunc) -> ir.PrimFunc:
    """Without its module, unless it calls into that."""
    calls = any(isinstance(node, ir.FunctionCall) for node in ir.walk(function.body))
    return function if calls else replace(function, module=None)


def samples_among(functions: Sequence[ir.PrimFunc]) -> Iterator[Sample]:
    """Where both releases hold a function, each gets half."""
    wanted = (alone(each) for each in functions if has_effect(each) and not is_thread_bound(each))
    for function in distinct(wanted, lambda identity: ("tir", "tirx")[identity % 2]):
        with contextlib.suppress(NoInput, MinitirError):
            yield Sample(function, [encode(each) for each in make_inputs(function, MAX_ELEMENTS)])


def results_here(function: ir.PrimFunc, args: Sequence[Any]) -> tuple[Any, ...]:
    """What it returns, and then its arguments as it leaves them."""
    given = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
    return minitir.compile(function, jobs=1)(*given), *given


class Outcome(NamedTuple):
    kind: str  # `agrees`, `differs`, `refused`, `faulty` or `slow`.
    reason: str


def judged(differs: Any) -> Outcome:
    """Runs `differs` in a process of its own, since a fault in minitir may end it."""

    def work() -> dict[str, Any]:
        try:
            found = differs()
        except KernelFault as fault:
            where = fault.diagnostic
            return {"outcome": ("faulty", f"{where.rule}: {where.message} (line {where.span.line})")}
        except MinitirError as error:
            return {"outcome": ("refused", str(error))}
        return {"outcome": ("differs" if found else "agrees", found)}

    reply = in_a_fork(work, SECONDS)
    if "error" in reply:
        return Outcome("slow" if reply.get("is_slow") else "differs", f"minitir failed: {reply['error']}")
    return Outcome(*reply["outcome"])


def first_difference(sample: Sample, ours: Sequence[Any], theirs: Sequence[Any]) -> str:
    for name, mine, other in zip(("the result", *parameter_names(sample.function)), ours, theirs, strict=True):
        if other is not None and (found := difference(mine, other, sample.tolerance)):
            return f"{name}: {found}"
    return ""


def differs_from_tvm(sample: Sample, result: Any) -> str:
    args, (returned, *changed) = decode(sample.args), decode(result)
    ours = results_here(sample.function, args)
    after = [old if new is None else new for old, new in zip(args, changed, strict=True)]
    returns = any(isinstance(node, ir.Return) for node in ir.walk(sample.function.body))
    return first_difference(sample, ours, (returned if returns else None, *after))


# Scheduled functions and their twins


def label(function: ir.PrimFunc) -> str:
    return (function.module or function).name.lower()


def turns(body: Any, sizes: int = 1) -> int:
    """Roughly how often the busiest statement runs, or how large the largest allocation is."""
    most = sizes
    for node in body:
        extent = (ir.build.integer_value(node.stop) or SIZES[0]) if isinstance(node, ir.For) else 1
        most = max(most, *(turns(getattr(node, part, ()), sizes * extent) for part in ("body", "then", "otherwise")))
    return most


def twins_among(functions: Sequence[ir.PrimFunc]) -> list[tuple[ir.PrimFunc, ir.PrimFunc]]:
    """Neighbours with the same parameters, whose names say that the second is the first after some passes."""

    def parameters(function: ir.PrimFunc) -> list[str]:
        sizes = (map(ir.build.integer_value, getattr(param, "shape", None) or ()) for param in function.params)
        return [f"{param.dtype}{list(shape)}" for param, shape in zip(function.params, sizes, strict=True)]

    originals = {
        after.span: alone(before)
        for before, after in pairwise(functions)
        if is_thread_bound(after) and has_effect(after) and parameters(before) == parameters(after)
        if re.fullmatch(r"before (after|expected)|(\w+) lowered_\2", f"{label(before)} {label(after)}")
    }
    scheduled = distinct((alone(each) for each in functions if each.span in originals), lambda _: "tirx")
    return [(originals[after.span], after) for after in scheduled]


def differs_from_twin(before: ir.PrimFunc, after: ir.PrimFunc) -> str:
    args = make_inputs(before, MAX_TWIN_ELEMENTS)
    return first_difference(Sample(after, []), results_here(after, args), results_here(before, args))


def is_small(function: ir.PrimFunc) -> bool:
    shapes = (param.shape or () for param in function.params if isinstance(param, ir.Buffer))
    sizes = (math.prod(ir.build.integer_value(size) or max(SIZES) for size in shape) for shape in shapes)
    has_pointers = any(param.dtype.kind == "handle" for param in function.params)
    return not has_pointers and max(sizes, default=0) <= MAX_TWIN_ELEMENTS and turns(function.body) <= MAX_TWIN_TURNS


# Reports


class Tally:
    def __init__(self, is_verbose: bool) -> None:
        self.by_kind: dict[str, list[tuple[str, Sample]]] = {}
        self._is_verbose = is_verbose

    def add(self, outcome: Outcome, sample: Sample) -> None:
        self.by_kind.setdefault(outcome.kind, []).append((outcome.reason, sample))
        if self._is_verbose:
            print(outcome.kind, sample.origin, sample.peer, " ".join(outcome.reason.split())[:300], flush=True)

    def of(self, *kinds: str) -> list[tuple[str, Sample]]:
        return [each for kind in kinds for each in self.by_kind.get(kind, ())]

    def report(self, top: int) -> bool:
        """Whether all that were compared agree."""
        wrong, compared = self.of("differs"), self.of("agrees", "differs")
        print(f"Agree: {len(compared) - len(wrong)} of {len(compared)}")
        for reason, sample in wrong:
            print(f"  {sample.origin} ({sample.peer}): {reason}")
        print_kinds("Stopped by the sanitizer", self.of("faulty"), top)
        print_kinds("Refused here, or too slow", self.of("refused", "slow"), top)
        return not wrong


def compare_with_tvm(every: Sequence[Sample], options: Any) -> bool:
    tally, originals = Tally(options.verbose), 0
    for sample in every:
        if "error" in (reply := ask_tvm(sample, "tir_peer.py")):
            tally.add(Outcome("unbuilt", reply["error"]), sample)
        else:
            originals += reply["is_original"]
            tally.add(judged(partial(differs_from_tvm, sample, reply["result"])), sample)
    compared, ran = tally.of("agrees", "differs"), len(tally.of("agrees", "differs", "faulty", "refused", "slow"))
    classic = sum(sample.peer == "tvm-classic" for _, sample in compared)
    print(f"Tried: {len(every)}")
    print(f"TVM ran: {ran}, of which {originals} from the author's text")
    print(f"Of those, minitir ran to the end: {len(compared)} ({len(compared) / max(ran, 1):.1%}), {classic} classic")
    agree = tally.report(options.top)
    print_kinds("Not run by TVM", tally.of("unbuilt"), options.top // 2)
    return agree


def compare_twins(every: Sequence[tuple[ir.PrimFunc, ir.PrimFunc]], options: Any) -> bool:
    tally, small = Tally(options.verbose), [pair for pair in every if all(map(is_small, pair))]
    for before, after in small[: options.most]:
        tally.add(judged(partial(differs_from_twin, before, after)), Sample(after, []))
    print(f"Scheduled functions with a twin: {len(every)}, of which {len(small)} are small enough")
    return tally.report(options.top)


def warm_up() -> None:
    """Numba starts slowly, so it is started once, before the forks."""
    function = minitir.load(ROOT / "examples" / "tir_row_norms.py")
    with TemporaryDirectory() as empty, patch.dict(os.environ, MINITIR_CACHE_DIR=empty):
        results_here(function, make_inputs(function, MAX_ELEMENTS))


def main() -> int:
    parser = command_line(__doc__, most=1000)
    parser.add_argument("--part", choices=("tvm", "twins"), help="run only this part")
    parser.add_argument("--verbose", action="store_true", help="print each outcome as it comes")
    options = parser.parse_args()
    warm_up()
    with api.deep_recursion():
        found = functions_in(options.paths or tvm_corpus(), "prim_func")
        functions = [each for each in found if isinstance(each, ir.PrimFunc)]
        gc.freeze()  # Or each fork would copy the corpus, by collecting in it.
        agree = options.part == "twins" or compare_with_tvm(
            list(islice(samples_among(functions), options.most)), options
        )
        agree &= options.part == "tvm" or compare_twins(twins_among(functions), options)
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
