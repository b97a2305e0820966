"""The operators of detectors."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops._detection import best_first, greedily_kept, pooled_regions
from ...ops._selecting import flat_nonzero
from .table import chosen, operator


@operator("NonMaxSuppression", staged=True)
def suppress(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    overlap: Array | None = None,
    least_score: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    (images, classes, count), rows = scores.shape, [np.zeros((0, 3), np.int64)]
    require(boxes.shape == (images, count, 4), f"needs boxes of the shape {(images, count, 4)}")
    limit, threshold = (0 if one is None else one.item() for one in (most, overlap))
    if not scores.size or limit <= 0:
        return rows[0]
    bar = np.array(-math.inf if least_score is None else least_score, scores.dtype).reshape(())
    candidates = flat_nonzero(ops.greater(scores, bar))
    starts = candidates.searchsorted(np.arange(images * classes + 1) * count)
    for group in np.flatnonzero(np.diff(starts)).tolist():
        image, label = divmod(group, classes)
        places = candidates[starts[group] : starts[group + 1]] - group * count
        order = places[best_first(scores[image, label, places])]
        kept = greedily_kept(
            boxes[image], order, threshold, limit, "centred" if center_point_box else "any corners"
        )
        rows.append(np.empty((len(kept), 3), np.int64))
        rows[-1][:, :2], rows[-1][:, 2] = (image, label), kept
    return np.concatenate(rows)


def _adapts(sampling_ratio: int = 0, **others: object) -> bool:
    return sampling_ratio <= 0


@operator("RoiAlign", since=16, staged=_adapts)
def roi_align(
    x: Data,
    boxes: Data,
    images: Data,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Data:
    kinds = {"half_pixel": True, "output_half_pixel": False}
    aligned = chosen("coordinate_transformation_mode", coordinate_transformation_mode, kinds)
    require(mode in ("avg", "max"), f"mode must be avg or max, not {mode!r}")
    require(0 < output_height * output_width <= 2**20, "takes from 1 to 2**20 bins")
    size = output_height, output_width
    return pooled_regions(x, images, boxes, size, spatial_scale, aligned, mode, sampling_ratio)


@operator("RoiAlign", staged=_adapts)
def unaligned_roi_align(x: Data, boxes: Data, images: Data, **attributes: Data) -> Data:
    return roi_align(x, boxes, images, coordinate_transformation_mode="output_half_pixel", **attributes)
