"""What lowering has built of a Relax function so far."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from minitir import ir
from minitir.diagnostics.findings import Label
from minitir.diagnostics.source import Span
from minitir.ir import relax
from minitir.parser.lower.compiler_detection import Reading
from minitir.parser.lower.convert import Convertible
from minitir.parser.lower.recorder import Recorder

UNSUPPORTED = "unsupported-construct"
FrameKind = Literal["function", "dataflow", "arm"]


class Wrapped(Convertible):
    """A node of Relax, as the evaluator holds it. `values.py` gives it Python's operators."""

    node: relax.Value


class Frame:
    """An open function body, dataflow block or arm of an `if`."""

    def __init__(self, kind: FrameKind, span: Span) -> None:
        self.kind = kind
        self.span = span
        self.body: list[relax.Binding] = []
        self.outputs: list[relax.Variable] = []
        self.closed_at: Span | None = None  # The `R.output` of a dataflow block.
        self.may_export_all = False  # Whether a statement that could not be read may have been meant as that.
        self.attrs: list[tuple[str, ir.Argument]] = []
        self.result: relax.Value | None = None


class Graph(Recorder):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self.frames: list[Frame] = []
        # In TVM 0.27 a scalar variable is also a symbolic size. Its name stands for the size, which maps back here.
        self.has_plain_scalars = reading.semantics.has_plain_sizes
        self.scalars: dict[ir.Var, relax.Variable] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def function(self) -> Frame:
        return next(frame for frame in reversed(self.frames) if frame.kind == "function")

    @contextmanager
    def inside(self, kind: FrameKind, span: Span) -> Iterator[Frame]:
        self.frames.append(Frame(kind, span))
        try:
            yield self.frame
        finally:
            self.frames.pop()

    def add(self, binding: relax.Binding) -> None:
        if output := self.frame.closed_at:
            self.frame.closed_at = None
            message = "nothing can be bound in a dataflow block after its `R.output`"
            self.fault(
                UNSUPPORTED, binding.span, message, "move `R.output` to the end", Label(output, "the block ends here")
            )
        self.frame.body.append(binding)
