"""What Relax's operators compute."""

from minitir.runtime.relax.operators import create, elementwise, images, indexing, manipulate, nn, reductions, resize
from minitir.runtime.relax.operators.table import IMPLEMENTATIONS, perform

__all__ = [
    "IMPLEMENTATIONS", "create", "elementwise", "images", "indexing", "manipulate", "nn", "perform", "reductions",
    "resize",
]  # fmt: skip
