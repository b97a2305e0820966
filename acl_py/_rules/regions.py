"""Layers that resample regions of an image."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType, InterpolationPolicy
from .._generated.options import Coordinates2D, ROIPoolingLayerInfo
from .._values.info import MAX_BYTES
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from ._detecting import check_coordinates, check_positive
from .call import Call

_MAX_SPATIAL_SCALE = 256  # keeps a scaled U16 coordinate exact as a float
_CROPPED_INTEGERS = (DataType.U8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)


def _check_pooling(
    call: Call, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> None:
    check_image(call, input)
    call.shape(rois, (5, rois.dim(1)))
    width, height = info.pooled_width(), info.pooled_height()
    check_positive(call, "info", pooled_width=width, pooled_height=height, spatial_scale=info.spatial_scale())
    shape = input.resized(N=rois.dim(1), H=height, W=width)
    call.output(output, (*shape, 1, 1, 1)[:4], like=input, layout=input.layout)
    last = input.dim("N") - 1
    call.check_range(
        rois.part((1, rois.dim(1)), ()),
        0,
        last,
        f"each row must start with the index of an image, from 0 to {last}",
    )


@rule("ROIAlignLayer")
def roi_align(call: Call, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    check_coordinates(call, rois, input)
    _check_pooling(call, input, rois, output, info)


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
    # The cut is made in full, in F32, before it is scaled. `span` is its longest side, in images.
    span = math.sqrt(MAX_BYTES / (4 * input.count / input.dim("N")))
    margin = max(min(span, 2**24 / max(input.dim("W"), input.dim("H"))) - 1, 0) / 2
    advice = "a box is not finite or is far outside the image, whose coordinates run from 0 to 1"
    call.check_range(boxes, -margin, 1 + margin, advice)
    call.check_range(images, 0, input.dim("N") - 1)
