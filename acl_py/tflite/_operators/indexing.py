"""Operators that pick or place elements by their indices."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._generated import options
from ..._graph.types import require
from ..._mirror.catalogue import class_named
from ..._model import xp
from ..._model.composed import clip
from ..._model.xp import Data
from ..._values.data_types import Array
from ...onnx._operators.indexing import gather_slices
from ...ops import Value
from .table import operator

_MOST_DETECTIONS = 2**16

operator("EMBEDDING_LOOKUP", on_arrays=True)(lambda indices, table: xp.take(table, indices, 0))
operator("GATHER_ND", on_arrays=True)(lambda x, indices: gather_slices(x, indices))


@operator("GATHER", on_arrays=True)
def gather(x: Data, indices: Data, *, axis: int = 0, batch_dims: int = 0) -> Data:
    if not batch_dims:
        return xp.take(x, indices, axis)
    axis, shared = range(x.ndim)[axis], batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    require(0 <= shared <= axis, "batch_dims cannot be above axis")
    picks = indices.shape[shared:]
    places = indices.reshape(*indices.shape[:shared], *[1] * (axis - shared), math.prod(picks), 1)
    places = xp.broadcast_to(places, (*x.shape[:axis], math.prod(picks), 1))
    return gather_slices(x, places, batch_dims=axis).reshape(*x.shape[:axis], *picks, *x.shape[axis + 1 :])


@operator("ONE_HOT", known="depth", on_arrays=True)
def one_hot(indices: Data, depth: Array, on: Data, off: Data, *, axis: int = 0) -> Data:
    axis = range(indices.ndim + 1)[axis]
    require(0 < depth.item() <= xp.MAX_TABLE, "depth must be from 1 to 2**24")
    classes = np.arange(depth.item(), dtype=indices.dtype).reshape(-1, *[1] * (indices.ndim - axis))
    return xp.where(xp.equal(xp.expand_dims(indices, axis), classes), on.reshape(()), off.reshape(()))


@operator("DYNAMIC_UPDATE_SLICE")
def update_slice(x: Value, update: Value, starts: Value) -> Value:
    """A start is moved so that the update fits."""
    require(update.ndim == x.ndim == starts.size, "needs a start and a size for each axis")

    def updated(whole: Value, axis: int) -> Value:
        if axis == x.ndim:
            return update
        if (room := x.shape[axis] - update.shape[axis]) == 0:
            return updated(whole, axis + 1)
        require(room > 0, "the update is larger than the tensor")
        places = clip(starts[axis], 0, room) + np.arange(update.shape[axis], dtype=starts.dtype)
        return ops.index_copy(whole, axis, places, updated(ops.take(whole, places, axis), axis + 1))

    return updated(x, 0)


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
