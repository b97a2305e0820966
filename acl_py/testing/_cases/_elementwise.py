"""What the cases of element-wise layers share."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._faults.problem import Data, expect
from ..._generated.enums import ConvertPolicy, DataType
from ..._values.data_types import QUANTIZED, STORAGE, Array
from .._draw import Draw
from ._common import LAYOUTS


def broadcast_shapes(draw: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Two shapes that broadcast: the same, or with sizes of 1 or fewer dimensions on either side."""
    full = draw.shape(1, 6)
    if draw.integer(0, 2) == 0:
        return full, full
    sides = [draw.integer(0, 2) for _ in full]
    first, second = (
        tuple(1 if side == own else size for size, side in zip(full, sides, strict=True)) for own in (0, 1)
    )
    second = second[draw.integer(0, 1) * draw.integer(0, len(full) - 1) :]
    return (first, second) if draw.flag() else (second, first)


def pair(draw: Draw, data_type: DataType, low: float | None = None, high: float | None = None) -> list[Data]:
    layout = draw.choice(LAYOUTS)
    return [draw.tensor(shape, data_type, low, high, layout=layout) for shape in broadcast_shapes(draw)]


def result(
    draw: Draw,
    real: Array,
    like: Data,
    policy: ConvertPolicy = ConvertPolicy.SATURATE,
    reach: float = 4.0,
    **fields: Any,
) -> Data:
    """An output with a quantization of its own. A plain integer that is out of range follows `policy`."""
    data_type = fields.setdefault("data_type", like.data_type)
    if policy is ConvertPolicy.WRAP and data_type not in QUANTIZED and np.issubdtype(real.dtype, np.integer):
        real = real.astype(STORAGE[data_type])
    if data_type is DataType.F32:  # however large the other values are
        fields["atol"] = fields.get("atol") or 1e-5
    return expect(real, like=like, quantization=draw.quantization(data_type, reach), **fields)


def floats_within(draw: Draw, shape: tuple[int, ...], data_type: DataType, low: float, high: float) -> Data:
    """A hard problem has no bounds."""
    return draw.tensor(shape, data_type, *(() if draw.hard else (low, high)))


def closely(real: Array, like: Data) -> Data:
    """A float output whose small values must be right too, however large the others are."""
    return expect(real, like=like, atol=1e-2 if like.data_type is DataType.F16 else 1e-5)
