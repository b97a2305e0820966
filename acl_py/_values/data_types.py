"""ACL's data types and image formats in NumPy's terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._generated.enums import DataType

Array = np.ndarray[Any, np.dtype[Any]]

_STORAGE = {
    "U8": "u1", "S8": "i1", "U16": "u2", "S16": "i2", "U32": "u4", "S32": "i4", "U64": "u8", "S64": "i8",
    "F16": "f2", "F32": "f4", "F64": "f8", "SIZET": "uintp",
    "BFLOAT16": "u2",  # NumPy has no such type, so arrays hold the bits
    "QASYMM8": "u1", "QASYMM8_SIGNED": "i1", "QSYMM8": "i1", "QSYMM8_PER_CHANNEL": "i1",
    "QASYMM16": "u2", "QSYMM16": "i2",
}  # fmt: skip
STORAGE: dict[DataType, np.dtype[Any]] = {
    kind: np.dtype(_STORAGE[kind.name]) for kind in DataType if kind.name in _STORAGE
}
# NumPy's type -> the first, and so unquantized, ACL type that it stores.
PLAIN = {STORAGE[DataType[name]]: DataType[name] for name in reversed(_STORAGE)}
QUANTIZED = frozenset(kind for kind in DataType if kind.name.startswith("Q"))
QUANTIZED_FOR = {
    STORAGE[kind]: kind
    for kind in (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QASYMM16, DataType.QSYMM16)
}
# Formats of several U8 channels in one plane. Any other is planar, or has the name of a data type.
FORMAT_CHANNELS = {"UV88": 2, "YUYV422": 2, "UYVY422": 2, "RGB888": 3, "RGBA8888": 4}
FLOATS = (DataType.F32, DataType.F16)
LARGEST_F32 = (2 - 2**-23) * 2.0**127
LARGEST_F16 = 65504
