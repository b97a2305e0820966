"""Layers that resample regions of an image."""

from __future__ import annotations

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType, InterpolationPolicy, PaddingMode
from .._generated.options import Coordinates2D, ROIPoolingLayerInfo
from .._values.data_types import Array
from .._values.info import MAX_BYTES, layout_axis
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from ._detecting import check_coordinates, check_positive, convert, scratch_like, to_f32
from ._moving import padded
from .call import Call
from .indexing import within

_MAX_SAMPLING_RATIO = 64
_MAX_SPATIAL_SCALE = 256  # keeps a scaled U16 coordinate exact as a float
_CROPPED_INTEGERS = (DataType.U8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)


def _check_pooling(
    call: Call, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> None:
    check_image(call, input)
    call.shape(rois, (5, rois.dim(1)))
    width, height = info.pooled_width(), info.pooled_height()
    check_positive(call, "info", pooled_width=width, pooled_height=height, spatial_scale=info.spatial_scale())
    shape = padded(input.resized(N=rois.dim(1), H=height, W=width), 4)
    call.output(output, shape, like=input, layout=input.layout)

    def problem(values: Array) -> str | None:
        if np.isin(values.reshape(-1, 5)[:, 0], np.arange(input.dim("N"))).all():
            return None
        return f"must start each row with the index of an image, from 0 to {input.dim('N') - 1}"

    call.check_values(rois, problem)


@rule("ROIAlignLayer")
def roi_align(call: Call, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    check_coordinates(call, rois, input)
    _check_pooling(call, input, rois, output, info)
    ratio, scale = info.sampling_ratio(), info.spatial_scale() * (0.125 if rois.is_quantized else 1)
    call.require(
        ratio <= _MAX_SAMPLING_RATIO, "info", f"needs a sampling_ratio of at most {_MAX_SAMPLING_RATIO}"
    )
    bins, size = np.array([info.pooled_width(), info.pooled_height()]), (input.dim("W"), input.dim("H"))

    def problem(values: Array) -> str | None:
        corners = values.reshape(-1, 5)[:, 1:].astype(np.float64) * scale
        if not np.isfinite(corners).all():
            return "must hold finite coordinates"
        extent = np.maximum(corners[:, 2:] - corners[:, :2], 1)
        spacing = extent / bins / (ratio or np.ceil(extent / bins * (1 + 1e-6)))
        last_sample = (corners[:, :2] + extent - spacing / 2) * (1 + 1e-6)  # with room for ACL's rounding
        outside = ((corners[:, :2] < 0) | (last_sample >= size)).any(1)
        mend = "clip it, and leave it at least one cell of the input wide and high"
        return (
            f"has a region, in row {outside.argmax()}, that leaves {input}; {mend}" if outside.any() else None
        )

    call.check_values(rois, problem)
    # ACL blends a sample in the last column or row with whatever comes next in memory. Give it the edge
    # again.
    padding = [(0, 0)] * 3
    for letter in "WH":
        padding[layout_axis(input.layout, letter)] = (0, 1)
    grown = call.temporary(input, shape=())
    call.layer("PadLayer", input, grown, padding, mode=PaddingMode.SYMMETRIC)
    call.native(input=grown)


@rule("ROIPoolingLayer")
def roi_pool(call: Call, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    call.types(rois, DataType.U16)
    _check_pooling(call, input, rois, output, info)
    call.require(
        info.spatial_scale() <= _MAX_SPATIAL_SCALE,
        "info",
        f"needs a spatial_scale of at most {_MAX_SPATIAL_SCALE}",
    )
    offsets = input.quantization.uniform().offset, output.quantization.uniform().offset
    takes_quantized = input.data_type is DataType.QASYMM8 and call.version >= (21, 5) and not any(offsets)
    if input.layout is DataLayout.NHWC:  # ACL takes every tensor as NCHW
        source = call.temporary(input, shape=(), layout=DataLayout.NCHW)
        target = call.temporary(output, shape=(), layout=DataLayout.NCHW)
        call.layer("Permute", input, source, (1, 2, 0))
        call.layer("ROIPoolingLayer", source.view(layout=DataLayout.NCHW), rois, target, info)
        call.layer("Permute", target, output, (2, 0, 1))
    elif input.data_type is not DataType.F32 and not takes_quantized:  # an empty bin would get a stored 0
        target = scratch_like(call, output)
        call.native(input=to_f32(call, input), output=target)
        convert(call, target, output)


@rule("CropResize")
def crop_resize(
    call: Call,
    input: Operand,
    boxes: Operand,
    images: Operand,
    output: Operand,
    size: Coordinates2D,
    method: InterpolationPolicy,
) -> None:
    call.types(input, *floats(call), *_CROPPED_INTEGERS)
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    call.max_rank(4, input)
    call.types(boxes, DataType.F32)
    call.shape(boxes, (4, boxes.dim(1)))
    call.types(images, DataType.S32, DataType.U32)
    call.shape(images, (boxes.dim(1),))
    check_positive(call, "size", x=size.x, y=size.y)
    call.require(method is not InterpolationPolicy.AREA, "method", "must be BILINEAR or NEAREST_NEIGHBOR")
    shape = (input.dim("C"), size.x, size.y, boxes.dim(1))
    call.output(output, shape, like=input, types=[DataType.F32], layout=DataLayout.NHWC)

    def problem(values: Array) -> str | None:
        corners = values.reshape(-1, 2, 2).astype(np.float64) * (input.dim("H") - 1, input.dim("W") - 1)
        if (abs(corners) < 2**24).all():
            largest = (abs(corners[:, 1] - corners[:, 0]) + 2).prod(1).max()
            if largest * input.dim("C") * 4 <= MAX_BYTES:
                return None
        return "has a box that is not finite or is far outside the image; coordinates run from 0 to 1"

    call.check_values(boxes, problem)
    call.check_values(images, within(0, input.dim("N") - 1))
