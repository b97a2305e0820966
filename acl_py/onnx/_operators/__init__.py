"""ONNX's operators. Each is one function, for constants and for data."""

from . import (
    attention,
    constants,
    elementwise,
    images,
    indexing,
    microsoft,
    moving,
    products,
    quantized,
    recurrent,
    reducing,
    resize,
)
from .table import OPERATORS

__all__ = [
    "OPERATORS", "attention", "constants", "elementwise", "images", "indexing", "microsoft", "moving",
    "products", "quantized", "recurrent", "reducing", "resize",
]  # fmt: skip
