"""The operators of detectors."""

from __future__ import annotations

import numpy as np

from ... import ops
from ..._generated import options
from ..._graph.types import require
from ..._mirror.catalogue import class_named
from ..._values.data_types import Array
from ...ops import Value
from ...ops._detection import greedily_kept
from ...ops._selecting import flat_nonzero
from .table import operator

_MOST_DETECTIONS = 2**16


@operator("NON_MAX_SUPPRESSION_V4", staged=True)
def suppress(
    boxes: Array, scores: Array, most: Array, overlap: Array, least_score: Array
) -> tuple[Array, Array]:
    """The indices, filled up with zeros, and their count. An overlap of the threshold itself is too much."""
    require(scores.ndim == 1 and boxes.shape == (len(scores), 4), "needs N boxes of 4 corners, and N scores")
    require(0 <= most.item() <= _MOST_DETECTIONS, f"gives at most {_MOST_DETECTIONS:,} detections")
    require(0 <= overlap.item() <= 1, "the threshold of overlap must be from 0 to 1")
    candidates = flat_nonzero(scores, over=least_score)
    below = float(np.nextafter(overlap.reshape(()), np.float32(0)))
    limit = most.item() if overlap else min(most.item(), 1)
    kept = greedily_kept(boxes, scores, candidates, below, limit, "any corners")
    return np.pad(kept, (0, most.item() - len(kept))).astype(np.int32), np.array(len(kept), np.int32)


@operator("NON_MAX_SUPPRESSION_V5", staged=True)
def suppress_with_scores(
    boxes: Array, scores: Array, most: Array, overlap: Array, least_score: Array, sigma: Array
) -> tuple[Array, Array, Array]:
    require(not sigma, "has no soft suppression, so its sigma must be 0")
    indices, count = suppress(boxes, scores, most, overlap, least_score)
    return indices, np.pad(scores[indices[:count]], (0, len(indices) - int(count))), count


@operator("TFLite_Detection_PostProcess")
def detections(
    encodings: Value,
    scores: Value,
    anchors: Value,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    num_classes: int,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    use_regular_nms: bool = False,
    detections_per_class: int = 100,
    _output_quantized: bool = False,  # these three are notes for the converter
    _output_types: object = None,
    _support_output_type_float_in_quantized_op: bool = False,
) -> list[Value]:
    """Boxes, classes, scores and their count. ACL's layer wants a background class, and no key points."""
    require(
        max(max_detections * max_classes_per_detection, detections_per_class) <= _MOST_DETECTIONS,
        f"gives at most {_MOST_DETECTIONS:,} detections",
    )
    info = options.DetectionPostProcessLayerInfo(
        max_detections,
        max_classes_per_detection,
        nms_score_threshold,
        nms_iou_threshold,
        num_classes,
        (y_scale, x_scale, h_scale, w_scale),
        bool(use_regular_nms),
        detections_per_class,
    )
    scores = ops.pad(scores, (1, 0)) if scores.shape[-1] == num_classes else scores
    layer = class_named("NEDetectionPostProcessLayer")
    boxes, classes, scores, count = ops.apply(layer, encodings[..., :4], scores, anchors, info)
    return [boxes.reshape(1, -1, 4), classes.reshape(1, -1), scores.reshape(1, -1), count.reshape(1)]
