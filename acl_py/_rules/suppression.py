"""Layers that pick the best boxes or classes."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import DetectionOutputLayerInfo, DetectionPostProcessLayerInfo
from . import rule
from ._common import QUANTIZED_8, floats
from ._detecting import check_finite, check_positive, check_scores
from .call import Call

_MAX_PER_CLASS = 2**24  # ACL allocates this many indices


@rule("TopKV", scales=False)
def in_top_k(call: Call, predictions: Operand, targets: Operand, output: Operand) -> None:
    call.types(predictions, *floats(call), DataType.S32, *QUANTIZED_8)
    call.max_rank(2, predictions)
    call.types(targets, DataType.U32)
    call.shape(targets, (predictions.dim(1),))
    call.output(output, targets.shape, like=targets, types=[DataType.U8])
    call.check_range(targets, 0, predictions.dim(0) - 1)
    check_scores(call, predictions)


@rule("NonMaximumSuppression")
def suppress(call: Call, boxes: Operand, scores: Operand, indices: Operand, most: int) -> None:
    call.types(boxes, DataType.F32)
    call.shape(boxes, (4, boxes.dim(1)))
    call.shape(scores, (boxes.dim(1),))
    call.require(most, "most", "must be at least 1")
    call.output(indices, (max(most, indices.dim(0)),), like=boxes, types=[DataType.S32])
    if indices.dim(0) > most:
        call.roles.writes_part(indices)
    check_finite(call, boxes)
    check_scores(call, scores)


@rule("DetectionPostProcessLayer")
def post_process(
    call: Call,
    encodings: Operand,
    scores: Operand,
    anchors: Operand,
    boxes_out: Operand,
    classes_out: Operand,
    scores_out: Operand,
    count_out: Operand,
    info: DetectionPostProcessLayerInfo,
) -> None:
    call.types(encodings, DataType.F32, *QUANTIZED_8)
    dequantizes = call.backend == "NE" or info.dequantize_scores()
    call.types(scores, encodings.data_type if dequantizes else DataType.F32)
    most, per_box, classes = info.max_detections(), info.max_classes_per_detection(), info.num_classes()
    check_positive(call, "info", max_detections=most, max_classes_per_detection=per_box, num_classes=classes)
    scales = info.scale_value_y(), info.scale_value_x(), info.scale_value_h(), info.scale_value_w()
    check_positive(call, "info", scales_values=min(scales))
    if info.use_regular_nms():
        fits = 0 < info.detection_per_class() <= _MAX_PER_CLASS
        call.require(fits, "info", "needs a detection_per_class from 1 to 2**24")
    count = encodings.dim(1)
    call.shape(encodings, (4, count))
    call.shape(anchors, (4, count))
    call.shape(scores, (classes + 1, count))
    rows = (most * per_box, *encodings.shape[2:3])
    outputs = {boxes_out: (4, *rows), classes_out: rows, scores_out: rows, count_out: (1,)}
    for output, shape in outputs.items():
        call.output(output, shape, like=encodings, types=[DataType.F32])
    call.roles.writes_part(boxes_out, classes_out, scores_out)
    check_scores(call, scores)


@rule("DetectionOutputLayer")
def detection_output(
    call: Call,
    offsets: Operand,
    scores: Operand,
    priors: Operand,
    output: Operand,
    info: DetectionOutputLayerInfo,
) -> None:
    call.types(offsets, DataType.F32)
    classes, most = info.num_classes(), info.keep_top_k()
    check_positive(call, "info", num_classes=classes, keep_top_k=most)
    call.require(0 < info.eta() <= 1, "info", "needs an eta above 0 and at most 1")
    count, batches = max(priors.dim(0) // 4, 1), offsets.dim(1)
    call.shape(priors, (4 * count, 2, priors.dim(2)))
    call.shape(offsets, (4 * count * info.num_loc_classes(), batches))
    call.shape(scores, (count * classes, batches))
    call.output(output, (7, most * batches), like=offsets)
    call.roles.writes_part(output)
    check_scores(call, scores)
