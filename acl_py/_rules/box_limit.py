"""Non-maximum suppression for each class, with a limit on the detections."""

from __future__ import annotations

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataType, NMSType
from .._generated.options import BoxNMSLimitInfo
from .._values.data_types import STORAGE
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, floats
from ._detecting import check_coordinates, check_finite, check_positive, check_scores, declare_coordinates
from .call import Call


def candidates_in(scores: Operand) -> int:
    """Class 0 is the background, unless it is the only one."""
    return scores.dim(1) * max(scores.dim(0) - 1, 1)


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
    call.types(scores, *floats(call), *QUANTIZED_8)
    call.max_rank(2, scores)
    classes, count, limit = scores.dim(0), scores.dim(1), info.detections_per_im()
    check_coordinates(call, boxes, scores)
    call.shape(boxes, (4 * classes, count))
    if info.soft_nms_enabled() and info.soft_nms_method() is NMSType.GAUSSIAN:
        check_positive(call, "info", soft_nms_sigma=info.soft_nms_sigma())
    if splits is not None:
        _check_splits(call, splits, scores)
    check_scores(call, scores)
    check_finite(call, boxes)
    candidates = candidates_in(scores)
    most = min(limit, candidates) if limit > 0 else candidates
    rows = candidates if scores_out.is_empty else scores_out.dim(0)
    call.require(rows >= most, scores_out, f"must have room for {most} detections")
    call.output(scores_out, (rows,), like=scores)
    declare_coordinates(call, boxes_out, (4, rows), scores)
    _declare_whole(call, classes_out, rows, scores, classes - 1)
    _declare_whole(call, keeps, rows, scores, count - 1)
    _declare_whole(call, splits_out, splits.count if splits else 1, scores, min(rows, candidates))
    call.output(keeps_size, (classes,), like=scores, types=[DataType.U32])
    call.roles.writes_part(scores_out, boxes_out, classes_out, keeps)


def _check_splits(call: Call, splits: Operand, scores: Operand) -> None:
    call.same_type(scores, splits)
    if splits.count == 1:
        scale, offset = splits.quantization.uniform() if splits.is_quantized else (1, 0)
        low, high = ((scores.dim(1) + slack) / scale + offset for slack in (-0.5, 0.5))
        call.check_range(splits, low, high, f"it must hold {scores.dim(1)}, the number of boxes, or be None")


def _declare_whole(call: Call, output: Operand | None, size: int, scores: Operand, largest: int) -> None:
    """An output of whole numbers: of the type of `scores` if that holds them exactly, or F32."""
    exact = int(np.iinfo(STORAGE[scores.data_type]).max) if scores.is_quantized else 2048
    types = [scores.data_type] * (largest <= exact) + [DataType.F32]
    call.output(output, (size,), like=scores, types=types, quantization=QuantizationInfo(1, 0))
