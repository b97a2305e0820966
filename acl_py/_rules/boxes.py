"""Layers that make and move boxes: priors, anchors and proposals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataLayout, DataType
from .._generated.options import (
    BoundingBoxTransformInfo,
    BoxNMSLimitInfo,
    GenerateProposalsInfo,
    PriorBoxLayerInfo,
)
from . import rule
from ._common import QUANTIZED_8, check_image, floats
from ._detecting import (
    check_coordinates,
    check_positive,
    convert,
    declare_coordinates,
    scratch,
    scratch_like,
    to_f32,
)
from .call import Call

_MAX_IMAGE_SIZE = 2**24  # ACL rounds it to an int
_SUPPRESS = "BoxWithNonMaximaSuppressionLimit"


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
    if deltas.is_quantized:  # validate wants an 8-bit output, and the kernel writes 16 bits
        result = scratch_like(call, moved)
        call.native(boxes=to_f32(call, boxes), moved=result, deltas=to_f32(call, deltas))
        convert(call, result, moved)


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
    """Made of other layers. ACL's own overruns its buffers when a topN is below the number of anchors, and
    drops each box that is too far from a better one to overlap it by min_size.
    """
    call.types(scores, *floats(call), *QUANTIZED_8)
    call.same_type(scores, deltas)
    check_image(call, scores, deltas)
    call.require(scores.dim("N") == 1, scores, "must hold one image")
    call.shape(deltas, scores.resized(C=4 * scores.dim("C")))
    check_coordinates(call, anchors, scores, DataType.QSYMM16)
    call.shape(anchors, (4, scores.dim("C")))
    call.require(info.values_per_roi() == 4, "info", "needs values_per_roi=4")
    check_positive(call, "info", spatial_scale=info.spatial_scale(), im_scale=info.im_scale())
    width, height, total = info.im_width(), info.im_height(), scores.count
    _check_image_size(call, width, height)
    declare_coordinates(call, boxes_out, (5, total), scores)
    call.output(scores_out, (total,), like=scores)
    call.output(count_out, (1,), like=scores, types=[DataType.U32])

    boxes, ranks = scratch(call, 4, total), _by_anchor(call, scores, 1)
    placed = _placed_anchors(call, anchors, scores, info.spatial_scale())
    call.layer(
        "BoundingBoxTransform",
        placed,
        boxes,
        _by_anchor(call, deltas, 4),
        BoundingBoxTransformInfo(width, height, 1),
    )
    if 0 < (most := info.pre_nms_topN()) < total:
        # A score that is passed over would leave an unused row among the best.
        call.check_values(scores, lambda values: None if (values > -math.inf).all() else "holds NaN or -inf")
        best = scratch(call, most), scratch(call, 4, most), scratch(call, most)
        call.layer(_SUPPRESS, ranks, boxes, None, *best, info=BoxNMSLimitInfo(-math.inf, math.inf, most))
        ranks, boxes = best[0].view(shape=(1, most)), best[1]
    limits = BoxNMSLimitInfo(
        -math.inf,
        info.nms_thres(),
        info.post_nms_topN(),
        suppress_size=True,
        min_size=info.min_size() * info.im_scale(),
        im_width=width + 1,
        im_height=height + 1,
    )
    kept, rois = (
        (scratch(call, total), scratch(call, 4, total), scratch(call, total)),
        scratch(call, 5, total),
    )
    call.layer(_SUPPRESS, ranks, boxes, None, *kept, keeps_size=count_out, info=limits)
    call.layer("PadLayer", kept[1], rois, [(1, 0)])
    convert(call, rois, boxes_out)
    convert(call, kept[0], scores_out)


def _by_anchor(call: Call, maps: Operand, width: int) -> Operand:
    """One F32 row for each anchor at each place."""
    result = to_f32(call, maps)
    if maps.layout is DataLayout.NCHW:
        source, result = result, call.temporary(result, shape=())
        call.layer("Permute", source, result, (2, 0, 1))
    return result.view(shape=(width, maps.count // width), layout=DataLayout.NCHW)


def _placed_anchors(call: Call, anchors: Operand, maps: Operand, scale: float) -> Operand:
    rows, columns = np.indices((maps.dim("H"), maps.dim("W"))).reshape(2, -1, 1)
    with np.errstate(over="ignore"):
        shifts = call.constant(np.stack([columns, rows] * 2, -1) / scale, data_type=DataType.F32)
    result = scratch(call, 4, anchors.dim(1), len(rows))
    source = to_f32(call, anchors).view(layout=DataLayout.NCHW)
    call.layer("ArithmeticAddition", source, shifts, result, ConvertPolicy.SATURATE)
    return result.view(shape=(4, maps.count))
