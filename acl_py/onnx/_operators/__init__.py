"""ONNX's operators. Each is one function, for constants and for data."""

from . import (
    attention,
    constants,
    control,
    detection,
    elementwise,
    images,
    indexing,
    moving,
    products,
    quantized,
    random,
    recurrent,
    reducing,
    resize,
)
from .table import OPERATORS

__all__ = [
    "OPERATORS", "attention", "constants", "elementwise", "images", "indexing", "moving", "products",
    "quantized", "recurrent", "reducing", "resize", "control", "detection", "random",
]  # fmt: skip

OPERATORS.mark_as_keeping_sizes("Add", "Concat", "Identity", "Mul", "Reshape", "Squeeze", "Sub", "Unsqueeze")
