"""Plain values: data types, shapes, infos, option structs, and the signatures that check arguments."""

# Pickles of 0.1.0 look for these here.
from .scalars import PixelValue, QuantizationInfo, Status, UniformQuantizationInfo

__all__ = ["PixelValue", "QuantizationInfo", "Status", "UniformQuantizationInfo"]
