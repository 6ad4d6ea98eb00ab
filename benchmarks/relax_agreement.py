"""Run the corpus's Relax functions on real TVM and on minitir, with the same seeded inputs, and compare the results.

    python benchmarks/relax_agreement.py [PATH...] [--most N]

It takes each distinct function that is fully analysed and has small inputs, in a fixed shuffled order. TVM gets the
author's text, or minitir's printing of it where that text needs the rest of its file. TVM's answers are kept in the
user's cache folder.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import io
import json
import math
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from relax_peer import decode, encode

import minitir
from minitir import api
from minitir.arith import simplify
from minitir.errors import MinitirError
from minitir.inputs import files_in
from minitir.intrinsics.relax.types import symbols
from minitir.ir import Const, Expr, Module, Var, relax, substitute
from minitir.ir.build import integer_value
from minitir.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "minitir-relax-agreement"
PEER_SCRIPT = Path(__file__).with_name("relax_peer.py")
MOST_ELEMENTS = 300_000
SIZES = (8, 16, 4, 12)
# The error allowed, as a share of the largest magnitude in the result. TVM adds up narrow floats in their own type.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 2e-2, "bfloat16": 6e-2}
IMPORTS = (
    "import numpy as np\nimport tvm\nfrom tvm import relax, {0}\nfrom tvm.script import ir as I, relax as R, {0} as T\n"
)


class Sample(NamedTuple):
    origin: str
    function: relax.RelaxFunction
    peer: str
    request: str

    @property
    def key(self) -> str:
        return hashlib.sha256(PEER_SCRIPT.read_bytes() + f"{self.peer} {self.request}".encode()).hexdigest()


class NoInput(Exception):
    """The type of a parameter does not say what to pass, or asks for too much."""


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
            if math.prod(shape) > MOST_ELEMENTS:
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


def original_text(function: relax.RelaxFunction, module: Module | None) -> str:
    """The decorated definition as its author wrote it."""
    lines, start = function.span.source.text.splitlines(), function.span.line - 1
    while start and not re.match(r"\s*@.*ir_module" if module else r"\s*@.*function", lines[start]):
        start -= 1
    margin = re.match(r"\s*", lines[start])[0]
    header = next((at for at in range(start, len(lines)) if re.match(rf"{margin}(def|class) ", lines[at])), start)
    ends = (at for at in range(header + 1, len(lines)) if re.match(rf" {{0,{len(margin)}}}[^\s#)]", lines[at]))
    return textwrap.dedent("\n".join(lines[start : next(ends, len(lines))])) + "\n"


def samples_in(path: str) -> Iterator[Sample]:
    for kernel in api.read(path, Settings()).kernels:
        for function, _, module in (each for instance in kernel.instances[:1] for each in instance.evaluations[:1]):
            if not isinstance(function, relax.RelaxFunction):
                continue
            if any(each.gaps or each.faults for each in (module.functions if module else [function])):
                continue
            random, sizes = np.random.default_rng(0), {}
            try:
                args = [make_input(param.type, sizes, random) for param in function.params]
            except NoInput:
                continue
            is_classic = function.compiler.dialect == "tir"
            scripts = [IMPORTS.format(function.compiler.dialect) + original_text(function, module)]
            scripts.append(str(module or function))
            if not is_classic:
                renamed = {"out_sinfo=": "out_ty=", "sinfo_args=": "ty_args="}
                scripts = [re.sub("|".join(renamed), lambda old, new=renamed: new[old[0]], each) for each in scripts]
            request = {"scripts": scripts, "root": (module or function).name, "name": function.name, "args": args}
            peer = "tvm-classic" if is_classic else "tvm"
            yield Sample(f"{path}:{kernel.span.line}", replace(function, module=module), peer, json.dumps(request))


def distinct_samples(paths: list[str]) -> list[Sample]:
    """Where both releases hold a function, the newer one is taken."""
    found: dict[str, Sample] = {}
    for path in files_in(paths):
        if "R.function" in Path(path).read_text(encoding="utf-8", errors="replace"):
            for sample in samples_in(path):
                function = sample.function
                text = re.sub(
                    r"(?m)^(from|import|class) .*|tirx?|sblock|block|\s", "", str(function.module or function)
                )
                identity = hashlib.sha256(f"{function.name}{text}".encode()).hexdigest()
                if identity not in found or sample.peer == "tvm":
                    found[identity] = sample
    return [found[identity] for identity in sorted(found)]


@cache
def peer_process(name: str) -> subprocess.Popen[str]:
    command = [ROOT / "scripts" / "peer", name, PEER_SCRIPT]
    environment = os.environ | {"TVM_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env=environment)


def ask_tvm(sample: Sample) -> dict[str, Any]:
    path = CACHE / sample.key
    if not path.exists():
        process = peer_process(sample.peer)
        print(sample.request, file=process.stdin, flush=True)
        if not (reply := process.stdout.readline()):
            sys.exit(f"the peer `{sample.peer}` has stopped")
        CACHE.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(reply)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def difference(ours: Any, theirs: Any, tolerance: float) -> str:
    """Empty if the results agree. `tolerance` is that of the narrowest float in the function."""
    if isinstance(theirs, tuple) or (theirs is None and ours == ()):
        if not isinstance(ours, tuple) or len(ours) != len(theirs or ()):
            return f"a {type(ours).__name__} where TVM has a tuple of {len(theirs)}"
        return next(filter(None, (difference(a, b, tolerance) for a, b in zip(ours, theirs or (), strict=True))), "")
    if isinstance(theirs, np.ndarray) != isinstance(ours, np.ndarray):
        return f"a {type(ours).__name__} where TVM has a {type(theirs).__name__}"
    if not isinstance(theirs, np.ndarray):
        return "" if ours == theirs or math.isclose(ours, theirs, rel_tol=1e-6) else f"{ours} where TVM has {theirs}"
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{ours.dtype}{list(ours.shape)} where TVM has {theirs.dtype}{list(theirs.shape)}"
    if "float" in theirs.dtype.name:
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        wrong = ~np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        wrong = ours != theirs
    if not np.any(wrong):
        return ""
    return f"{np.sum(wrong)} of {theirs.size} differ, such as {ours[wrong][0]} where TVM has {theirs[wrong][0]}"


def run_here(sample: Sample) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        return minitir.compile(sample.function)(*decode(json.loads(sample.request)["args"]))


def print_kinds(title: str, items: list[tuple[str, Sample]], most: int) -> None:
    kinds: dict[str, list[tuple[str, Sample]]] = {}
    for reason, sample in items:
        reason = re.sub(r"^\S+:\d+(:\d+)?: ", "", " ".join(reason.split()))
        kinds.setdefault(re.sub(r"\d+|`[^`R][^`]*`", "", reason)[:50], []).append((reason, sample))
    print(f"{title}: {len(items)}")
    for group in sorted(kinds.values(), key=len, reverse=True)[:most]:
        print(f"{len(group):5}  {group[0][0][:200]}\n       {group[0][1].origin}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--most", type=int, default=550, metavar="N", help="take only the first N functions")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="how many kinds of failure to list")
    options = parser.parse_args()
    corpus = options.paths or [
        subprocess.check_output([ROOT / "scripts" / "corpus", name], text=True).strip()
        for name in ("tvm", "tvm-classic")
    ]
    with api.deep_recursion():
        return compare(distinct_samples(corpus), options)


def compare(every: list[Sample], options: argparse.Namespace) -> int:
    samples = every[: options.most]
    failed, stopped, wrong, originals, compared = [], [], [], 0, 0
    for sample in samples:
        reply = ask_tvm(sample)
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
        text = str(sample.function.module or sample.function)
        tolerance = max((share for name, share in TOLERANCES.items() if name in text), default=TOLERANCES["float32"])
        if found := difference(ours, decode(reply["result"]), tolerance):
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
