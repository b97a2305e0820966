"""Convolutions, pools and resizes. Their channels come last, as in ACL, so no transpose here moves data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._values.data_types import Array
from ..._values.sliding import Slide
from ...ops import Value
from .table import operator

Ints = Sequence[int]


def _slides(sizes: Ints, kernel: Ints, padding: str, strides: Ints, gaps: Ints) -> list[Slide]:
    require(padding in ("SAME", "VALID"), f"cannot pad in the way {padding}")
    require(len(sizes) == len(kernel) == len(strides), f"needs {len(strides)} spatial axes")
    require(min(*kernel, *strides, *gaps) > 0, "its kernel, strides and dilations must be above 0")
    slides = [Slide(size, kernel[at], strides[at], dilation=gaps[at]) for at, size in enumerate(sizes)]
    if padding == "VALID":
        return slides
    return [one._replace(before=one.same_padding // 2, after=(one.same_padding + 1) // 2) for one in slides]


def _window(
    axes: int,
    *,
    padding: str = "SAME",
    stride_d: int = 0,
    stride_h: int = 0,
    stride_w: int = 0,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
) -> tuple[str, Ints, Ints]:
    gaps = dilation_d_factor, dilation_h_factor, dilation_w_factor
    return padding, (stride_d, stride_h, stride_w)[-axes:], gaps[-axes:]


def _sliding(slides: Sequence[Slide]) -> dict[str, Any]:
    return {
        "stride": [one.stride for one in slides],
        "padding": [(one.before, one.after) for one in slides],
        "dilation": [one.dilation for one in slides],
        "layout": "NHWC",
    }


def _convolve(x: Value, weight: Value, bias: Value | None, slides: Sequence[Slide]) -> Value:
    function = ops.conv2d if len(slides) == 2 else ops.conv3d
    return function(x, weight, bias, groups=x.shape[-1] // weight.shape[1], **_sliding(slides))


def _conv(order: Ints, x: Value, weight: Value, bias: Value | None = None, **window: Any) -> Value:
    """`order` puts the weight's axes as (outputs, inputs, ...)."""
    weight = weight.transpose(order)
    return _convolve(
        x, weight, bias, _slides(x.shape[1:-1], weight.shape[2:], *_window(weight.ndim - 2, **window))
    )


operator("CONV_2D")(functools.partial(_conv, (0, 3, 1, 2)))
operator("CONV_3D")(functools.partial(_conv, (4, 3, 0, 1, 2)))
operator("DEPTHWISE_CONV_2D")(functools.partial(_conv, (3, 0, 1, 2)))


def _spread(x: Value, weight: Value, bias: Value | None, slides: Sequence[Slide]) -> Value:
    """The transpose of a convolution: zeros go between the pixels, and the kernel is mirrored.

    ACL's own deconvolution does the same, but this way serves int8 and three axes too.
    """
    batch, *sizes, channels = x.shape
    pixels = x.reshape(batch, *[length for size in sizes for length in (size, 1)], channels)
    gaps = [pair for one in slides for pair in ((0, 0), (0, one.stride - 1))]
    lengths = [size * one.stride for size, one in zip(sizes, slides, strict=True)]
    x = xp.pad(pixels, [(0, 0), *gaps, (0, 0)]).reshape(batch, *lengths, channels)
    x = x[(slice(None), *[slice(one.before + one.size) for one in slides])]
    plain = [
        Slide(length, one.kernel, 1, one.span - 1 - one.before, one.before + one.size - length, one.dilation)
        for length, one in zip(x.shape[1:-1], slides, strict=True)
    ]
    return _convolve(x, weight[(..., *[slice(None, None, -1)] * len(slides))], bias, plain)


def _conv_transposed(
    order: Ints, shape: Array, weight: Value, x: Value, bias: Value | None = None, **window: Any
) -> Value:
    weight, sizes = weight.transpose(order), xp.ints(shape)[1:-1]
    return _spread(x, weight, bias, _slides(sizes, weight.shape[2:], *_window(weight.ndim - 2, **window)))


operator("TRANSPOSE_CONV", known="shape")(functools.partial(_conv_transposed, (0, 3, 1, 2)))
operator("CONV_3D_TRANSPOSE", known="shape")(functools.partial(_conv_transposed, (3, 4, 0, 1, 2)))


@operator("Convolution2DTransposeBias")
def mediapipe_transposed(
    x: Value, weight: Value, bias: Value, *, padding: str, stride_h: int, stride_w: int
) -> Value:
    """It crops what a convolution of its input would pad."""
    weight = weight.transpose(0, 3, 1, 2)
    slides = _slides(x.shape[1:-1], weight.shape[2:], padding, (stride_h, stride_w), (1, 1))
    return _spread(x, weight, bias, [one._replace(size=one.spread) for one in slides])


def _pool(
    function: Callable[..., Value], x: Value, *, filter_height: int, filter_width: int, **window: Any
) -> Value:
    kernel = filter_height, filter_width
    return function(x, kernel, **_sliding(_slides(x.shape[1:-1], kernel, *_window(2, **window))))


_average = functools.partial(_pool, functools.partial(ops.avg_pool2d, count_include_pad=False))
operator("AVERAGE_POOL_2D")(_average)
operator("L2_POOL_2D")(lambda x, **window: ops.sqrt(_average(x * x, **window)))
operator("MAX_POOL_2D")(functools.partial(_pool, ops.max_pool2d))


def _new_sizes(x: Value, size: Array) -> list[int]:
    sizes = xp.ints(size)
    require(x.ndim == 4 and len(sizes) == 2, "needs images, and a height and a width")
    require(0 < min(sizes) <= max(sizes) <= xp.MAX_TABLE, "the height and the width must be from 1 to 2**24")
    require_size("its result", (x.shape[0], *sizes, x.shape[3]), x.dtype)
    return sizes


@operator("RESIZE_BILINEAR", known="size")
def bilinear(
    x: Value, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    sizes = _new_sizes(x, size)
    require(not (align_corners and half_pixel_centers), "takes either align_corners or half_pixel_centers")
    if align_corners or half_pixel_centers:
        return ops.interpolate(x, sizes, mode="bilinear", align_corners=align_corners, layout="NHWC")
    y = p.resize(
        x.transpose(0, 3, 1, 2), size=(sizes[0], sizes[1]), mode="bilinear-top-left", align_corners=False
    )
    return y.transpose(0, 2, 3, 1)


@operator("RESIZE_NEAREST_NEIGHBOR", known="size")
def nearest(x: Value, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
    """float32 decides between two neighbours, as in LiteRT."""
    for axis, count in enumerate(_new_sizes(x, size), 1):
        length, ends = x.shape[axis], int(align_corners and count > 1)
        step = np.float32(length - ends) / np.float32(count - ends)
        places = ((np.arange(count) + 0.5 * half_pixel_centers).astype(np.float32) * step).astype(np.float64)
        x = ops.take(x, np.minimum((places + 0.5 * align_corners).astype(np.int64), length - 1), axis)
    return x
