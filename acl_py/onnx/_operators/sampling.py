"""Operators that read or write an image at places which are data."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._values.data_types import Array
from ...ops import Value
from ...ops._sampling import sampled
from .images import Ints, Window
from .table import chosen, operator

_MODES = {
    "nearest": "nearest", "linear": "bilinear", "cubic": "bicubic", "bilinear": "bilinear",
    "bicubic": "bicubic",
}  # fmt: skip


@operator("GridSample")
def grid_sample(
    x: Value, grid: Value, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Value:
    """Before opset 20 the modes are bilinear and bicubic."""
    return ops.grid_sample(x, grid, chosen("mode", mode, _MODES), padding_mode, bool(align_corners))


@operator("DeformConv")
def deformable_conv(
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Value:
    """The image is sampled at each tap, and a 1x1 convolution adds the samples up."""
    require(x.ndim == 4, "takes 2 spatial axes")
    slides = Window("NOTSET", kernel_shape, strides, pads, dilations).slides(x, weight)
    images, taps, sizes = (
        len(x) * offset_group,
        math.prod(weight.shape[2:]),
        [one.positions for one in slides],
    )
    require(offset.shape == (len(x), offset_group * taps * 2, *sizes), "its offsets do not fit its result")
    shifts = ops.astype(offset, np.float32).reshape(images, taps, 2, -1)
    within, positions = np.indices(weight.shape[2:]).reshape(2, -1, 1), np.indices(sizes).reshape(2, -1)
    places = []
    for axis, slide in enumerate(slides):
        regular = within[axis] * slide.dilation + positions[axis] * slide.stride - slide.before
        places.append(shifts[:, :, axis] + regular.astype(np.float32))
    samples = sampled(x.reshape(images, -1, *x.shape[2:]), places)
    if mask is not None:
        samples = samples * mask.reshape(images, 1, taps, -1)
    columns = samples.reshape(len(x), -1, *sizes)
    return ops.conv2d(columns, weight.reshape(len(weight), -1, 1, 1), bias, groups=group)


@operator("MaxUnpool", known="shape")
def max_unpool(
    x: Value,
    indices: Value,
    shape: Array | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
) -> Value:
    slides = Window("NOTSET", kernel_shape, strides, pads, ()).slides(x)
    sizes = [*x.shape[:2], *[slide.spread for slide in slides]]
    require(
        shape is None or xp.ints(shape) == sizes,
        f"with another output_shape than {sizes}, ONNX's tests and onnxruntime read the indices differently",
    )
    require(indices.shape == x.shape, "needs an index for each element")
    require_size("its result", sizes, x.dtype)
    zeros = xp.as_value(np.zeros(math.prod(sizes), x.dtype))
    return ops.index_copy(zeros, 0, indices.reshape(-1), x.reshape(-1)).reshape(sizes)
