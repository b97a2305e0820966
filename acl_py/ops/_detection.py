"""torchvision's nms and roi_align. ACL's own layers for them have other meanings at the edges."""

import math
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.arrays import unpack
from .._graph.types import Shape, require
from .._graph.value import Value, constant
from .._values.data_types import Array
from .._values.dimensions import as_integer
from .._values.scalars import as_real
from . import _reduction
from ._arithmetic import maximum, minimum, where
from ._common import MAX_INT, per_axis, require_floats, reshaped
from ._indexing import embedding
from ._math import ceil, clip, floor
from ._op import op, staged_op, value
from ._selecting import sort
from ._typing import Data, Ints

_BLOCK = 64  # boxes that are decided at once


@op
def _survivors(boxes: Value, count: int, threshold: float, form: str) -> Value:
    """Which of the last so many columns, each a box, overlap no earlier one that is left."""
    low, high = boxes[:2], boxes[2:]
    if form == "centred":
        low, high = low - high / 2, low + high / 2
    elif form == "any corners":
        low, high = minimum(low, high), maximum(low, high)
    sides = p.unary(high - low, function="clamp", a=0, b=math.inf)
    areas = sides[0] * sides[1]
    shared = minimum(high[:, :, None], high[:, None, -count:]) - maximum(
        low[:, :, None], low[:, None, -count:]
    )
    shared = p.unary(shared, function="clamp", a=0, b=math.inf)
    overlap = shared[0] * shared[1]
    return p.survivors(overlap / (areas[:, None] + areas[-count:] - overlap) > threshold)


def _room_for(count: int, least: int) -> int:
    """Few sizes, so that few graphs are built."""
    return max(least, 1 << (count - 1).bit_length()) if count else 0


def best_first(scores: Array) -> Array:
    padded = np.full(_room_for(len(scores), _BLOCK), -np.inf, scores.dtype)
    padded[: len(scores)] = scores
    order: Array = sort(padded, descending=True)[1][: len(scores)]
    return order


def greedily_kept(boxes: Array, order: Array, threshold: float, most: int, form: str = "corners") -> Array:
    """Those in `order` that overlap no earlier kept one too much. It stops once it has `most`."""
    require(threshold >= 0, f"the threshold of overlap cannot be {threshold}")
    kept = order[:0]
    for start in range(0, len(order), _BLOCK):
        if len(kept) >= most:
            break
        block, room = order[start : start + _BLOCK], _room_for(len(kept), _BLOCK // 4)
        corners = np.zeros((4, room + _BLOCK), np.float32)  # an empty box overlaps nothing
        corners[:, : len(kept)], corners[:, room : room + len(block)] = boxes[kept].T, boxes[block].T
        kept = np.concatenate([kept, block[_survivors(corners, _BLOCK, threshold, form)[: len(block)]]])
    return kept[:most]


@staged_op
def nms(boxes: Any, scores: Any, iou_threshold: float) -> Any:
    """The int64 indices of the boxes (x1, y1, x2, y2) that no better one overlaps by more, the best first."""
    (corners, kind), (ranks, other) = unpack(boxes), unpack(scores)
    require(kind.is_float and other.is_float, f"nms: needs floats, not {kind} and {other}")
    require(
        ranks.ndim == 1 and corners.shape == (len(ranks), 4), "nms: needs N boxes of 4 corners, and N scores"
    )
    return greedily_kept(corners, best_first(ranks), as_real(iou_threshold, "iou_threshold"), len(ranks))


def _bins(ends: Value, count: int, scale: float, aligned: bool) -> tuple[Value, Value]:
    """Along one axis, where each box starts and how long its bins are, as (boxes, 1, 1)."""
    start, end = (reshaped(ends[:, at] * scale - 0.5 * aligned, len(ends), 1, 1) for at in (0, 1))
    return start, (end - start if aligned else maximum(end - start, 1)) / count


def _taps(start: Value, step: Value, grid: Any, most: int, count: int, length: int) -> list[Value]:
    """The two pixels around each sample, their weights, and whether that box has such a sample."""
    samples = np.arange(most, dtype=np.float32)
    places = (
        start + step * np.arange(count, dtype=np.float32)[:, None] + step * (samples + 0.5) / maximum(grid, 1)
    )
    is_sample = grid + places * 0 > samples
    counts = (is_sample & (places >= -1) & (places <= length)).astype("float32")
    places = clip(places, 0, length - 1)
    low = floor(places)
    pairs = (
        (low, minimum(low + 1, length - 1)),
        ((low + 1 - places) * counts, (places - low) * counts),
        (is_sample,) * 2,
    )
    return [p.concatenate(*pair, axis=2) for pair in pairs]


@op
def _most_samples(boxes: Value, size: Shape, scale: float, aligned: bool) -> Value:
    steps = [_bins(boxes[:, 1 - at :: 2], size[at], scale, aligned)[1] for at in (0, 1)]
    return p.cast(ceil(_reduction.max(p.concatenate(*steps, axis=1), (0, 2))), dtype="int32")


@op
def _aligned(
    input: Value,
    batches: Data,
    boxes: Data,
    size: Shape,
    scale: float,
    aligned: bool,
    mode: str,
    ratio: int,
    most: tuple[int, ...],
) -> Value:
    corners, (images, channels, height, width) = value(boxes), input.shape
    require_floats(input, corners)
    taps, grids = [], []
    for at, length in enumerate((height, width)):
        start, step = _bins(corners[:, 1 - at :: 2].astype("float32"), size[at], scale, aligned)
        grids.append(step * 0 + ratio if ratio > 0 else ceil(step))
        taps.append(_taps(start, step, grids[-1], most[at], size[at], length))
    (rows, down, is_row), (columns, across, is_column) = (
        [x[:, :, None, :, None] for x in taps[0]],
        [x[:, None, :, None, :] for x in taps[1]],
    )
    image = p.check(
        value(batches).astype("int32"), low=0, high=images - 1, problem="a box must name one of the images"
    )
    places = (
        reshaped(image, len(image), 1, 1, 1, 1) * height + rows.astype("int32")
    ) * width + columns.astype("int32")
    pixels = embedding(places, reshaped(input.transpose(0, 2, 3, 1), -1, channels))
    terms = pixels * (down * across)[..., None].astype(input.dtype)
    samples = (maximum(grids[0], 0) * maximum(grids[1], 0))[..., None].astype(input.dtype)
    if mode == "avg":
        y = _reduction.sum(terms, (3, 4)) / maximum(samples, 1)
    else:
        y = where(
            samples > 0, _reduction.max(where((is_row & is_column)[..., None], terms, -math.inf), (3, 4)), 0
        )
    return p.transpose(y, axes=(0, 3, 1, 2))


def pooled_regions(
    input: Any,
    batches: Any,
    boxes: Any,
    size: Shape,
    scale: float,
    aligned: bool,
    mode: str,
    ratio: int,
) -> Any:
    """With no `ratio`, the largest box sets the number of samples, so the boxes must be arrays."""
    require(
        input.ndim == 4 and boxes.shape[1:] == (4,), "needs NCHW images, and a row of corners for each box"
    )
    if not len(boxes):
        return np.zeros((0, input.shape[1], *size), input.dtype)
    most = (
        (ratio,) * 2
        if ratio > 0
        else tuple(np.maximum(_most_samples(boxes, size, scale, aligned), 1).tolist())
    )
    require(max(most) <= 1024, "takes at most 1,024 samples along each side of a bin")
    return _aligned(input, batches, boxes, size, scale, aligned, mode, ratio, most)


@op
def _roi_align(input: Value, boxes: Data, size: Shape, scale: float, aligned: bool, ratio: int) -> Value:
    y = pooled_regions(input, value(boxes)[:, 0], value(boxes)[:, 1:], size, scale, aligned, "avg", ratio)
    return y if isinstance(y, Value) else constant(y)


@staged_op
def _adaptive_roi_align(input: Any, boxes: Any, size: Shape, scale: float, aligned: bool) -> Any:
    rows = unpack(boxes)[0]
    return pooled_regions(unpack(input)[0], rows[:, 0], rows[:, 1:], size, scale, aligned, "avg", 0)


def roi_align(
    input: Any,
    boxes: Any,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Any:
    """The mean of bilinear samples in each bin of each box, which is a row (image, x1, y1, x2, y2)."""
    options = per_axis(output_size, 2, "output_size"), as_real(spatial_scale, "spatial_scale"), bool(aligned)
    ratio = as_integer(sampling_ratio, -MAX_INT, MAX_INT, "sampling_ratio")
    return (
        _roi_align(input, boxes, *options, ratio)
        if ratio > 0
        else _adaptive_roi_align(input, boxes, *options)
    )
