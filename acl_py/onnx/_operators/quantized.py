"""Quantized operators. Between DequantizeLinear and QuantizeLinear, the passes put ACL's int8 layers."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._graph.value import array_of, held_by
from ..._model import xp
from ..._model.quantized import is_one, to_real, to_steps
from ..._model.xp import Data
from ...ops import Value
from .._types import dtype_of
from .images import Ints, Window, conv
from .table import operator

_ROUNDER = 1.5 * 2**23  # adding it rounds a small float32 to a whole one, for a third of the work of round


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", scales="scale zero", on_arrays=True)
def quantize(
    x: Data,
    scale: Data,
    zero: Data = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # for 8-bit floats, which are refused
) -> Data:
    dtype = dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8) if zero is None else zero.dtype
    require(zero is None or zero.dtype == dtype, "output_dtype must be the type of the zero point")
    require(dtype.kind in "iu", f"ACL does not quantize to {dtype}")
    divided_in = dtype_of(precision) if precision else scale.dtype
    require(divided_in.kind == "f", f"ACL does not divide in {divided_in}")
    return to_steps(x, scale, zero, dtype, axis, block_size, divided_in)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear", scales="scale zero", widens=True)
def dequantize(
    x: Value, scale: Data, zero: Data = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Data:
    real = to_real(x, scale, zero, axis, block_size)
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return real if real.dtype == dtype else xp.astype(xp.as_array(real), dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Value) -> tuple[Value, Value, Value]:
    low, high = ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)
    scale = ops.where(high == low, 1, (high - low) / 255)
    zero = ops.round(ops.clip(-low / scale, 0, 255))
    rounded = x / scale + _ROUNDER + (zero - _ROUNDER)
    steps = ops.stored_values(ops.quantize(rounded, 1.0, 0, np.uint8))
    return steps, scale, ops.astype(zero, np.uint8)


@operator("QLinearConv", scales="x_scale x_zero w_scale w_zero scale zero")
def quantized_conv(
    x: Value,
    x_scale: Data,
    x_zero: Data,
    weight: Value,
    w_scale: Data,
    w_zero: Data,
    scale: Data,
    zero: Data,
    bias: Value | None = None,
    **attributes: Any,
) -> Data:
    bias = None if bias is None else to_real(bias, w_scale * x_scale.reshape(()), None, 0)
    y = conv(to_real(x, x_scale, x_zero), to_real(weight, w_scale, w_zero, 0), bias, **attributes)
    return to_steps(y, scale, zero, zero.dtype)


@operator("QLinearMatMul", scales="a_scale a_zero b_scale b_zero scale zero")
def quantized_matmul(
    a: Value, a_scale: Data, a_zero: Data, b: Value, b_scale: Data, b_zero: Data, scale: Data, zero: Data
) -> Data:
    require(
        max(one.ndim for one in (a_scale, b_scale, scale)) <= 1,
        "takes one scale, or one for each row or column",
    )
    return to_steps(
        to_real(a, a_scale, a_zero, -2) @ to_real(b, b_scale, b_zero, -1), scale, zero, zero.dtype, -2
    )


def _sums(x: Value, axis: int) -> Any:
    return (
        array_of(x).sum(axis, np.int32, keepdims=True)
        if held_by(x)
        else ops.astype(ops.sum(x, axis, keepdims=True), np.int32)
    )


@operator("MatMulInteger", scales="a_zero b_zero")
def integer_matmul(a: Value, b: Value, a_zero: Any = None, b_zero: Any = None) -> Value:
    """A zero point that is not one known number is taken off afterwards, from the middle of its type."""
    zeros = [np.zeros((), np.int32) if one is None else one for one in (a_zero, b_zero)]
    zeros = [one.flat[:1] if isinstance(one, np.ndarray) and not np.ptp(one) else one for one in zeros]
    first, second = (
        zero.item() if is_one(zero) else 128 * (x.dtype == np.uint8)
        for x, zero in zip((a, b), zeros, strict=True)
    )
    y, terms = ops.integer_matmul(a, b, first, second), a.shape[-1]
    require(is_one(*zeros) or min(a.ndim, b.ndim) > 1, "takes vectors with known zero points alone")
    a_rest, b_rest = zeros[0].astype(np.int32) - first, zeros[1].astype(np.int32) - second
    if not is_one(zeros[0]):
        a_rest = a_rest.reshape(-1, 1) if a_rest.ndim == 1 else a_rest
        y = y - a_rest * (_sums(b, -2) - second * terms)
    if not is_one(zeros[1]):
        y = y - (_sums(a, -1) - (a_rest + first) * terms) * b_rest
    return y


@operator("ConvInteger", scales="x_zero w_zero")
def integer_conv(
    x: Value,
    weight: Value,
    x_zero: Data = None,
    w_zero: Data = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Value:
    """A product of the image's patches, for each group."""
    found, groups = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x, weight), group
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
        integer_matmul(patches, filters, x_zero, w_zero)
        .swapaxes(2, 3)
        .reshape(len(x), len(weight), *[one.positions for one in found])
    )
