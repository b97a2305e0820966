"""Layers that resample regions of an image."""

from __future__ import annotations

import math

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import DataLayout, DataType, InterpolationPolicy
from ..._generated.options import Coordinates2D, ROIPoolingLayerInfo
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._boxes import coordinates
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, image, in_layout


def _features(draw: Draw, data_type: DataType, layout: DataLayout) -> Data:
    sizes = (
        draw.integer(1, 2),
        draw.integer(1, 3),
        draw.integer(1, 9),
        draw.length(draw.integer(1, 11), 1000),
    )
    return image(draw, sizes, data_type, layout)


def _pooled(draw: Draw, regions: list[Array], x: Data) -> Data:
    return expect(in_layout(np.stack(regions), x.layout), like=x, quantization=draw.quantization(x.data_type))


def _tents(places: Array, size: int) -> Array:
    """The weight of each of `size` cells in a linear interpolation at each place."""
    weights: Array = np.maximum(1 - abs(places[..., None] - np.arange(size)), 0)
    return weights


def _aligned(maps: Array, low: float, high: float, bins: int, ratio: int) -> Array:
    """Pools the last axis. A bin is moved to start at 0 or later, and is 0 if it is wholly outside."""
    size, step = maps.shape[-1], max(high - low, 1) / bins
    samples, edges = ratio or math.ceil(step), np.clip(low + step * np.arange(bins + 1), 0, size)
    places = edges[:-1, None] + step * (np.arange(samples) + 0.5) / samples
    before, after = (maps[..., np.minimum(places.astype(int) + one, size - 1)] for one in (0, 1))
    return np.where(np.diff(edges) > 0, (before * (1 - places % 1) + after * (places % 1)).mean(-1), 0)


@case("ROIAlignLayer", data_type=FLOATS + QUANTIZED_8, layout=LAYOUTS)
def roi_align(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    draw.needs(
        data_type is not DataType.QASYMM8_SIGNED or draw.version >= (21, 0), "this release lacks the type"
    )
    x = _features(draw, data_type, layout)
    maps, count = as_nchw(x), draw.integer(1, 4)
    across, down, ratio = draw.integer(1, 4), draw.integer(1, 3), draw.integer(0, 2)
    scale, size = draw.choice([1, 0.5, 0.125]), np.array(maps.shape[:1:-1])
    low: Array = draw.numbers.integers(0, 4 * size - 4, (count, 2), endpoint=True)
    high = np.minimum(low + draw.numbers.integers(0, 4 * size, (count, 2), endpoint=True), 4 * size)
    if draw.flag():  # past the edges, with no bin's end on one
        least = 0 if x.data_type in QUANTIZED_8 else -2 * size
        low = draw.numbers.integers(least, 4 * size, (count, 2)) + 0.5
        high = low + 12 * draw.numbers.integers(0, size // 3, (count, 2), endpoint=True)
    images = draw.numbers.integers(0, len(maps), count)
    rois = coordinates(np.column_stack([images, low / 4 / scale, high / 4 / scale]), data_type)
    rois.stored[:, 0] = images  # never quantized
    regions = [
        _aligned(_aligned(maps[index], x1, x2, across, ratio).swapaxes(1, 2), y1, y2, down, ratio).swapaxes(
            1, 2
        )
        for index, (x1, y1), (x2, y2) in zip(images, low / 4, high / 4, strict=True)
    ]
    info = ROIPoolingLayerInfo(across, down, scale, ratio)
    return Problem(x, rois, _pooled(draw, regions, x), info)


def _bins(low: int, high: int, scale: float, count: int) -> list[slice]:
    start, extent = math.floor(low * scale + 0.5), max(math.floor((high - low) * scale + 0.5), 1)
    return [slice(start + extent * one // count, start + extent * (one + 1) // count) for one in range(count)]


@case("ROIPoolingLayer", data_type=FLOATS + QUANTIZED_8, layout=LAYOUTS)
def roi_pool(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = _features(draw, data_type, layout)
    maps, count = as_nchw(x), draw.integer(1, 4)
    across, down, scale = draw.integer(1, 4), draw.integer(1, 3), draw.choice([1, 0.5, 0.25])
    low, extent = draw.numbers.integers(0, np.array(maps.shape[:1:-1]) // scale, (2, count, 2))
    rois = np.column_stack([draw.numbers.integers(0, len(maps), count), low, low + extent])
    regions = [np.zeros((maps.shape[1], down, across)) for _ in rois]
    for region, (index, x1, y1, x2, y2) in zip(regions, rois, strict=True):
        for row, rows in enumerate(_bins(y1, y2, scale, down)):
            for column, columns in enumerate(_bins(x1, x2, scale, across)):
                if (cells := maps[index, :, rows, columns]).size:
                    region[:, row, column] = cells.max((1, 2))
    return Problem(
        x, given(rois, DataType.U16), _pooled(draw, regions, x), ROIPoolingLayerInfo(across, down, scale)
    )


def _crop_weights(first: int, last: int, size: int, count: int, method: InterpolationPolicy) -> Array:
    """What each of `count` outputs takes from each of `size` cells. The rest of it is the extrapolation
    value.
    """
    cells = np.arange(first, last + 1) if first <= last else np.arange(first, last - 1, -1)
    places = np.arange(count) * len(cells) / count
    weights = _tents(places if method is InterpolationPolicy.BILINEAR else np.floor(places), len(cells))
    result: Array = weights @ (cells[:, None] == np.arange(size))
    return result


@case(
    "CropResize",
    data_type=(*FLOATS, DataType.U8, DataType.S16, DataType.S32),
    method=(InterpolationPolicy.BILINEAR, InterpolationPolicy.NEAREST_NEIGHBOR),
)
def crop_resize(draw: Draw, data_type: DataType, method: InterpolationPolicy) -> Problem:
    data_type = draw.choice([data_type], wild=[DataType.U16, DataType.U32])
    batches, height, width, count = (
        draw.integer(1, 2),
        draw.integer(1, 7),
        draw.integer(1, 9),
        draw.integer(1, 3),
    )
    shape, low = (batches, height, width, draw.choice([1, 3, 5, 9])), -9 * (data_type.name[0] != "U")
    x = draw.tensor(shape, data_type, low, 9, layout=DataLayout.NHWC)
    across, down, outside = draw.choice([1, 2, 3, 4, 5, 8]), draw.integer(1, 5), draw.choice([0, 2.5])
    boxes = given(draw.numbers.integers(-8, 40, (count, 4)) / 32, DataType.F32)
    images = draw.tensor((count,), DataType.S32, 0, batches - 1)
    corners = np.floor(boxes.real * ([height - 1, width - 1] * 2) + 0.5).astype(int)
    crops = []
    for index, (y1, x1, y2, x2) in zip(images.stored, corners, strict=True):
        rows, columns = (
            _crop_weights(y1, y2, height, down, method),
            _crop_weights(x1, x2, width, across, method),
        )
        crops.append(np.einsum("yh,xw,hwc->yxc", rows, columns, x.real[index] - outside) + outside)
    result = expect(np.stack(crops), like=x, data_type=DataType.F32)
    size = Coordinates2D()
    size.x, size.y = across, down
    return Problem(x, boxes, images, result, size, method, outside)
