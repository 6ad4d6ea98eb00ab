"""`minitir transform`: the script goes to standard output, and all else to standard error."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from minitir import api
from minitir.cli.arguments import add_reading_options
from minitir.cli.operands import given_values, named_input
from minitir.cli.terminal import Style, escaped

_EPILOG = """passes:
  hoist-allocs[:BUFFER=BOUND,..]  move allocations whose size depends on a loop out of the loops
  inline-lets                     substitute lets and mutable scalars, and simplify indices
  wrap-stores[:fragments]         TileLang: put each lone store in T.Parallel(1)
  lift-params                     Relax: move what depends only on the weights into NAME_transform_params
  reorder:BLOCK,LOOP,..           put the loops around a block in this order
  normalize-gemv                  order a matrix-vector block's loops as dynamic, batch, spatial, reduction

exit status:
  0  the script was printed
  1  --verify found different results, or a fault while running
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


def execute(options: Namespace) -> int:
    from minitir.api.transforming import transform_kernels

    settings = api.make_settings(given_values(options.set), None, (), options.compiler, options.arch)
    program = api.read(named_input(options.file), settings)
    script = transform_kernels(api.find_kernels(program, options.kernel, options.file), options.passes)
    for note in script.notes:
        _tell(note)
    print(script.text, end="")
    return 0


def _tell(note: str) -> None:
    print(f"{Style.of(sys.stderr)('note', 'note:')} {escaped(note)}", file=sys.stderr)
