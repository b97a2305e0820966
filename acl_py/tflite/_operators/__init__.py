"""TFLite's operators, on real values. Each is one function, for constants and for data."""

from . import detection, elementwise, images, indexing, moving, products, recurrent, reducing
from .table import OPERATORS

__all__ = [
    "OPERATORS", "detection", "elementwise", "images", "indexing", "moving", "products", "recurrent",
    "reducing",
]  # fmt: skip

OPERATORS.mark_as_keeping_sizes(
    "ADD", "CONCATENATION", "EXPAND_DIMS", "MUL", "PACK", "RESHAPE", "SQUEEZE", "SUB"
)
