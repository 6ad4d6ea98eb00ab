"""What Relax's operators compute."""

from minitir.codegen.relax.operators import create, elementwise, images, indexing, manipulate, nn, reductions, resize
from minitir.codegen.relax.operators.table import MEANINGS, perform

__all__ = [
    "MEANINGS", "create", "elementwise", "images", "indexing", "manipulate", "nn", "perform", "reductions", "resize",
]  # fmt: skip
