"""The GC* classes whose signatures are their own, and problems within the narrow limits of the others."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import (
    BorderMode,
    ConvertPolicy,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PoolingType,
    SamplingPolicy,
)
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, ScaleKernelInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, as_nchw, fused_activation, image, in_layout

F16, F32 = DataType.F16, DataType.F32


def _picture(draw: Draw, data_type: DataType, least: int = 1) -> Data:
    sizes = (draw.integer(1, 2), draw.integer(1, 5), draw.integer(least, 7), max(draw.width(), least))
    return image(draw, sizes, data_type, DataLayout.NCHW)


def _windows(x: Data, size: int, stride: int, padding: int, fill: float = 0) -> np.typing.NDArray[np.float64]:
    padded = np.pad(x.real, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


@case("ArithmeticAddition", backend="GC")
def same_shapes(draw: Draw) -> Problem:
    a, b = (draw.tensor(shape, F16) for shape in [draw.shape(1, 5)] * 2)
    return Problem(a, b, expect(a.real + b.real, like=a), ConvertPolicy.SATURATE)


@case("PixelWiseMultiplication", backend="GC")
def any_scale(draw: Draw) -> Problem:
    a, b = (draw.tensor(shape, F32) for shape in [draw.shape(1, 5)] * 2)
    scale = draw.choice([1.0, 0.3, 2.0, 1 / 255], wild=[0.0, 1e-7])
    return Problem(a, b, expect(a.real * b.real * scale, like=a), scale)


@case("SoftmaxLayer", backend="GC", data_type=FLOATS)
def along_rows(draw: Draw, data_type: DataType) -> Problem:
    x = draw.tensor(draw.shape(1, 5), data_type)
    powers = np.exp(x.real - x.real.max(-1, keepdims=True))
    return Problem(x, expect(powers / powers.sum(-1, keepdims=True), like=x))


@case("ConcatenateLayer", backend="GC", data_type=FLOATS)
def along_channels(draw: Draw, data_type: DataType) -> Problem:
    height, width = draw.integer(1, 4), draw.width()
    parts = [draw.tensor((draw.integer(1, 3), height, width), data_type) for _ in range(draw.integer(2, 3))]
    return Problem(parts, expect(np.concatenate([part.real for part in parts]), like=parts[0]), 2)


@case("Transpose", "FullyConnectedLayerReshapeWeights", backend="GC", data_type=FLOATS)
def matrix(draw: Draw, data_type: DataType) -> Problem:
    x = draw.tensor((draw.width(), draw.width()), data_type)
    return Problem(x, expect(x.real.T, like=x))


@case("FullyConnectedLayer", backend="GC", data_type=FLOATS)
def rows(draw: Draw, data_type: DataType) -> Problem:
    x = draw.tensor((draw.integer(1, 5), draw.width()), data_type, -1, 1)
    w = draw.tensor((draw.width(), x.stored.shape[1]), data_type, -0.2, 0.2)
    b = draw.tensor(w.stored.shape[:1], data_type) if draw.flag() else None
    return Problem(x, w, b, expect(x.real @ w.real.T + (0 if b is None else b.real), like=x))


@case("GEMM", backend="GC", data_type=FLOATS)
def plain_matrices(draw: Draw, data_type: DataType) -> Problem:
    rows, inner, columns = draw.width(), draw.integer(1, 19), draw.width()
    a, b, c = (
        draw.tensor(shape, data_type, -1, 1) for shape in ((rows, inner), (inner, columns), (rows, columns))
    )
    alpha, beta = draw.choice(
        [(1.0, 0.0)] + [(2.0, 1.0), (-0.5, 0.5)] * (data_type is F32), wild=[(2.0, 0.0)]
    )
    return Problem(a, b, c, expect(alpha * a.real @ b.real + beta * c.real, like=a), alpha, beta)


@case("ConvolutionLayer", "DirectConvolutionLayer", backend="GC", data_type=FLOATS, size=(1, 3, 5))
def square_kernel(draw: Draw, data_type: DataType, size: int) -> Problem:
    x, filters = _picture(draw, data_type, size), draw.integer(1, 5)
    stride, padding = draw.choice([1, 2], wild=[3]), draw.integer(0, size // 2 + draw.wild)
    w = draw.tensor((filters, x.stored.shape[1], size, size), data_type, -0.1, 0.1)
    b = draw.tensor((filters,), data_type) if draw.flag() else None
    y = np.einsum("nchwyx,ocyx->nohw", _windows(x, size, stride, padding), w.real)
    y += 0 if b is None else b.real[:, None, None]
    info, activate = fused_activation(draw)
    steps = PadStrideInfo(stride, stride, padding, padding)
    return Problem(x, w, b, expect(activate(y), like=x), steps, act_info=info)


@case("DepthwiseConvolutionLayer3x3")
def depthwise_3x3(draw: Draw) -> Problem:
    x, stride, padding, multiplier = (
        _picture(draw, F16, 3),
        draw.integer(1, 3),
        draw.integer(0, 1),
        draw.integer(1, 2),
    )
    filters = x.stored.shape[1] * multiplier
    w = draw.tensor((filters, 3, 3), F16, -0.2, 0.2)
    b = draw.tensor((filters,), F16) if draw.flag() else None
    y = np.einsum("nchwyx,cyx->nchw", _windows(x, 3, stride, padding).repeat(multiplier, 1), w.real)
    y += 0 if b is None else b.real[:, None, None]
    return Problem(x, w, b, expect(y, like=x), PadStrideInfo(stride, stride, padding, padding), multiplier)


@case("PoolingLayer", backend="GC", data_type=FLOATS, kind=("MAX", "AVG", "L2"))
def square_window(draw: Draw, data_type: DataType, kind: str) -> Problem:
    size = draw.choice([2, 3, 4, 7])
    x, stride, padding, exclude = (
        _picture(draw, data_type, size),
        draw.integer(1, 3),
        draw.integer(0, 1),
        draw.flag(),
    )
    down = draw.integer(1, 3)
    windows = _windows(x, size, 1, padding, np.nan if exclude or kind == "MAX" else 0)[:, :, ::down, ::stride]
    if kind == "MAX":
        y = np.nanmax(windows, (4, 5))
    else:
        y = np.nanmean(windows, (4, 5)) if kind == "AVG" else np.sqrt(np.nanmean(windows**2, (4, 5)))
    steps = PadStrideInfo(stride, down, padding, padding)
    return Problem(
        x, expect(y, like=x), PoolingLayerInfo(PoolingType[kind], size, DataLayout.NCHW, steps, exclude)
    )


@case("Scale", backend="GC")
def whole_factors(draw: Draw) -> Problem:
    x, rows, columns = _picture(draw, F16), draw.choice([1, 2, 4]), draw.choice([1, 2, 4])
    y = expect(x.real.repeat(rows, 2).repeat(columns, 3), like=x, inferable=False)
    border, sampling = draw.choice(list(BorderMode)), draw.choice(list(SamplingPolicy))
    return Problem(
        x, y, ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, border, sampling_policy=sampling)
    )


@case("NormalizePlanarYUVLayer", data_type=FLOATS, layout=LAYOUTS)
def by_channel(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    channels = draw.integer(1, 9)
    x = image(draw, (draw.integer(1, 2), channels, draw.integer(1, 4), draw.width()), data_type, layout)
    mean, std = draw.tensor((channels,), data_type), draw.tensor((channels,), data_type, 1, 3)
    y = (as_nchw(x) - mean.real[:, None, None]) / std.real[:, None, None]
    return Problem(x, expect(in_layout(y, layout), like=x), mean, std)


@case("DropoutLayer", data_type=FLOATS)
def backward(draw: Draw, data_type: DataType) -> Problem:
    """The forward pass is random; tests/mirror/test_gpu.py checks it against its own mask."""
    x, ratio = draw.tensor(draw.shape(1, 3), data_type), draw.choice([0.0, 0.25, 0.5])
    mask = given(draw.numbers.uniform(0, 1, x.stored.shape) > ratio, data_type)
    return Problem(x, mask, expect(x.real * mask.real / (1 - ratio), like=x), ratio, False)


@case("TensorShift", data_type=FLOATS)
def keeps_the_elements(draw: Draw, data_type: DataType) -> Problem:
    values = _picture(draw, data_type).stored
    return Problem(Data(data_type, values, values, rtol=0, atol=0))
