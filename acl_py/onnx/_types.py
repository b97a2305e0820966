"""ONNX's numbers for the types of elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.types import require

FLOAT = 1
DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
}  # fmt: skip


def dtype_of(number: int) -> np.dtype[Any]:
    require(number in DTYPES, f"ACL does not compute in ONNX's type number {number}")
    return np.dtype(DTYPES[number])


def number_of(dtype: np.dtype[Any]) -> int:
    return next(number for number, name in DTYPES.items() if name == dtype.name)
