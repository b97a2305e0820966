"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Problem, expect
from ..._generated import options
from ..._generated.enums import DataLayout, DataType, DimensionRoundingType
from ..._values.sliding import Slide
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, as_nchw, image
from ._convolution import (
    TYPES,
    Tensors,
    dilation_of,
    pad_stride,
    patches,
    regular,
    rounding,
    shape_in,
    slide,
    summed_channels,
    transposed,
)


@case("DepthwiseConvolutionLayer", types=list(TYPES), layout=LAYOUTS)
def depthwise(draw: Draw, types: str, layout: DataLayout) -> Problem:
    if draw.flag():
        kernel = draw.choice([3, 3, 5])
        y, x = regular(draw, kernel, kernel, draw.integer(1, 2), draw.choice([1, 1, 1, 2]))
        multiplier, round = draw.choice([1, 1, 1, 2]), DimensionRoundingType.FLOOR
    else:
        y, x = slide(draw, dilates=True), slide(draw, dilates=True)
        multiplier, round = draw.choice([1, 1, 2, 3], wild=[8, 9]), rounding(draw)
    if draw.hard == "long":
        y, x = slide(draw, draw.integer(150, 260)), slide(draw, draw.integer(150, 260))
        y, x = (one._replace(size=one.kernel, before=1, after=0) for one in (y, x))
    channels = draw.choice([1, 3, 8, 19], wild=[2, 16, 37])
    source = image(draw, (draw.integer(1, 2), channels, y.size, x.size), TYPES[types][0], layout)
    shape = shape_in(layout, channels * multiplier, y.kernel, x.kernel)
    channel_axis = 0 if layout is DataLayout.NCHW else 2
    tensors = Tensors(draw, types, source, shape, channel_axis)
    windows = patches(as_nchw(source).repeat(multiplier, 1), (y, x), round)
    sums = np.einsum("ncyxkl,ckl->ncyx", windows, np.moveaxis(tensors.weights.real, channel_axis, 0))
    fused = tensors.activation()
    arguments = tensors.arguments(sums, fused)
    return Problem(*arguments, pad_stride(y, x, round), multiplier, fused[0], dilation_of(y, x))


def _spread(draw: Draw, kernel: int) -> Slide:
    stride = draw.choice([1, 2, 2, 3])
    before, after = (draw.choice([0, kernel // 2, kernel - 1, kernel], wild=[kernel + 2]) for _ in "ab")
    return Slide(
        max((before + after - kernel) // stride + 2, 1) + draw.integer(0, 3), kernel, stride, before, after
    )


@case("DeconvolutionLayer", types=list(TYPES), layout=LAYOUTS)
def deconvolution(draw: Draw, types: str, layout: DataLayout) -> Problem:
    old = draw.version < (21, 0)
    draw.needs(draw.wild or not old or "PER_CHANNEL" not in types, "20.08 takes no per-channel weights")
    kernel = draw.choice([1, 2, 3, 3, 4], wild=[5, 9])
    y, x = (
        _spread(draw, kernel),
        _spread(draw, kernel if draw.flag() else draw.integer(1, 3)),
    )
    channels, filters = (
        summed_channels(draw, draw.choice([1, 3, 5, 17]), y, x),
        draw.choice([1, 2, 5], wild=[19]),
    )
    source = image(draw, (draw.integer(1, 2), channels, y.size, x.size), TYPES[types][0], layout)
    tensors = Tensors(draw, types, source, shape_in(layout, filters, channels, y.kernel, x.kernel), 0)
    sums = transposed(as_nchw(source), as_nchw(tensors.weights), y, x)
    atol = 3e-4 if types == "F32" and channels >= 16 else None  # Winograd's method rounds more
    return Problem(*tensors.arguments(sums, atol=atol, tile=6 if channels >= 16 else 1), pad_stride(y, x))


@case("Conv3D", types=("F32", "F16", "QASYMM8", "QASYMM8_SIGNED"))
def volume(draw: Draw, types: str) -> Problem:
    z, y, x = slides = [
        slide(draw, draw.integer(1, 3), dilates=draw.wild and not draw.integer(0, 5), most=3) for _ in "zyx"
    ]
    channels, filters, round = draw.choice([1, 3, 19]), draw.choice([1, 2, 5]), rounding(draw)
    channels = summed_channels(draw, channels, *slides)
    shape = (draw.integer(1, 2), z.size, y.size, x.size, channels)
    source = draw.tensor(shape, TYPES[types][0], layout=DataLayout.NDHWC)
    tensors = Tensors(draw, types, source, (z.kernel, y.kernel, x.kernel, channels, filters), 4)
    windows = patches(np.moveaxis(source.real, -1, 1), slides, round)
    sums = np.einsum("nczyxjkl,jklco->nozyx", windows, tensors.weights.real)
    fused = tensors.activation()
    info = options.Conv3dInfo(
        options.Size3D(x.stride, y.stride, z.stride),
        options.Padding3D(x.before, x.after, y.before, y.after, z.before, z.after),
        fused[0],
        options.Size3D(x.dilation, y.dilation, z.dilation),
        round,
        False,
    )
    return Problem(*tensors.arguments(sums, fused), info)


@case("LocallyConnectedLayer", data_type=FLOATS, biased=(True, False))
def locally_connected(draw: Draw, data_type: DataType, biased: bool) -> Problem:
    y, x, round = (
        slide(draw, draw.integer(1, 3), most=3),
        slide(draw, draw.integer(1, 3), most=3),
        rounding(draw),
    )
    channels, filters = (
        summed_channels(draw, draw.choice([1, 2, 5]), y, x),
        draw.choice([1, 3, 19], wild=[16, 35]),
    )
    source = image(draw, (draw.integer(1, 3), channels, y.size, x.size), data_type, DataLayout.NCHW)
    windows = patches(source.real, (y, x), round)
    rows, columns = windows.shape[2:4]
    weights = draw.tensor((rows * columns, filters, channels, y.kernel, x.kernel), data_type, -0.2, 0.2)
    sums = np.einsum(
        "ncyxkl,yxockl->noyx", windows, weights.real.reshape(rows, columns, *weights.real.shape[1:])
    )
    bias = draw.tensor((rows * columns, filters), data_type) if biased else None
    if bias is not None:
        sums += bias.real.T.reshape(filters, rows, columns)
    return Problem(source, weights, bias, expect(sums, like=source), pad_stride(y, x, round))
