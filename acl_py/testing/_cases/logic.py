"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import acl_py

from ..._faults.problem import Data, Problem, expect, given, store
from ..._generated.enums import DataType
from ..._values.data_types import Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8
from ._elementwise import broadcast_shapes

_COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
}
_OPERATIONS: dict[str, Any] = {
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "LogicalNot": np.logical_not,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "BitwiseNot": np.invert,
}


def _few_values(draw: Draw, shape: tuple[int, ...], data_type: DataType) -> Data:
    """So that many pairs are equal. The scales are powers of two, so that equal means the same to ACL."""
    real = draw.numbers.integers(-3, 4, shape)
    if draw.hard and data_type is DataType.S32:  # neighbours that F32 cannot tell apart
        return given(real + (2**31 - 4), data_type)
    if draw.hard in ("extremes", "specials") and data_type not in QUANTIZED_8:
        return draw.tensor(shape, data_type)
    if data_type not in QUANTIZED_8:
        return given(real * 80, data_type)
    offset = draw.integer(-20, 20) + 128 * (data_type is DataType.QASYMM8)
    quantization = QuantizationInfo(2.0 ** -draw.integer(0, 4), offset)
    return Data(data_type, values=store(real, data_type, quantization), quantization=quantization)


@case(
    "ElementwiseComparison",
    *_COMPARISONS,
    data_type=(*FLOATS, DataType.U8, DataType.S16, DataType.S32, *QUANTIZED_8),
)
def compare(draw: Draw, data_type: DataType) -> Problem:
    a, b = (_few_values(draw, shape, data_type) for shape in broadcast_shapes(draw))
    name = draw.family if draw.family in _COMPARISONS else draw.choice(list(_COMPARISONS))
    output = expect(255 * _COMPARISONS[name](a.real, b.real), like=a, data_type=DataType.U8)
    return Problem(a, b, output, *[acl_py.ComparisonOperation[name]] * (name != draw.family))


def _flags(draw: Draw, shape: tuple[int, ...]) -> Data:
    """Any value but 0 is true."""
    return given(draw.numbers.integers(1, 256, shape) * draw.numbers.integers(0, 2, shape), DataType.U8)


@case(*_OPERATIONS, rank=(1, 3, 6))
def on_bytes(draw: Draw, rank: int) -> Problem:
    operation = _OPERATIONS[draw.family]
    shapes = [draw.shape(rank, rank)] * operation.nin
    if draw.family in ("LogicalAnd", "LogicalOr") and draw.flag():
        shapes = list(broadcast_shapes(draw))
    inputs = [_flags(draw, shape) for shape in shapes]
    return Problem(*inputs, expect(operation(*(data.stored for data in inputs)), like=inputs[0]))


@case(
    "Select",
    data_type=(*FLOATS, DataType.S8, DataType.S16, DataType.S32, DataType.QASYMM8),
    condition=("elements", "slices"),
)
def select(draw: Draw, data_type: DataType, condition: str) -> Problem:
    data_type = draw.choice([data_type], wild=[data_type, DataType.S64, DataType.QSYMM16])
    shape = draw.shape(1, 6)
    x = draw.tensor(shape, data_type)
    y = draw.tensor(shape, data_type, quantization=x.quantization)
    c = _flags(draw, shape if condition == "elements" else shape[:1])
    chosen = c.stored.reshape(c.stored.shape + (1,) * (len(shape) - c.stored.ndim))
    return Problem(c, x, y, expect(np.where(chosen, x.real, y.real), like=x, rtol=0, atol=0))
