"""ONNX's operators. Each is one function, for constants and for data."""

from . import (
    attention,
    bits,
    constants,
    control,
    detection,
    elementwise,
    images,
    indexing,
    microsoft,
    moving,
    old,
    products,
    quantized,
    random,
    recurrent,
    reducing,
    resize,
    sampling,
    signals,
)
from .table import OPERATORS

__all__ = [
    "OPERATORS", "attention", "bits", "constants", "control", "detection", "elementwise", "images",
    "indexing", "microsoft", "moving", "old", "products", "quantized", "random", "recurrent", "reducing",
    "resize", "sampling", "signals",
]  # fmt: skip

OPERATORS.mark_as_keeping_sizes("Add", "Concat", "Identity", "Mul", "Reshape", "Squeeze", "Sub", "Unsqueeze")
