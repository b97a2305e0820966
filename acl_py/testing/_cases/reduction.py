"""Softmax, and reductions along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import DataType, ReductionOperation
from ..._values.data_types import Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "SUM": np.sum,
    "MEAN_SUM": np.mean,
    "SUM_SQUARE": lambda x, **options: np.sum(x * x, **options),
    "PROD": np.prod,
    "MIN": np.min,
    "MAX": np.max,
    "ARG_IDX_MIN": np.argmin,
    "ARG_IDX_MAX": np.argmax,
}


def shape_and_axis(draw: Draw, negative: bool = True) -> tuple[tuple[int, ...], int, int]:
    """A shape, and one of its axes as ACL and as NumPy count it."""
    shape = list(draw.shape(1, 6 if draw.flag() else 3))
    axis = draw.integer(0, len(shape) - 1)
    if len(shape) <= 3 and draw.flag():
        shape[~axis] = draw.choice([5, 18, 150])
    return tuple(shape), axis - len(shape) * (negative and draw.flag()), ~axis


def output_quantization(draw: Draw, x: Data, reach: float = 4.0) -> QuantizationInfo:
    """That of the input, or another."""
    return draw.quantization(x.data_type, reach) if draw.flag() else x.quantization


@case("SoftmaxLayer", "LogSoftmaxLayer", data_type=FLOATS + QUANTIZED_8)
def softmax(draw: Draw, data_type: DataType) -> Problem:
    is_log = draw.family == "LogSoftmaxLayer"
    # CL's axis was unsigned at first.
    shape, axis, numpy_axis = shape_and_axis(draw, negative=draw.backend != "CL" or draw.version >= (20, 11))
    x = draw.tensor(shape, data_type, quantization=draw.quantization(data_type, draw.choice([1, 4, 25])))
    beta = draw.choice([1.0, 1.0, 0.5, 2.0], wild=[0.0, -1.0, 30.0])
    scaled = beta * x.real
    logarithm = scaled - np.logaddexp.reduce(scaled, numpy_axis, keepdims=True)
    fields: dict[str, Any] = {}
    if data_type in QUANTIZED_8:
        lowest = int(np.iinfo(x.stored.dtype).min)
        scale, offset = (1 / 16, lowest + 255) if is_log else (1 / 256, lowest)
        fields["quantization"] = QuantizationInfo(scale, offset)
    return Problem(x, expect(logarithm if is_log else np.exp(logarithm), like=x, **fields), beta, axis)


def _terms(draw: Draw, shape: tuple[int, ...], data_type: DataType, op: str) -> Data:
    """Values whose sum or product fits the type, and ties for the searches."""
    if op.startswith("ARG") and draw.flag():
        return given(draw.numbers.integers(1, 9, shape), data_type, quantization=draw.quantization(data_type))
    if op == "PROD" and data_type in FLOATS:
        return given(draw.numbers.uniform(0.8, 1.2, shape) * draw.numbers.choice([-1, 1], shape), data_type)
    if op == "PROD" and data_type is DataType.S32:
        return given(draw.numbers.choice([-1, 1, 2], shape, p=[0.48, 0.48, 0.04]), data_type)
    if data_type is DataType.S32:
        limit = {"SUM": 2**23, "MEAN_SUM": 2**23, "SUM_SQUARE": 2**11}.get(op, 2**31 - 1)
        return draw.tensor(shape, data_type, -limit, limit)
    if op == "PROD":
        return draw.tensor(shape, data_type, quantization=draw.quantization(data_type, 2))
    return draw.tensor(shape, data_type)


def _f16_tolerance(x: Data, terms: int) -> dict[str, Any]:
    """Each partial result is rounded to F16."""
    return {"atol": 0.01 + 0.002 * terms, "rtol": 0.02} if x.data_type is DataType.F16 else {}


@case("ReductionOperation", data_type=(*FLOATS, *QUANTIZED_8, DataType.S32), op=list(_REDUCTIONS))
def reduction(draw: Draw, data_type: DataType, op: str) -> Problem:
    shape, axis, numpy_axis = shape_and_axis(draw, negative=False)
    x, keep_dims = _terms(draw, shape, data_type, op), draw.flag()
    result = _REDUCTIONS[op](x.real, axis=numpy_axis, keepdims=keep_dims)
    if op.startswith("ARG"):
        y = expect(result, like=x, data_type=draw.choice([DataType.S32, DataType.U32]))
    else:
        tolerance = _f16_tolerance(x, shape[numpy_axis]) if "SUM" in op or op == "PROD" else {}
        if data_type is DataType.F32 and op == "SUM":
            tolerance = {"atol": 1e-4}  # up to 150 terms cancel
        y = expect(result, like=x, quantization=output_quantization(draw, x, 16), **tolerance)
    refused = (data_type, op) == (DataType.S32, "MEAN_SUM")
    return Problem(x, y, axis, ReductionOperation[op], keep_dims, may_refuse=refused)


@case("ReductionOperation")
def complex_sum(draw: Draw) -> Problem:
    shape, axis, numpy_axis = shape_and_axis(draw, negative=False)
    values: Array = draw.numbers.uniform(-1, 1, shape) + 1j * draw.numbers.uniform(-1, 1, shape)
    x = given(values, DataType.F32)
    return Problem(x, expect(x.real.sum(numpy_axis, keepdims=True), like=x), axis, ReductionOperation.SUM)


@case("ArgMinMaxLayer", data_type=(*FLOATS, *QUANTIZED_8, DataType.S32), op=("ARG_IDX_MIN", "ARG_IDX_MAX"))
def arg_min_max(draw: Draw, data_type: DataType, op: str) -> Problem:
    shape, axis, numpy_axis = shape_and_axis(draw)
    x = _terms(draw, shape, data_type, op)
    wide = [DataType.S64, DataType.U64] if draw.version >= (23, 8) and not draw.is_32_bit else []
    y = expect(
        _REDUCTIONS[op](x.real, axis=numpy_axis),
        like=x,
        data_type=draw.choice([DataType.S32, DataType.U32, *wide]),
    )
    return Problem(x, axis, y, ReductionOperation[op])


@case("ReduceMean", data_type=FLOATS + QUANTIZED_8, keep_dims=(True, False))
def reduce_mean(draw: Draw, data_type: DataType, keep_dims: bool) -> Problem:
    x = draw.tensor(draw.shape(1, 6), data_type)
    rank = x.stored.ndim
    axes = list(dict.fromkeys(draw.integer(0, rank - 1) for _ in range(draw.integer(1, 4))))
    mean = x.real.mean(tuple(~axis for axis in axes), keepdims=keep_dims)
    y = expect(mean, like=x, quantization=output_quantization(draw, x, 2))
    return Problem(x, [axis - rank * draw.flag() for axis in axes], keep_dims, y)
