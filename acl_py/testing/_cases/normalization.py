"""Normalization layers."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataLayout, DataType, FuseBatchNormalizationType, NormType
from ..._generated.options import NormalizationLayerInfo
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, fused_activation, image, in_layout
from .reduction import output_quantization, shape_and_axis


def feature_map(draw: Draw, data_type: DataType, layout: DataLayout, **fields: Any) -> Data:
    """An image that is long in whichever dimension the layout makes the fastest."""
    short, long = draw.integer(1, 6), draw.length(0, 4000) or draw.width()
    channels, width = (short, long) if layout is DataLayout.NCHW else (long, short)
    nchw = (draw.integer(1, 2), channels, draw.integer(1, 2 if long > 1000 else 5), width)
    return image(draw, nchw, data_type, layout, **fields)


def _maybe_in_place(draw: Draw, x: Data, y: Data) -> tuple[Data, Data | None]:
    if draw.integer(0, 2) or x.quantization != y.quantization:
        return x, y
    return dataclasses.replace(y, values=x.values), None


def _standardized(values: Array, axes: Any, epsilon: float) -> Array:
    result: Array = (values - values.mean(axes, keepdims=True)) / np.sqrt(
        values.var(axes, keepdims=True) + epsilon
    )
    return result


def _spread(draw: Draw, data_type: DataType) -> dict[str, Any]:
    """Bounds about 0, or far from it."""
    return {"low": 996, "high": 1004} if data_type is DataType.F32 and not draw.hard and draw.flag() else {}


@case("L2NormalizeLayer", data_type=FLOATS, epsilon=(1e-6, 9.0))
def l2_normalize(draw: Draw, data_type: DataType, epsilon: float) -> Problem:
    shape, axis, numpy_axis = shape_and_axis(draw, negative=False)
    axis -= 3 * draw.integer(0, 2) * (axis < 3)  # a negative axis wraps modulo 3, whatever the rank
    x = draw.tensor(shape, data_type)
    norm = np.sqrt(np.maximum((x.real**2).sum(numpy_axis, keepdims=True), epsilon))
    return Problem(x, expect(x.real / norm, like=x), axis, epsilon)


@case("MeanStdDevNormalizationLayer", data_type=FLOATS + QUANTIZED_8)
def mean_std_dev(draw: Draw, data_type: DataType) -> Problem:
    width = draw.length(0) or draw.choice([draw.width(), draw.width(), 130, 768])
    x = draw.tensor((*draw.shape(1, 3)[:-1], width), data_type, **_spread(draw, data_type))
    epsilon = draw.choice([1e-8, 1e-3, 0.5])
    y = expect(_standardized(x.real, -1, epsilon), like=x, quantization=output_quantization(draw, x, 1))
    return Problem(*_maybe_in_place(draw, x, y), epsilon)


@case("InstanceNormalizationLayer", data_type=FLOATS, layout=LAYOUTS)
def instance_normalization(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    if long := draw.length(0, 30_000):
        height, width = draw.choice([(long, 1), (2, long), (long // 150, 150)])
        x = image(draw, (1, draw.choice([1, 2, 5]), height, width), data_type, layout)
    else:
        x = feature_map(draw, data_type, layout, **_spread(draw, data_type))
    gamma, beta, epsilon = draw.choice([1.0, -1.5]), draw.choice([0.0, 0.75]), draw.choice([1e-12, 1e-5, 0.5])
    y = expect(in_layout(gamma * _standardized(as_nchw(x), (2, 3), epsilon) + beta, layout), like=x)
    return Problem(*_maybe_in_place(draw, x, y), gamma, beta, epsilon)


@case("NormalizationLayer", data_type=FLOATS, layout=LAYOUTS, kind=list(NormType))
def local_response(draw: Draw, data_type: DataType, layout: DataLayout, kind: NormType) -> Problem:
    size, is_scaled = draw.choice([3, 5, 1], wild=[7, 11, 21]), draw.flag()
    if long := draw.length(0, 2400):  # a window of all that
        side = int(long**0.5)
        nchw = {NormType.CROSS_MAP: (1, long, 1, 1), NormType.IN_MAP_1D: (1, 1, 1, long)}.get(
            kind, (1, 1, side, side)
        )
        x, size = image(draw, nchw, data_type, layout), max(nchw) | 1
    else:
        x = feature_map(draw, data_type, layout)
    alpha, beta, kappa = draw.choice([1e-4, 0.25]), draw.choice([0.5, 0.75, 1.0]), draw.choice([1.0, 2.0])
    axes = {NormType.CROSS_MAP: [1], NormType.IN_MAP_1D: [3], NormType.IN_MAP_2D: [2, 3]}[kind]
    total = as_nchw(x) ** 2
    for axis in axes:
        padded = np.pad(total, [(size // 2 * (at == axis),) * 2 for at in range(4)])
        total = sliding_window_view(padded, size, axis).sum(-1)
    result = as_nchw(x) / (kappa + alpha / (size ** len(axes) if is_scaled else 1) * total) ** beta
    info = NormalizationLayerInfo(kind, size, alpha, beta, kappa, is_scaled)
    atol = 2**-23 if draw.hard and data_type is DataType.F16 else None  # two of its smallest steps
    return Problem(x, expect(in_layout(result, layout), like=x, atol=atol), info)


class _Statistics:
    """Batch normalization's vectors, and the factor and shift that they amount to."""

    def __init__(self, draw: Draw, channels: int, data_type: DataType) -> None:
        self.mean, self.var = (
            draw.tensor([channels], data_type, -1, 1),
            draw.tensor([channels], data_type, 0.5, 4),
        )
        self.beta, self.gamma = (
            draw.tensor([channels], data_type, -1, 1) if draw.flag() else None for _ in "bg"
        )
        self.epsilon = draw.choice([1e-3, 0.0, 0.25])
        self.factor = (self.gamma.real if self.gamma else 1) / np.sqrt(self.var.real + self.epsilon)
        self.shift = (self.beta.real if self.beta else 0) - self.mean.real * self.factor


@case("BatchNormalizationLayer", data_type=FLOATS, layout=LAYOUTS)
def batch_normalization(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = feature_map(draw, data_type, layout)
    by = _Statistics(draw, as_nchw(x).shape[1], data_type)
    info, activate = fused_activation(draw)
    result = activate(as_nchw(x) * by.factor[:, None, None] + by.shift[:, None, None])
    y = expect(in_layout(result, layout), like=x)
    return Problem(*_maybe_in_place(draw, x, y), by.mean, by.var, by.beta, by.gamma, by.epsilon, info)


@case("FuseBatchNormalization", data_type=FLOATS, layout=LAYOUTS, kind=list(FuseBatchNormalizationType))
def fuse_batch_normalization(
    draw: Draw, data_type: DataType, layout: DataLayout, kind: FuseBatchNormalizationType
) -> Problem:
    weights, axis = feature_map(draw, data_type, layout), 0
    if kind is FuseBatchNormalizationType.DEPTHWISECONVOLUTION:
        weights.values, axis = weights.stored[0], 0 if layout is DataLayout.NCHW else 2
    by = _Statistics(draw, weights.stored.shape[axis], data_type)
    scaled = np.moveaxis(np.moveaxis(weights.real, axis, -1) * by.factor, -1, axis)
    weights, fused_weights = _maybe_in_place(draw, weights, expect(scaled, like=weights))
    bias = draw.tensor(by.factor.shape, data_type) if draw.flag() else None
    fused = expect((bias.real if bias else 0) * by.factor + by.shift, like=by.mean)
    bias, fused_bias = _maybe_in_place(draw, bias, fused) if bias else (None, fused)
    return Problem(
        weights, by.mean, by.var, fused_weights, fused_bias, bias, by.beta, by.gamma, by.epsilon, kind
    )
