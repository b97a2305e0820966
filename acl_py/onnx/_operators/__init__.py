"""ONNX's operators. Each is one function, for constants and for data."""

from . import (
    attention,
    bits,
    constants,
    elementwise,
    images,
    indexing,
    microsoft,
    moving,
    old,
    products,
    quantized,
    recurrent,
    reducing,
    resize,
    sampling,
    signals,
)
from .table import OPERATORS

__all__ = [
    "OPERATORS", "attention", "bits", "constants", "elementwise", "images", "indexing", "microsoft", "moving",
    "old", "products", "quantized", "recurrent", "reducing", "resize", "sampling", "signals",
]  # fmt: skip
