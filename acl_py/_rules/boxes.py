"""Layers that make and move boxes: priors, anchors and proposals."""

from __future__ import annotations

from typing import Any

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import BoundingBoxTransformInfo, GenerateProposalsInfo, PriorBoxLayerInfo
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from ._detecting import check_coordinates, check_positive, check_scores, declare_coordinates
from .call import Call

_MAX_IMAGE_SIZE = 2**24  # ACL rounds it to an int


def _check_image_size(call: Call, width: float, height: float) -> None:
    fits = all(0.5 <= size <= _MAX_IMAGE_SIZE for size in (width, height))
    call.require(fits, "info", f"needs an image of 1 to 2**24 pixels each way, not {width:g} by {height:g}")


@rule("BoundingBoxTransform")
def transform(
    call: Call, boxes: Operand, moved: Operand, deltas: Operand, info: BoundingBoxTransformInfo
) -> None:
    call.types(deltas, *floats(call), *QUANTIZED_8)
    check_coordinates(call, boxes, deltas)
    call.shape(boxes, (4, boxes.dim(1)))
    call.shape(deltas, (4 * max(deltas.dim(0) // 4, 1), boxes.dim(1)))
    check_positive(call, "info", scale=info.scale(), weights=min(info.weights()))
    _check_image_size(call, info.img_width() / info.scale(), info.img_height() / info.scale())
    declare_coordinates(call, moved, deltas.shape, deltas)


@rule("PriorBoxLayer")
def priors(call: Call, features: Operand, image: Operand, output: Operand, info: PriorBoxLayerInfo) -> None:
    call.types(features, DataType.F32)
    check_image(call, features, image)
    sizes, ratios, size = info.min_sizes(), info.aspect_ratios(), info.img_size()
    check_positive(call, "info", min_sizes=min(sizes, default=0), aspect_ratios=min(ratios, default=0))
    call.require(len(info.variances()) in (1, 4), "info", "needs 1 or 4 variances")
    call.require(min(size.x, size.y) >= 0, "info", "needs an img_size that is not negative")
    count = (len(sizes) * len(ratios) + len(info.max_sizes())) * features.dim("W") * features.dim("H")
    call.output(output, (4 * count, 2), like=features)


@rule("ComputeAllAnchors")
def all_anchors(call: Call, anchors: Operand, output: Operand, info: Any) -> None:
    """Only the old releases have this layer, and its ComputeAnchorsInfo."""
    call.types(anchors, *floats(call), DataType.QSYMM16)
    call.shape(anchors, (4, anchors.dim(1)))
    width, height = info.feat_width(), info.feat_height()
    check_positive(call, "info", feat_width=width, feat_height=height, spatial_scale=info.spatial_scale())
    call.require(
        width.is_integer() and height.is_integer(), "info", "needs a whole feat_width and feat_height"
    )
    shape = (4, anchors.dim(1) * int(width * height))
    call.output(output, shape, like=anchors, quantization=anchors.quantization)


@rule("GenerateProposalsLayer")
def proposals(
    call: Call,
    scores: Operand,
    deltas: Operand,
    anchors: Operand,
    boxes_out: Operand,
    scores_out: Operand,
    count_out: Operand,
    info: GenerateProposalsInfo,
) -> None:
    call.types(scores, *floats(call), *QUANTIZED_8)
    call.same_type(scores, deltas)
    check_image(call, scores, deltas)
    call.require(scores.dim("N") == 1, scores, "must hold one image")
    call.shape(deltas, scores.resized(C=4 * scores.dim("C")))
    check_coordinates(call, anchors, scores, DataType.QSYMM16)
    call.shape(anchors, (4, scores.dim("C")))
    call.require(info.values_per_roi() == 4, "info", "needs values_per_roi=4")
    check_positive(call, "info", spatial_scale=info.spatial_scale(), im_scale=info.im_scale())
    call.require(info.nms_thres() >= 0, "info", "needs an nms_thres that is not negative")
    _check_image_size(call, info.im_width(), info.im_height())
    check_scores(call, scores)
    total = scores.count
    declare_coordinates(call, boxes_out, (5, total), scores)
    call.output(scores_out, (total,), like=scores)
    call.output(count_out, (1,), like=scores, types=[DataType.U32])
