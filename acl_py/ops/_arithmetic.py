"""Elementwise arithmetic on two values, with NumPy's broadcasting."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._generated.enums import ConvertPolicy, RoundingPolicy
from .._graph.value import (
    OUT,
    Result,
    Value,
    as_complex,
    as_real,
    compute,
    inverse,
    is_constant,
    permuted,
    reshaped,
)
from ..errors import ValidationError
from ._common import is_quantized, require, require_floats, result_for
from ._eager import Data, op
from ._shape import pad


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValidationError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def combine(family: str, a: Value, b: Value, result: Result = OUT, *options: Any) -> Value:
    require(
        a.dtype == b.dtype and is_quantized(a) == is_quantized(b),
        "both operands must have the same type; convert one with astype, ops.quantize or ops.dequantize",
    )
    shape = broadcast(a.shape, b.shape)
    a, b = (reshaped(x, (1,) * (len(shape) - x.ndim) + x.shape) for x in (a, b))
    # The operand that costs most to move stays as it lies. An input of the pipeline gives way to a result.
    order = max((a, b), key=lambda x: (not is_constant(x), x.size, x.order != tuple(range(x.ndim)))).order
    y = compute(family, permuted(a, order), permuted(b, order), result, *options)
    return permuted(reshaped(y, [shape[axis] for axis in order]), inverse(order))


def _is_complex(*values: Value) -> bool:
    return any(x.dtype.kind == "c" for x in values)


def _parts(x: Value) -> Value:
    """Real and imaginary parts along a last axis."""
    if _is_complex(x):
        return as_real(x)
    require_floats(x)
    parts: Value = pad(reshaped(x, (*x.shape, 1)), (0, 1))
    return parts


def _overflow(x: Value) -> ConvertPolicy:
    return ConvertPolicy.WRAP if x.dtype.kind in "iu" and not is_quantized(x) else ConvertPolicy.SATURATE


def _sum(family: str, a: Value, b: Value, result: Result) -> Value:
    if _is_complex(a, b):
        broadcast(a.shape, b.shape)
        return as_complex(_sum(family, _parts(a), _parts(b), result))
    return combine(family, a, b, result, _overflow(a))


@op("input", "other")
def add(input: Data, other: Data, *, scale: float | None = None, zero_point: int = 0) -> Data:
    """input + other. Quantized operands need the scale and zero_point of the result."""
    return _sum("ArithmeticAddition", input, other, result_for(input, scale, zero_point))


@op("input", "other")
def subtract(input: Data, other: Data, *, scale: float | None = None, zero_point: int = 0) -> Data:
    """input - other. Quantized operands need the scale and zero_point of the result."""
    return _sum("ArithmeticSubtraction", input, other, result_for(input, scale, zero_point))


@op("input", "other")
def multiply(input: Data, other: Data, *, scale: float | None = None, zero_point: int = 0) -> Data:
    """input * other, complex64 too. Quantized operands need the scale and zero_point of the result."""
    result = result_for(input, scale, zero_point)
    if _is_complex(input, other):
        a, b = (as_complex(_parts(x)) for x in (input, other))
        return combine("ComplexPixelWiseMultiplication", a, b)
    return combine(
        "PixelWiseMultiplication", input, other, result, 1.0, _overflow(input), RoundingPolicy.TO_ZERO
    )


@op("input", "other")
def divide(input: Data, other: Data) -> Data:
    """input / other, for floats."""
    require_floats(input, other)
    return combine("ElementwiseDivision", input, other)


def _extreme(family: str, a: Value, b: Value) -> Value:
    require(a.element.quantization == b.element.quantization, "needs one scale and zero_point for both")
    return combine(family, a, b)


@op("input", "other")
def maximum(input: Data, other: Data) -> Data:
    """The larger of each pair of elements."""
    return _extreme("ElementwiseMax", input, other)


@op("input", "other")
def minimum(input: Data, other: Data) -> Data:
    """The smaller of each pair of elements."""
    return _extreme("ElementwiseMin", input, other)
