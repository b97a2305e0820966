"""2-D convolution, by each of ACL's methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._faults.problem import Problem
from ..._generated import options
from ..._generated.enums import DataLayout, DimensionRoundingType
from ..._values.sliding import Slide
from .._draw import Draw
from . import case
from ._common import LAYOUTS, as_nchw, image
from ._convolution import (
    TYPES,
    Tensors,
    dilation_of,
    fast_math_tolerance,
    pad_stride,
    patches,
    regular,
    rounding,
    shape_in,
    slide,
    summed_channels,
)

_FLOAT_TYPES = ("F32", "F16")
# Winograd's and Fourier's transforms add and cancel terms far larger than the result.
_TRANSFORM_ATOL = {"F32": 3e-4, "F16": 0.25}


def _problem(
    draw: Draw,
    types: str,
    layout: DataLayout,
    slides: tuple[Slide, Slide],
    *,
    channels: int | None = None,
    filters: int | None = None,
    round: DimensionRoundingType = DimensionRoundingType.FLOOR,
    fast_math: bool = False,
    may_refuse: bool = False,
) -> Problem:
    y, x = slides
    channels = channels or draw.choice([1, 3, 5, 8, 17], wild=[2, 16, 33])
    channels = summed_channels(draw, channels, y, x)
    filters = filters or draw.choice([1, 2, 5, 19], wild=[4, 16, 35])
    source = image(draw, (draw.integer(1, 3), channels, y.size, x.size), TYPES[types][0], layout)
    tensors = Tensors(draw, types, source, shape_in(layout, filters, channels, y.kernel, x.kernel), 0)
    sums = np.einsum("ncyxkl,ockl->noyx", patches(as_nchw(source), slides, round), as_nchw(tensors.weights))
    fused = tensors.activation()
    transforms = draw.family.startswith(("Winograd", "FFT")) or (
        draw.family == "ConvolutionLayer" and channels >= 16
    )
    atol = fast_math_tolerance(source.data_type, fast_math) or (
        _TRANSFORM_ATOL.get(types) if transforms else None
    )
    info, dilation = pad_stride(y, x, round), dilation_of(y, x)
    rest: list[Any] = [info, fused[0]]
    if draw.family == "GEMMConv2d":
        rest = [options.Conv2dInfo(info, dilation, fused[0], fast_math, 1)]
    elif draw.family in ("ConvolutionLayer", "GEMMConvolutionLayer"):
        rest = [info, options.WeightsInfo(), dilation, fused[0]]
    extra = {"enable_fast_math": True} if fast_math and draw.family != "GEMMConv2d" else {}
    tile = 1 if not transforms else 99 if draw.family.startswith("FFT") else 6
    return Problem(*tensors.arguments(sums, fused, atol, tile), *rest, may_refuse=may_refuse, **extra)


@case("ConvolutionLayer", "GEMMConvolutionLayer", types=list(TYPES), layout=LAYOUTS)
def any_window(draw: Draw, types: str, layout: DataLayout) -> Problem:
    dilates = draw.flag()
    slides = slide(draw, dilates=dilates), slide(draw, dilates=dilates)
    fast_math = draw.version >= (24, 0) and not draw.integer(0, 3)
    return _problem(draw, types, layout, slides, round=rounding(draw), fast_math=fast_math)


@case("ConvolutionLayer", "GEMMConvolutionLayer", types=("F32", "QASYMM8", "SIGNED_PER_CHANNEL"))
def pointwise(draw: Draw, types: str) -> Problem:
    y, x = (
        Slide(draw.integer(1, 6), 1, 1, draw.choice([0, 0, 0, 1]), draw.choice([0, 0, 0, 2])) for _ in "yx"
    )
    return _problem(draw, types, DataLayout.NHWC, (y, x))


@case("ConvolutionLayer", types=("F32", "F16", "QASYMM8", "SIGNED_PER_CHANNEL"), layout=LAYOUTS)
def many_channels(draw: Draw, types: str, layout: DataLayout) -> Problem:
    """From 16 channels on, ACL picks Winograd's method, or else GEMMConv2d for NHWC."""
    slides = regular(
        draw, *draw.choice([(3, 3), (3, 3), (5, 5), (1, 3), (7, 1)]), stride=draw.choice([1, 1, 2])
    )
    if draw.wild and draw.flag():
        slides = (_strayed(draw, slides[0]), _strayed(draw, slides[1]))
    return _problem(draw, types, layout, slides, channels=draw.integer(16, 19), fast_math=draw.flag())


def _strayed(draw: Draw, along: Slide) -> Slide:
    return slide(draw, along.kernel)._replace(stride=along.stride)


@case("ConvolutionLayer", "FFTConvolutionLayer", layout=LAYOUTS)
def large_kernel(draw: Draw, layout: DataLayout) -> Problem:
    """20.08 picks the FFT for a kernel above 7 with fewer filters than channels."""
    kernel = 9 if draw.family == "ConvolutionLayer" else draw.choice([1, 3, 5, 9], wild=[2, 7])
    y, x = (
        Slide(draw.integer(1, 9), kernel, draw.choice([1] * 5, wild=[2]), kernel // 2, kernel // 2)
        for _ in "yx"
    )
    sizes = {"channels": draw.integer(1, 4), "filters": draw.integer(1, 3)}
    return _problem(draw, "F32", layout, (y, x), channels=sizes["channels"], filters=sizes["filters"])


@case("GEMMConv2d", types=list(TYPES))
def indirect(draw: Draw, types: str) -> Problem:
    draw.needs_aarch64(not types.startswith("F"))
    slides = slide(draw, dilates=draw.wild and draw.flag()), slide(draw)
    return _problem(
        draw,
        types,
        DataLayout.NHWC,
        slides,
        round=rounding(draw),
        fast_math=not draw.integer(0, 3),
        may_refuse=types == "QASYMM8_PER_CHANNEL",
    )


@case("DirectConvolutionLayer", types=_FLOAT_TYPES, layout=LAYOUTS)
def direct(draw: Draw, types: str, layout: DataLayout) -> Problem:
    has_kernel = (
        types == "F32" or layout is DataLayout.NCHW or draw.version >= (52, 0) or draw.backend == "CL"
    )
    draw.needs(draw.wild or has_kernel, "this release has no F16 kernel for NHWC")
    kernel = draw.choice([1, 3, 5], wild=[2, 4, 7, 9])
    slides = slide(draw, kernel), slide(draw, draw.choice([kernel] * 5, wild=[2]), most=20)
    return _problem(draw, types, layout, slides, round=rounding(draw))


@case("WinogradConvolutionLayer", types=_FLOAT_TYPES, layout=LAYOUTS, kernel=("square", "line"))
def winograd(draw: Draw, types: str, layout: DataLayout, kernel: str) -> Problem:
    draw.needs(draw.wild or types == "F32" or kernel == "square", "F16 has only a 3x3 kernel")
    size = 3 if types == "F16" else draw.choice([3, 5] if kernel == "square" else [3, 5, 7], wild=[2])
    slides = regular(draw, *((size, size) if kernel == "square" else draw.choice([(1, size), (size, 1)])))
    if draw.wild and draw.flag():
        slides = (_strayed(draw, slides[0]), _strayed(draw, slides[1]))
    fast_math = types == "F16" or size > 3 or draw.flag()
    return _problem(draw, types, layout, slides, fast_math=fast_math)
