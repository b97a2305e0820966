"""TFLite's operators, on real values. Each is one function, for constants and for data."""

from . import elementwise, images, indexing, moving, products, recurrent, reducing
from .table import OPERATORS

__all__ = ["OPERATORS", "elementwise", "images", "indexing", "moving", "products", "recurrent", "reducing"]
