"""8-bit operators. Most are a float one between two conversions, where the passes put ACL's int8 layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .... import ops
from ...._graph.types import require
from ...._model import xp
from ...._model.quantized import to_real, to_steps
from ...._model.xp import Data
from ....ops import Value
from ..images import average_pool
from ..moving import flatten
from ..products import gemm
from ..quantized import dynamic_quantize, integer_matmul, quantized_conv
from .domain import microsoft, needed, plus


def _by_channels(function: Callable[[Value], Value], x: Value, channels_last: int) -> Value:
    if not channels_last:
        return function(x)
    y = function(x.transpose([0, x.ndim - 1, *range(1, x.ndim - 1)]))
    return y.transpose([0, *range(2, y.ndim), 1])


def _unary(
    function: Callable[..., Value],
    x: Value,
    x_scale: Data,
    x_zero: Data = None,
    scale: Data = None,
    zero: Data = None,
    **attributes: Any,
) -> Data:
    y = function(to_real(x, x_scale, x_zero), **attributes)
    return to_steps(y, needed("y_scale", scale), zero, x.dtype)


def _binary(
    function: Callable[[Value, Value], Value],
    a: Value,
    a_scale: Data,
    a_zero: Data = None,
    b: Value | None = None,
    b_scale: Data = None,
    b_zero: Data = None,
    scale: Data = None,
    zero: Data = None,
) -> Data:
    y = function(to_real(a, a_scale, a_zero), to_real(needed("B", b), needed("B_scale", b_scale), b_zero))
    return to_steps(y, needed("C_scale", scale), zero, a.dtype)


def _average_pool(x: Value, *, channels_last: int = 0, **attributes: Any) -> Value:
    return _by_channels(functools.partial(average_pool, **attributes), x, channels_last)


def _global_average_pool(x: Value, *, channels_last: int = 0) -> Value:
    return _by_channels(lambda image: ops.mean(image, range(2, x.ndim), keepdims=True), x, channels_last)


def _softmax(x: Value, *, opset: int, axis: int = -1) -> Value:
    return ops.softmax(x, axis) if opset >= 13 else ops.softmax(flatten(x, axis=axis), 1).reshape(x.shape)


_UNARY: dict[str, Callable[..., Value]] = {
    "QLinearAveragePool": _average_pool,
    "QLinearGlobalAveragePool": _global_average_pool,
    "QLinearLeakyRelu": lambda x, *, alpha=0.01: ops.leaky_relu(x, alpha),
    "QLinearSigmoid": lambda x: ops.sigmoid(x),
    "QLinearSoftmax": _softmax,
}
for _name, _function in _UNARY.items():
    microsoft(_name, scales="x_scale x_zero scale zero")(functools.partial(_unary, _function))
_OF_TWO = "a_scale a_zero b_scale b_zero scale zero"
microsoft("QLinearAdd", scales=_OF_TWO)(functools.partial(_binary, ops.add))
microsoft("QLinearMul", scales=_OF_TWO)(functools.partial(_binary, ops.multiply))


@microsoft("QLinearWhere", scales=_OF_TWO)
def quantized_where(
    condition: Value,
    a: Value,
    a_scale: Data,
    a_zero: Data,
    b: Value,
    b_scale: Data,
    b_zero: Data,
    scale: Data,
    zero: Data,
) -> Data:
    choices = [
        to_steps(to_real(*given), scale, zero, a.dtype)
        for given in ((a, a_scale, a_zero), (b, b_scale, b_zero))
    ]
    return xp.where(condition, *choices)


@microsoft("QLinearConcat", scales="scale zero")
def quantized_concat(scale: Data, zero: Data, *triples: Value, axis: int) -> Data:
    parts = [
        to_real(x, xp.as_array(x_scale), xp.as_array(x_zero))
        for x, x_scale, x_zero in zip(triples[::3], triples[1::3], triples[2::3], strict=True)
    ]
    return to_steps(ops.concatenate(parts, axis), scale, zero, zero.dtype)


@microsoft("QLinearConv")
def conv_in_either_layout(x: Value, *others: Data, channels_last: int = 0, **attributes: Any) -> Value:
    inputs = [one if at in (2, 7) else xp.as_array(one) for at, one in enumerate(others)]  # weight and bias
    return _by_channels(lambda image: quantized_conv(image, *inputs, **attributes), x, channels_last)


@microsoft("MatMulIntegerToFloat", scales="a_zero b_zero")
def matmul_to_float(
    a: Value,
    b: Value,
    a_scale: Data,
    b_scale: Data,
    a_zero: Data = None,
    b_zero: Data = None,
    bias: Value | None = None,
) -> Value:
    sums = ops.astype(integer_matmul(a, b, a_zero, b_zero), np.float32)
    scale = xp.astype(a_scale, np.float32) * xp.astype(b_scale, np.float32)
    return plus(ops.astype(sums * scale, a_scale.dtype), bias)


@microsoft("DynamicQuantizeMatMul", scales="b_zero")
def dynamic_matmul(
    a: Value, b: Value, b_scale: Value, b_zero: Data = None, bias: Value | None = None
) -> Value:
    steps, scale, zero = dynamic_quantize(a)
    return matmul_to_float(steps, b, scale, b_scale, zero, b_zero, bias)


@microsoft("QGemm", scales=_OF_TWO)
def quantized_gemm(
    a: Value,
    a_scale: Data,
    a_zero: Data,
    b: Value,
    b_scale: Data,
    b_zero: Data,
    c: Value | None = None,
    scale: Data = None,
    zero: Data = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Data:
    require(a.ndim == b.ndim == 2, "needs two matrices")
    require((scale is None) == (zero is None), "takes both y_scale and y_zero_point, or neither")
    a, weight, b_scale = a.T if transA else a, b if transB else b.T, b_scale * xp.number(alpha, b_scale)
    bias = None if c is None else xp.as_value(xp.astype(xp.as_array(c), np.float32) * (a_scale * b_scale))
    if scale is None:
        return matmul_to_float(a, weight.T, a_scale, b_scale, a_zero, b_zero, bias)
    y = gemm(to_real(a, a_scale, a_zero), to_real(weight, xp.as_array(b_scale), b_zero, 0), bias, transB=1)
    return to_steps(y, scale, zero, zero.dtype)
