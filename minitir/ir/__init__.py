"""The IR: frozen dataclasses with spans. Relax's nodes are in `minitir.ir.relax`, which loads only when needed."""

from minitir.ir.dtypes import DType as DType
from minitir.ir.nodes import *  # noqa: F403 - its `__all__`
from minitir.ir.traversal import *  # noqa: F403
