"""Have real TVM run a kernel as its author wrote it, and the script that a pass prints, and compare the results.

    python -m benchmarks.rewriting.passes_in_tvm [PATH...] [--most N] [--random N]

It takes the corpus functions that agreement.py does, first those that a pass changes; one that none changes tests the
printer alone. It also makes random kernels for `inline-lets`, whose inputs overflow, cancel and are NaN, since that is
where TVM's simplifier departs from the text. The results must be equal, unless the pass notes that they may round.

LLVM's own optimizer is off. What it makes of an overflow changes with any unrelated statement.
"""

from __future__ import annotations

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

import minitir
from benchmarks.peers.peer_protocol import decode, encode
from benchmarks.rewriting.passes import PASSES, spelt_out
from benchmarks.running.agreement import samples_among
from benchmarks.support.peer_samples import Sample, ask_tvm, command_line, difference, functions_in, tvm_corpus
from minitir import api, ir
from minitir.api.transforming import Transformed, apply_passes
from minitir.project.settings import Settings

ROWS, COLUMNS = 12, 64  # Each row of a random kernel's output has its own inputs and lets.
DTYPES = ("int32", "uint32", "int64", "uint64", "int8", "uint8", "int16", "float32", "float64", "float16")
SHARED_FORMS = (
    "({a} + {b})", "({a} - {b})", "({a} * {b})", "({a} * {k})", "({a} + {k})", "T.min({a}, {b})", "T.max({a}, {k})",
    "T.if_then_else({a} < {b}, {a}, {k})", "T.if_then_else({a} == {b}, {k}, {b})", "T.Select({a} != {b}, {a}, {k})",
    "T.if_then_else(not {a} <= {k}, {a}, {b})",
    'T.Cast("{dtype}", T.Cast("{wide}", {a}) * T.{wide}(3) {by} T.{wide}(4))',
)  # fmt: skip
INTEGER_FORMS = ("({a} // {k})", "({a} % {k})", "({a} << 3)", "({a} >> 3)", "({a} & {b})", "T.truncdiv({a}, {k})")
FLOAT_FORMS = ("({a} / {k})", "({a} / {b})", "(-{a})", "T.abs({a})")


class Written(Sample):
    """TVM gets the author's text alone."""

    script = 0

    @property
    def request(self) -> str:
        request = json.loads(super().request)
        scripts, target = [request["scripts"][self.script]], {"kind": "llvm", "opt-level": 0}
        return json.dumps({**request, "scripts": scripts, "target": target})


class Printed(Written):
    script = 1


def random_row(chance: random.Random, dtype: str, row: int, annotations: tuple[str, ...]) -> Iterator[str]:
    is_float = "float" in dtype
    numbers = (0, 0.1, 1, 3, 7) if is_float else (2, 3, 7, 16, 100)
    names = [f"A[{row}, i]", f"C[{row}, i]"]

    def constant() -> str:
        return f"T.{dtype}({chance.choice(numbers[1:])})"

    def expression(depth: int) -> str:
        if depth == 0:
            return chance.choice(names + names[2:])
        form = chance.choice(SHARED_FORMS[:3] * 2 + SHARED_FORMS + (FLOAT_FORMS if is_float else INTEGER_FORMS))
        wide, by = ("float64", "/") if is_float else ("uint64" if dtype.startswith("u") else "int64", "//")
        operands = {name: expression(chance.randrange(depth)) for name in "ab"}
        return form.format(**operands, k=constant(), dtype=dtype, wide=wide, by=by)

    for number in range(chance.randint(1, 3)):
        value = f"T.{dtype}({chance.choice(numbers)})" if chance.random() < 0.2 else expression(chance.randrange(2))
        names.append(f"x{row}_{number}")
        yield f"{names[-1]}{chance.choice(annotations)} = {value}"
    yield f"Out[{row}, i] = {expression(2)}"


def extreme_values(chance: random.Random, dtype: str) -> np.ndarray:
    if "float" in dtype:
        choices = [0, 0.1, 1, 3, -7, 1 / 3, 2049, 30001, 1e-3, 1e8, 1e17, np.inf, np.nan]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        choices = [0, 1, 5, 99, low, low + 3, high, high - 2, high // 2 + 9, high // 3, low // 5]
    with np.errstate(over="ignore"):
        return np.array([chance.choice(choices) for _ in range(ROWS * COLUMNS)], dtype).reshape(ROWS, COLUMNS)


def random_sample(seed: int) -> Sample:
    chance, dtype = random.Random(seed), DTYPES[seed % len(DTYPES)]
    dialect, annotations = ("tir", ("",)) if seed % 3 == 0 else ("tirx", ("", "", ": T.let"))
    matrix = f'T.Buffer(({ROWS}, {COLUMNS}), "{dtype}")'
    lines = [
        f"from tvm.script import {dialect} as T",
        "@T.prim_func" if dialect == "tir" else "@T.prim_func(s_tir=True)",
        f"def main(A: {matrix}, C: {matrix}, Out: {matrix}):",
        f"    for i in range({COLUMNS}):",
        *(f"        {line}" for row in range(ROWS) for line in random_row(chance, dtype, row, annotations)),
    ]
    (kernel,) = api.read(api.Pasted("\n".join(lines), f"<seed {seed}>"), Settings()).kernels
    args = extreme_values(chance, dtype), extreme_values(chance, dtype), np.zeros((ROWS, COLUMNS), dtype)
    return Sample(kernel.instances[0].evaluations[0].function, list(map(encode, args)))


def results_of(sample: Sample) -> Iterator[tuple[str, Transformed]]:
    """What each pass changes, or else the function as it is."""
    function, is_changed = sample.function, False
    for name in PASSES:
        with suppress(minitir.MinitirError):
            if (text := spelt_out(name, function)) and (result := apply_passes(function, text)).kernel != function:
                is_changed = True
                yield name, result
    if not is_changed:
        yield "the printer", Transformed(function, function, ())


def outputs(sample: Sample, reply: dict[str, Any]) -> tuple[Any, ...]:
    returned, *changed = decode(reply["result"])
    arrays = (old if new is None else new for old, new in zip(decode(sample.args), changed, strict=True))
    return returned or 0, *arrays


def problem(sample: Sample, result: Transformed) -> str | None:
    """Empty if the results agree, and None if TVM cannot run the author's text."""
    before = ask_tvm(Written(*sample), "tir_peer.py")
    if "error" in before:
        return None
    after = ask_tvm(Printed(result.kernel, sample.args), "tir_peer.py")
    if "error" in after:
        return None if after.get("is_slow") else str(after["error"])
    tolerance = sample.tolerance if any("round" in note for note in result.notes) else 0
    return difference(outputs(sample, after), outputs(sample, before), tolerance)


def main() -> int:
    parser = command_line(__doc__, most=100)
    parser.add_argument("--random", type=int, default=100, metavar="N", help="how many random kernels to make")
    options = parser.parse_args()
    same: Counter[str] = Counter()
    compared: Counter[str] = Counter()
    with api.deep_recursion():
        samples = map(random_sample, range(options.random))
        trials = {"inline-lets, random": [(each, apply_passes(each.function, "inline-lets")) for each in samples]}
        found = functions_in(options.paths or tvm_corpus(), "prim_func") if options.most else ()
        for sample in samples_among([each for each in found if isinstance(each, ir.PrimFunc)]):
            for name, result in results_of(sample):
                trials.setdefault(name, []).append((sample, result))
        for name, group in trials.items():
            for sample, result in islice(group, options.random if name.endswith("random") else options.most):
                if (wrong := problem(sample, result)) is not None:
                    compared[name] += 1
                    same[name] += not wrong
                if wrong:
                    print(f"{name}, {sample.origin} ({sample.peer}): {wrong}", flush=True)
    for name, count in compared.items():
        print(f"{name}: {same[name]} of {count} build and compute the same")
    return int(same.total() != compared.total())


if __name__ == "__main__":
    sys.exit(main())
