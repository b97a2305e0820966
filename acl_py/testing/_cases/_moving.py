"""What the cases of layers that only move elements share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._faults.problem import Data
from ..._generated.enums import DataLayout, DataType
from ..._values.data_types import STORAGE, Array
from .._draw import Draw
from ._common import LAYOUTS

# One type of each size and family. A wild draw takes any.
TYPES = (DataType.F32, DataType.F16, DataType.S16, DataType.U8, DataType.QASYMM8_SIGNED)
WIDE_TYPES = (*TYPES, DataType.S64)


def any_type(draw: Draw, data_type: DataType) -> DataType:
    others = [kind for kind in STORAGE if kind.name not in ("SIZET", "QSYMM8_PER_CHANNEL")]
    return draw.choice([data_type], wild=others)


def elements(draw: Draw, data_type: DataType, shape: Sequence[int] | None = None) -> Data:
    """An input of up to six dimensions, with a layout that the layer should ignore."""
    layout = draw.choice(LAYOUTS, wild=[one for one in DataLayout if one is not DataLayout.UNKNOWN])
    shape = shape or draw.shape(1, 6)
    if draw.hard == "long":  # with all its other dimensions, it would be millions of elements
        shape = [size if size > 3 or axis >= len(shape) - 2 else 1 for axis, size in enumerate(shape)]
    return draw.tensor(shape, any_type(draw, data_type), layout=layout)


def moved(stored: Array, like: Data, **fields: Any) -> Data:
    """An output that holds exactly these stored values."""
    return Data(
        like.data_type,
        expected=np.atleast_1d(stored),
        layout=like.layout,
        quantization=like.quantization,
        rtol=0,
        atol=0,
        **fields,
    )


def either_sign(draw: Draw, axis: int, rank: int) -> int:
    """ACL's index of NumPy's `axis`, counted from one end or the other."""
    return rank - 1 - axis - rank * draw.flag()
