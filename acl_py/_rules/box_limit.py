"""Non-maximum suppression for each class, with a limit on the detections."""

from __future__ import annotations

import math

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import (
    ActivationFunction,
    ComparisonOperation,
    ConvertPolicy,
    DataType,
    NMSType,
    ReductionOperation,
)
from .._generated.options import ActivationLayerInfo, BoxNMSLimitInfo
from .._values.data_types import STORAGE, Array
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, floats
from ._detecting import (
    check_coordinates,
    check_positive,
    convert,
    declare_coordinates,
    filled,
    scratch,
    scratch_like,
    select,
    to_f32,
)
from .call import Call


@rule("BoxWithNonMaximaSuppressionLimit")
def suppress_with_limit(
    call: Call,
    scores: Operand,
    boxes: Operand,
    splits: Operand | None,
    scores_out: Operand,
    boxes_out: Operand,
    classes_out: Operand,
    splits_out: Operand | None,
    keeps: Operand | None,
    keeps_size: Operand | None,
    info: BoxNMSLimitInfo,
) -> None:
    """ACL writes as many rows as it finds, so it gets private outputs with room for every box."""
    call.types(scores, *floats(call), *QUANTIZED_8)
    call.max_rank(2, scores)
    classes, count, limit = scores.dim(0), scores.dim(1), info.detections_per_im()
    check_coordinates(call, boxes, scores)
    call.shape(boxes, (4 * classes, count))
    if info.soft_nms_enabled() and info.soft_nms_method() is NMSType.GAUSSIAN:
        check_positive(call, "info", soft_nms_sigma=info.soft_nms_sigma())
    if splits is not None:
        _check_one_image(call, splits, scores)
    candidates = count * max(classes - 1, 1)
    most = min(limit, candidates) if limit > 0 else candidates
    rows = candidates if scores_out.is_empty else scores_out.dim(0)
    call.require(rows >= most, scores_out, f"must have room for {most} detections")
    call.output(scores_out, (rows,), like=scores)
    declare_coordinates(call, boxes_out, (4, rows), scores)
    _declare_whole(call, classes_out, rows, scores, classes - 1)
    _declare_whole(call, keeps, rows, scores, count - 1)
    _declare_whole(call, splits_out, 1, scores, min(rows, candidates))
    call.output(keeps_size, (classes,), like=scores, types=[DataType.U32])

    scores, boxes = to_f32(call, scores), to_f32(call, boxes)
    if info.suppress_size():
        scores = _without_misfits(call, scores, boxes, info)
    room = max(rows, candidates)
    found = [scratch(call, width, room) for width in (1, 4, 1, 1)]
    for part in found:
        call.layer("Fill", part, 0)
    # ACL counts only when it is asked for both of these.
    indices = call.overwrite(found[3].view(shape=(room,)), "keeps")
    counts = call.overwrite(scratch(call, classes, data_type=DataType.U32), "keeps_size")
    for private in (indices, counts):
        call.output(private, None, like=private)
    call.roles.writes_part(scores_out, boxes_out, classes_out, indices)
    call.native(
        scores=scores,
        boxes=boxes,
        splits=None,
        scores_out=found[0].view(shape=(room,)),
        boxes_out=found[1],
        classes_out=found[2].view(shape=(room,)),
        splits_out=None,
        info=_without_size_filter(info),
    )
    if classes == 1 and most < candidates:  # ACL limits only the classes after the first
        for part in found:
            call.layer("Fill", part.part((part.dim(0), room - most), (0, most)), 0)
    elif rows < candidates:
        mend = f"is too small for the detections that tie with the last; give the outputs {candidates} rows"
        call.check_values(counts.view(), lambda values: mend if values.sum() > rows else None)
    for part, output in zip(found, (scores_out, boxes_out, classes_out, keeps), strict=True):
        if output is not None:
            convert(call, part.part((part.dim(0), rows), ()).view(shape=output.shape), output)
    _write_counts(call, counts, most if classes == 1 else candidates, keeps_size, splits_out)


def _check_one_image(call: Call, splits: Operand, scores: Operand) -> None:
    call.require(
        splits.count == 1, splits, "has several images, which ACL mixes up; run the layer once for each"
    )
    call.same_type(scores, splits)
    scale, offset = splits.quantization.uniform() if splits.is_quantized else (1, 0)

    def problem(values: Array) -> str | None:
        right = abs((values.item() - offset) * scale - scores.dim(1)) <= 0.5
        return None if right else f"must hold {scores.dim(1)}, the number of boxes, or be None"

    call.check_values(splits, problem)


def _declare_whole(call: Call, output: Operand | None, size: int, scores: Operand, largest: int) -> None:
    """An output of whole numbers: of the type of `scores` if that holds them exactly, or F32."""
    exact = int(np.iinfo(STORAGE[scores.data_type]).max) if scores.is_quantized else 2048
    types = [scores.data_type] * (largest <= exact) + [DataType.F32]
    call.output(output, (size,), like=scores, types=types, quantization=QuantizationInfo(1, 0))


def _without_misfits(call: Call, scores: Operand, boxes: Operand, info: BoxNMSLimitInfo) -> Operand:
    """Scores, with -inf for each box that is too small or has its centre outside the image."""
    count = scores.count
    planes, result = scratch(call, count, 4), scores.view(shape=(count,))
    call.layer("Transpose", boxes.view(shape=(4, count)), planes)
    lowest = filled(call, result, -math.inf)
    for axis, size in enumerate((info.im_width(), info.im_height())):
        low, high = (planes.part((count,), (0, row)) for row in (axis, axis + 2))
        extent, middle = scratch(call, count), scratch(call, count)
        call.layer("ArithmeticSubtraction", high, low, extent, ConvertPolicy.SATURATE)
        call.layer("ArithmeticAddition", high, low, middle, ConvertPolicy.SATURATE)
        # A box includes its last pixel.
        result = select(call, extent, ComparisonOperation.GreaterEqual, info.min_size() - 1, result, lowest)
        result = select(call, middle, ComparisonOperation.Less, 2 * size - 1, result, lowest)
    return result.view(shape=scores.shape)


def _without_size_filter(info: BoxNMSLimitInfo) -> BoxNMSLimitInfo:
    """ACL's filter measures not a box, but its overlap with each better one."""
    soft = (
        info.soft_nms_enabled(),
        info.soft_nms_method(),
        info.soft_nms_sigma(),
        info.soft_nms_min_score_thres(),
    )
    return BoxNMSLimitInfo(info.score_thresh(), info.nms(), info.detections_per_im(), *soft)


def _write_counts(
    call: Call, counts: Operand, most: int, each: Operand | None, total: Operand | None
) -> None:
    """ACL's own total leaves out the detections that tie at the limit."""
    if each is None and total is None:
        return
    limited, summed = scratch_like(call, counts), scratch(call, 1)
    bound = ActivationLayerInfo(ActivationFunction.BOUNDED_RELU, most)
    call.layer("ActivationLayer", to_f32(call, counts.view(data_type=DataType.S32)), limited, bound)
    if each is not None:
        convert(call, limited, each.view(data_type=DataType.S32))
    if total is not None:
        call.layer("ReductionOperation", limited, summed, 0, ReductionOperation.SUM)
        convert(call, summed, total)
