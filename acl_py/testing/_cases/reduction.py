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
    long = draw.length(0, 40_000)
    shape = list(draw.shape(1, 6 if draw.flag() else 3))
    if long:
        shape = [*shape[:-1][:2], draw.choice([1, 2, 5])]
    axis = draw.integer(0, len(shape) - 1)
    if len(shape) <= 3 and (long or draw.flag()):
        shape[~axis] = long or draw.choice([5, 18, 150])
    return tuple(shape), axis - len(shape) * (negative and draw.flag()), ~axis


def output_quantization(draw: Draw, x: Data, reach: float = 4.0) -> QuantizationInfo:
    """That of the input, or another."""
    return draw.quantization(x.data_type, reach) if draw.flag() else x.quantization


def cancelling(draw: Draw, x: Data) -> dict[str, Any]:
    """For hard floats whose terms may cancel: a tolerance of 1e-4 of the largest, or for F16 1e-2."""
    if not draw.hard or x.data_type not in FLOATS:
        return {}
    largest = float(abs(x.real[np.isfinite(x.real)]).max(initial=0))
    return {"atol": 1e-4 * largest if x.data_type is DataType.F32 else max(1e-2 * largest, 2**-24)}


@case("SoftmaxLayer", "LogSoftmaxLayer", data_type=FLOATS + QUANTIZED_8)
def softmax(draw: Draw, data_type: DataType) -> Problem:
    is_log = draw.family == "LogSoftmaxLayer"
    # CL's axis was unsigned at first.
    shape, axis, numpy_axis = shape_and_axis(draw, negative=draw.backend != "CL" or draw.version >= (20, 11))
    x = draw.tensor(shape, data_type, quantization=draw.quantization(data_type, draw.choice([1, 4, 25])))
    if data_type in FLOATS and draw.hard in ("specials", "long"):  # masks, and a few that stand out
        marks = [-np.inf, np.finfo(x.stored.dtype).min] if draw.hard == "specials" else [17]
        share = 0.3 if draw.hard == "specials" else 1 / shape[numpy_axis]
        x.stored[...] = np.where(
            draw.numbers.random(shape) < share, draw.numbers.choice(marks, shape), x.stored
        )
    beta = draw.choice([1.0, 1.0, 0.5, 2.0], wild=[0.0, -1.0, 30.0])
    scaled = beta * x.real
    largest = scaled.max(numpy_axis, keepdims=True)
    logarithm = scaled - largest - np.log(np.exp(scaled - largest).sum(numpy_axis, keepdims=True))
    # Beside an infinite largest value, a logarithm is -inf or NaN as one looks at it.
    fields: dict[str, Any] = {"defined": np.broadcast_to(~np.isinf(largest), shape)} if is_log else {}
    if draw.hard and data_type is DataType.F32:  # not in proportion to a mask
        fields["atol"] = 1e-4 if is_log else 1e-9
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
        reach, hard = 0.2 if max(shape) < 1000 else 0.01, draw.tensor(shape, data_type).stored
        factors = draw.numbers.uniform(1 - reach, 1 + reach, shape) * draw.numbers.choice([-1, 1], shape)
        return given(np.where(np.isfinite(hard), factors, hard), data_type)
    if data_type is DataType.S32 and draw.hard == "extremes" and draw.flag():
        return draw.tensor(shape, data_type)  # an overflow saturates, or is refused
    if op == "PROD" and data_type is DataType.S32:
        doubles = min(0.04, 6 / max(shape))
        return given(draw.numbers.choice([-1, 1, 2], shape, p=[0.5, 0.5 - doubles, doubles]), data_type)
    if data_type is DataType.S32:
        room = 2**31 // max(*shape, 256)
        limit = {"SUM": room, "MEAN_SUM": room, "SUM_SQUARE": int(room**0.5)}.get(op, 2**31) - 1
        return draw.tensor(shape, data_type, 0 if op == "MEAN_SUM" else -limit, limit)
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
        if op in ("SUM", "MEAN_SUM"):
            tolerance |= cancelling(draw, x)
        if data_type is DataType.S32:  # in floats, as 64 bits would wrap too; a mean is truncated
            result = np.trunc(_REDUCTIONS[op](x.real * 1.0, axis=numpy_axis, keepdims=keep_dims))
        if data_type not in FLOATS:
            result = np.nan_to_num(result)  # an overflowing product, times 0
        y = expect(result, like=x, quantization=output_quantization(draw, x, 16), **tolerance)
    return Problem(x, y, axis, ReductionOperation[op], keep_dims)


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
    shape, first, _ = shape_and_axis(draw, negative=False)
    x, rank = draw.tensor(shape, data_type), len(shape)
    axes = list(dict.fromkeys([first, *(draw.integer(0, rank - 1) for _ in range(draw.integer(0, 3)))]))
    mean = x.real.mean(tuple(~axis for axis in axes), keepdims=keep_dims)
    y = expect(mean, like=x, quantization=output_quantization(draw, x, 2), **cancelling(draw, x))
    return Problem(x, [axis - rank * draw.flag() for axis in axes], keep_dims, y)
