"""Quantized operators. Between DequantizeLinear and QuantizeLinear, the passes put ACL's int8 layers."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from onnx import helper

from ... import ops
from ..._graph.types import require
from ..._graph.value import array_of, held_by
from ..._values.data_types import Array
from ...ops import Value
from .._node import Node, operator
from .images import conv, slides

Number = Value | Array  # a scale or a zero point, which may be known or be computed on each run
_ROUNDER = 1.5 * 2**23  # adding it rounds a small float32 to a whole one, for a third of the work of round


def _is_one(*numbers: Number | None) -> bool:
    return all(one is None or (isinstance(one, np.ndarray) and one.size == 1) for one in numbers)


def _spread(number: Any, x: Value, axis: int, block: int) -> Any:
    """As floats that broadcast with x."""
    number = number.astype(np.float32)
    if block:
        return (np if isinstance(number, np.ndarray) else ops).take(
            number, np.arange(x.shape[axis]) // block, axis
        )
    return number.reshape(()) if number.size == 1 else number.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _quantize(x: Value, scale: Any, zero: Any, dtype: Any, axis: int = 1, block: int = 0) -> Value:
    x = ops.astype(x, np.float32)
    if _is_one(scale, zero) and scale.item() > 0:
        return ops.stored_values(ops.quantize(x, scale.item(), 0 if zero is None else zero.item(), dtype))
    steps: Value = ops.round(x / _spread(scale, x, axis, block))
    steps = steps if zero is None else steps + _spread(zero, x, axis, block)
    return ops.stored_values(ops.quantize(steps, 1.0, 0, dtype))


def _dequantize(x: Value, scale: Any, zero: Any, axis: int = 1, block: int = 0) -> Value:
    is_known = (
        isinstance(scale, np.ndarray) and not isinstance(zero, Value) and not block and (scale > 0).all()
    )
    if is_known and x.dtype.name in ("int8", "uint8") and _is_one(scale, zero):
        return ops.dequantize(ops.as_quantized(x, scale.item(), 0 if zero is None else zero.item()))
    if is_known and x.dtype == np.int8 and held_by(x) and not np.any(zero):
        return ops.dequantize(ops.as_quantized(x.swapaxes(0, axis), scale)).swapaxes(0, axis)
    steps = ops.astype(x, np.float32)
    steps = steps if zero is None else steps - _spread(zero, x, axis, block)
    result: Value = steps * _spread(scale, x, axis, block)
    return result


@operator("QuantizeLinear", scales=(1, 2))
def quantize(n: Node, x: Value, scale: Number, zero: Number | None = None) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(n.get("output_dtype") or 2) if zero is None else zero.dtype
    require(scale.dtype == np.float32, f"needs a float32 scale, not {scale.dtype}")
    return _quantize(x, scale, zero, dtype, n.get("axis", 1), n.get("block_size", 0))


@operator("DequantizeLinear", scales=(1, 2))
def dequantize(n: Node, x: Value, scale: Number, zero: Number | None = None) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(n.get("output_dtype")) if n.get("output_dtype") else scale.dtype
    return ops.astype(_dequantize(x, scale, zero, n.get("axis", 1), n.get("block_size", 0)), dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(n: Node, x: Value) -> tuple[Value, Value, Value]:
    low, high = ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)
    scale = ops.where(high == low, 1, (high - low) / 255)
    zero = ops.round(ops.clip(-low / scale, 0, 255))
    rounded = x / scale + _ROUNDER + (zero - _ROUNDER)
    steps = ops.stored_values(ops.quantize(rounded, 1.0, 0, np.uint8))
    return steps, scale, ops.astype(zero, np.uint8)


@operator("QLinearConv", scales=(1, 2, 4, 5, 6, 7))
def quantized_conv(n: Node, x: Value, *rest: Any) -> Value:
    x_scale, x_zero, weight, w_scale, w_zero, scale, zero = rest[:7]
    bias = (
        None
        if len(rest) < 8 or rest[7] is None
        else _dequantize(rest[7], w_scale * x_scale.reshape(()), None, 0)
    )
    y = conv(n, _dequantize(x, x_scale, x_zero), _dequantize(weight, w_scale, w_zero, 0), bias)
    return _quantize(y, scale, zero, zero.dtype)


@operator("QLinearMatMul", scales=(1, 2, 4, 5, 6, 7))
def quantized_matmul(n: Node, a: Value, *rest: Any) -> Value:
    a_scale, a_zero, b, b_scale, b_zero, scale, zero = rest
    require(
        max(one.ndim for one in (a_scale, b_scale, scale)) <= 1,
        "takes one scale, or one for each row or column",
    )
    return _quantize(
        _dequantize(a, a_scale, a_zero, -2) @ _dequantize(b, b_scale, b_zero, -1), scale, zero, zero.dtype, -2
    )


def _sums(x: Value, axis: int) -> Any:
    return (
        array_of(x).sum(axis, np.int32, keepdims=True)
        if held_by(x)
        else ops.astype(ops.sum(x, axis, keepdims=True), np.int32)
    )


@operator("MatMulInteger", scales=(2, 3))
def integer_matmul(n: Node, a: Value, b: Value, a_zero: Any = None, b_zero: Any = None) -> Value:
    """A zero point that is not one known number is taken off afterwards, from the middle of its type."""
    zeros = [np.zeros((), np.int32) if one is None else one for one in (a_zero, b_zero)]
    zeros = [one.flat[:1] if isinstance(one, np.ndarray) and not np.ptp(one) else one for one in zeros]
    first, second = (
        zero.item() if _is_one(zero) else 128 * (x.dtype == np.uint8)
        for x, zero in zip((a, b), zeros, strict=True)
    )
    y, terms = ops.integer_matmul(a, b, first, second), a.shape[-1]
    require(_is_one(*zeros) or min(a.ndim, b.ndim) > 1, "takes vectors with known zero points alone")
    a_rest, b_rest = zeros[0].astype(np.int32) - first, zeros[1].astype(np.int32) - second
    if not _is_one(zeros[0]):
        a_rest = a_rest.reshape(-1, 1) if a_rest.ndim == 1 else a_rest
        y = y - a_rest * (_sums(b, -2) - second * terms)
    if not _is_one(zeros[1]):
        y = y - (_sums(a, -1) - (a_rest + first) * terms) * b_rest
    return y


@operator("ConvInteger", scales=(2, 3))
def integer_conv(n: Node, x: Value, weight: Value, x_zero: Any = None, w_zero: Any = None) -> Value:
    """A product of the image's patches, for each group."""
    found, groups = slides(n, x, weight.shape[2:]), n.get("group", 1)
    sides = [(one.before, one.after) for one in found]
    padded = ops.pad(x, [amount for pair in reversed(sides) for amount in pair])
    if x_zero is not None and padded is not x:
        padded = ops.where(np.pad(np.ones(x.shape[2:], bool), sides), padded, x_zero.reshape(()))
    starts = itertools.product(*[range(0, one.span, one.dilation) for one in found])
    taps = [
        padded[
            (
                ...,
                *[
                    slice(at, at + (one.positions - 1) * one.stride + 1, one.stride)
                    for at, one in zip(start, found, strict=True)
                ],
            )
        ]
        for start in starts
    ]
    patches = ops.stack(taps, 2).reshape(len(x), groups, weight.size // len(weight), -1).swapaxes(2, 3)
    filters = ops.broadcast_to(
        weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2),
        (1, groups, patches.shape[3], len(weight) // groups),
    )
    w_zero = w_zero if w_zero is None or w_zero.size == 1 else w_zero.reshape(groups, 1, -1)
    return (
        integer_matmul(n, patches, filters, x_zero, w_zero)
        .swapaxes(2, 3)
        .reshape(len(x), len(weight), *[one.positions for one in found])
    )
