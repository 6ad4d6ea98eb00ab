"""`minitir transform`: the script goes to standard output, and all else to standard error."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from minitir import api
from minitir.cli.arguments import add_reading_options
from minitir.cli.operands import advice, input_paths, named_input, reading_settings
from minitir.cli.terminal import log
from minitir.diagnostics.errors import MinitirError

if TYPE_CHECKING:
    from minitir.api.run_file import Array
    from minitir.api.transforming import Script, Transformed
    from minitir.api.verifying import Verification

_EPILOG = """passes:
  hoist-allocs[:BUFFER=BOUND,..]  move allocations whose size depends on a loop out of the loops
  inline-lets                     substitute lets and mutable scalars, and simplify indices
  wrap-stores[:fragments]         TileLang: put each lone store in T.Parallel(1)
  lift-params                     Relax: move what depends only on the weights into NAME_transform_params
  reorder:BLOCK,LOOP,..           put the loops around a block in this order
  normalize-gemv                  order a GEMV block's loops as dynamic, batch, spatial, reduction

exit status:
  0  the script was printed
  1  --verify found an error in the script, a fault, or results that do not match; no script is printed
  2  a wrong call, an unreadable file, a pass that refuses, or a fault in minitir itself"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("file", metavar="FILE", help="a file, or - for standard input")
    parser.add_argument(
        "kernel", nargs="?", metavar="KERNEL", help="a kernel, factory or module (default: all that a pass fits)"
    )
    parser.add_argument(
        "--pass", dest="passes", action="append", required=True, metavar="NAME[:ARGS]", help="a pass; repeat for more"
    )
    add_reading_options(parser)
    parser.add_argument("--verify", action="store_true", help="run each kernel before and after, and compare")
    parser.add_argument(
        "--input", action="append", default=[], metavar="NAME=FILE.npy", help="an array for --verify (default: random)"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of the random inputs (default: 0)")


def execute(options: Namespace) -> int:
    from minitir.api.transforming import transform_kernels

    if not options.verify and (options.input or options.seed is not None):
        raise MinitirError("`--input` and `--seed` need `--verify`")
    settings = reading_settings(options)
    # The script keeps its signature: a value for a symbolic size or a scalar argument is only for `--verify`.
    program = api.read(named_input(options.file), settings._replace(keeps_variables=True))
    script = transform_kernels(api.find_kernels(program, options.kernel, options.file), options.passes)
    for note in script.notes:
        log("note", note)
    if options.verify and not _verified(script, settings.values, options):
        return 1
    print(script.text, end="")
    return 0


def _verified(script: Script, values: Mapping[str, object], options: Namespace) -> bool:
    from minitir.api.running import needing_extra

    with needing_extra(), api.deep_recursion():
        from minitir.api import run_file, verifying
        from minitir.api.reading_back import FaultyScript, read_back

        try:
            results = read_back(script)
        except FaultyScript as flaw:
            log("error", f"the script cannot be verified, since it has an error: {flaw}")
            return False
        arrays = {name: run_file.files.load(path, name) for name, path in input_paths(options.input).items()}
        is_same = True
        for result, own in zip(results, _arrays_by_kernel(arrays, results), strict=True):
            name = result.kernel.name
            if result.kernel == result.original and result.prelude is None:
                log("note", f"`{name}` is unchanged, so it is not run")
                continue
            with run_file.asking_for_values(run_file.Chosen(result.original, values=values), advice):
                checked = verifying.verify(result, run_file.Given(own, values, options.seed or 0, from_files=True))
            for line in _describe(name, checked):
                log("note" if checked.is_same else "error", line)
            is_same &= checked.is_same
    return is_same


def _arrays_by_kernel(arrays: Mapping[str, Array], results: Sequence[Transformed]) -> list[dict[str, Array]]:
    """The arrays for each kernel. One that none of them names goes to all, and is then reported."""
    names = [{param.name for param in getattr(result.original, "params", ())} for result in results]
    return [{key: x for key, x in arrays.items() if key in own or key not in set().union(*names)} for own in names]


def _describe(name: str, checked: Verification) -> Iterator[str]:
    sizes = ", ".join(f"{size}={value}" for size, value in checked.sizes.items())
    setting = f" with {sizes}" if sizes else ""
    if checked.fault_before:
        yield f"`{name}` cannot be verified, since it faults{setting} before any pass: {checked.fault_before}"
        yield "if random inputs do not suit it, give it others with `--input` and `--set`"
    elif checked.fault_after:
        yield f"`{name}` faults{setting} only after the passes: {checked.fault_after}"
    elif not checked.comparisons:
        yield f"`{name}` cannot be verified, since it writes no array"
    elif not checked.is_same:
        how = "computes something else" if checked.differs else "cannot be verified"
        yield f"`{name}` {how}{setting} after the passes; the reference is the kernel as it was"
        yield from (line for each in checked.comparisons if not each.matches for line in str(each).split("\n"))
    else:
        error = max((each.largest_error for each in checked.comparisons), default=0)
        arrays = ", ".join(f"`{each.name}`" for each in checked.comparisons)
        nans = sum(each.not_numbers for each in checked.comparisons)
        how = f"to within {error:.2g}" if error else "exactly"
        yield f"verified: `{name}` computes the same{setting}, {how} ({arrays}{f'; {nans:,} NaN' if nans else ''})"
