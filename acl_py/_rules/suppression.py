"""Layers that pick the best boxes or classes."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import ComparisonOperation, DataType, DetectionOutputLayerCodeType
from .._generated.options import DetectionOutputLayerInfo, DetectionPostProcessLayerInfo
from . import rule
from ._common import QUANTIZED_8, floats
from ._detecting import check_positive, scratch_like, select, to_f32
from .call import Call
from .indexing import within

_MAX_PER_CLASS = 2**24  # ACL allocates this many indices


@rule("TopKV")
def in_top_k(call: Call, predictions: Operand, targets: Operand, output: Operand) -> None:
    call.types(predictions, *floats(call), DataType.S32, *QUANTIZED_8)
    call.max_rank(2, predictions)
    call.types(targets, DataType.U32)
    call.shape(targets, (predictions.dim(1),))
    call.output(output, targets.shape, like=targets, types=[DataType.U8])
    call.check_values(targets, within(0, predictions.dim(0) - 1))
    if predictions.data_type in floats(call):
        # ACL takes floats within an epsilon as equal, as most of a softmax is. It compares integers exactly,
        # and the bits of a float's magnitude are in the same order as its values.
        values = to_f32(call, predictions)
        magnitude, negated = scratch_like(call, values), scratch_like(call, values, DataType.S32)
        bits = magnitude.view(data_type=DataType.S32)
        call.layer("AbsLayer", values, magnitude)
        call.layer("NegLayer", bits, negated)
        call.native(predictions=select(call, values, ComparisonOperation.Less, 0, negated, bits))


@rule("NonMaximumSuppression")
def suppress(call: Call, boxes: Operand, scores: Operand, indices: Operand, most: int) -> None:
    call.types(boxes, DataType.F32)
    call.shape(boxes, (4, boxes.dim(1)))
    call.shape(scores, (boxes.dim(1),))
    call.require(most, "most", "must be at least 1")
    call.output(indices, (most,), like=boxes, types=[DataType.S32])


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
    else:
        mend = (
            "needs use_regular_nms for several classes per detection, as ACL's fast method mixes up "
            "their boxes"
        )
        call.require(1 in (per_box, classes), "info", mend)
    count = encodings.dim(1)
    call.shape(encodings, (4, count))
    call.shape(anchors, (4, count))
    call.shape(scores, (classes + 1, count))
    rows = (most * per_box, *encodings.shape[2:3])
    outputs = {boxes_out: (4, *rows), classes_out: rows, scores_out: rows, count_out: (1,)}
    for output, shape in outputs.items():
        call.output(output, shape, like=encodings, types=[DataType.F32])
    if call.backend == "CPP":
        call.roles.unmanaged()  # it hands its scratch tensors to the manager, and never acquires them
    if per_box > 1:  # ACL clears only the first max_detections rows
        for output in (boxes_out, classes_out, scores_out):
            call.layer("Fill", output, 0)
            call.roles.writes_part(output)
        call.native()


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
    classes, most, background = info.num_classes(), info.keep_top_k(), info.background_label_id()
    check_positive(call, "info", num_classes=classes, keep_top_k=most)
    call.require(0 < info.eta() <= 1, "info", "needs an eta above 0 and at most 1")
    implemented = info.code_type() is not DetectionOutputLayerCodeType.TF_CENTER
    call.require(implemented, "info", "asks for TF_CENTER, which ACL lacks; use DetectionPostProcessLayer")
    count, batches = max(priors.dim(0) // 4, 1), offsets.dim(1)
    call.shape(priors, (4 * count, 2))
    call.shape(offsets, (4 * count * info.num_loc_classes(), batches))
    call.shape(scores, (count * classes, batches))
    call.output(output, (7, most * batches), like=offsets)
    # ACL tells the number of detections only by the output's valid region.
    call.layer("Fill", output, -1)
    call.roles.writes_part(output)
    # It files shared boxes under the label -1, and skips them if that is the background's too.
    call.native(
        info=DetectionOutputLayerInfo(
            classes,
            info.share_location(),
            info.code_type(),
            most,
            info.nms_threshold(),
            info.top_k(),
            classes if background == -1 else background,
            info.confidence_threshold(),
            info.variance_encoded_in_target(),
            info.eta(),
        )
    )
