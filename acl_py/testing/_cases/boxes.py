"""Layers that make and move boxes: priors, anchors and proposals."""

from __future__ import annotations

import math

import numpy as np

import acl_py

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataLayout, DataType
from ..._generated.options import (
    BoundingBoxTransformInfo,
    Coordinates2D,
    GenerateProposalsInfo,
    PriorBoxLayerInfo,
)
from ..._values.data_types import QUANTIZED, Array
from .._draw import Draw
from . import case
from ._boxes import (
    EIGHTHS,
    THRESHOLDS,
    best_first,
    coordinates,
    distinct_scores,
    expect_coordinates,
    from_centres,
    given_real,
    in_rows,
    random_boxes,
    unsuppressed,
)
from ._common import FLOATS, LAYOUTS, as_nchw, image, in_layout

_TYPES = (*FLOATS, DataType.QASYMM8)


def _moved(
    boxes: Array, deltas: Array, size: tuple[int, int], clip: float = math.log(1000 / 16), inset: int = 0
) -> Array:
    sizes = boxes[..., 2:] - boxes[..., :2] + 1
    centres = boxes[..., :2] + sizes * (0.5 + deltas[..., :2])
    result = from_centres(centres, sizes * np.exp(np.minimum(deltas[..., 2:], clip))) - [0, 0, inset, inset]
    clipped: Array = np.clip(result, 0, np.array(size * 2) - 1)
    return clipped


def _deltas(
    draw: Draw, shape: tuple[int, ...], data_type: DataType, layout: DataLayout = DataLayout.NCHW
) -> Data:
    if data_type in QUANTIZED:
        return draw.tensor(shape, data_type, layout=layout, quantization=draw.quantization(data_type, 0.5))
    return draw.tensor(shape, data_type, *(() if draw.hard == "specials" else (-0.5, 0.5)), layout=layout)


def _anchors(draw: Draw, count: int, data_type: DataType) -> Data:
    kind = DataType.QSYMM16 if data_type in QUANTIZED else data_type
    return given_real(random_boxes(draw, (count,), 6) - 4, kind, EIGHTHS)


def _placed(anchors: Data, width: int, height: int, scale: float) -> Array:
    shifts = [np.array([x, y, x, y]) / scale for y in range(height) for x in range(width)]
    return np.concatenate([anchors.real + shift for shift in shifts])


@case("BoundingBoxTransform", data_type=_TYPES, options=("default", "all"))
def transform(draw: Draw, data_type: DataType, options: str) -> Problem:
    count, classes = draw.length(draw.integer(1, 9), 20_000), draw.integer(1, 3)
    boxes = coordinates(random_boxes(draw, (count,)), data_type)
    deltas = _deltas(draw, (count, 4 * classes), data_type)
    by_class = boxes.real[:, None], deltas.real.reshape(count, classes, 4)
    if options == "default":
        info, result = BoundingBoxTransformInfo(22, 17, 1), _moved(*by_class, (22, 17))
    else:
        scale, rescale, inset, weights = draw.choice([2, 0.5]), draw.flag(), draw.flag(), (2, 1, 0.5, 1.5)
        info = BoundingBoxTransformInfo(22, 18, scale, rescale, weights, inset, 0.25)
        result = _moved(
            by_class[0] / scale, by_class[1] / weights, (int(22 / scale), int(18 / scale)), 0.25, inset
        )
        result *= scale if rescale else 1
    # Near 0, a corner is the difference of two numbers up to 64, which F16 holds in steps of 1/32.
    atol = 0.0625 if data_type is DataType.F16 else None
    return Problem(boxes, expect_coordinates(result.reshape(count, -1), deltas, atol=atol), deltas, info)


@case("PriorBoxLayer", layout=LAYOUTS, options=("default", "all"))
def priors(draw: Draw, layout: DataLayout, options: str) -> Problem:
    width, height, size = (
        draw.integer(1, 5),
        draw.integer(1, 4),
        np.array([draw.integer(5, 12), draw.integer(5, 9)]),
    )
    features = image(draw, (1, 2, height, width), DataType.F32, layout)
    picture = image(draw, (1, 1, size[1], size[0]), DataType.F32, layout)
    small, variances = [2.0, 3.5][: draw.integer(1, 2)], draw.choice([[0.1], [0.1, 0.2, 0.3, 0.4]])
    large: list[float] = []
    ratios: list[float] = []
    clip, steps, info = False, size / (width, height), PriorBoxLayerInfo(small, variances, 0.5)
    if options == "all":
        large, ratios, flip, clip = [2 * one for one in small] * draw.flag(), [2, 3], draw.flag(), draw.flag()
        size, steps, given_size = np.array([30, 20]), np.array([4, draw.choice([2.5, 4])]), Coordinates2D()
        given_size.x, given_size.y = size
        info = PriorBoxLayerInfo(small, variances, 0.5, flip, clip, large, ratios, given_size, list(steps))
        ratios = [2, 1 / 2, 3, 1 / 3] if flip else ratios
    sides = []
    for index, side in enumerate(small):
        sides += [(side, side), *[(math.sqrt(side * other),) * 2 for other in large[index : index + 1]]]
        sides += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
    centres = (np.array([(x, y) for y in range(height) for x in range(width)]) + 0.5) * steps
    boxes = from_centres(centres[:, None] / size, np.array(sides) / size).ravel()
    result = [np.clip(boxes, 0, 1) if clip else boxes, np.resize(variances, boxes.shape)]
    return Problem(features, picture, expect(result, like=features), info)


@case("ComputeAllAnchors", data_type=(*FLOATS, DataType.QSYMM16))
def all_anchors(draw: Draw, data_type: DataType) -> Problem:
    anchors = _anchors(draw, draw.integer(1, 4), data_type)
    width, height, scale = draw.integer(1, 5), draw.integer(1, 4), draw.choice([1, 0.25, 0.0625])
    info = getattr(acl_py, "ComputeAnchorsInfo")(width, height, scale)  # noqa: B009
    return Problem(anchors, expect(_placed(anchors, width, height, scale), like=anchors), info)


@case("GenerateProposalsLayer", data_type=_TYPES, layout=LAYOUTS)
def proposals(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    count, height, width = draw.integer(1, 3), draw.integer(1, 3), draw.integer(1, 4)
    total, anchors = count * height * width, _anchors(draw, count, data_type)
    shape = in_layout(np.empty((1, count, height, width)), layout).shape
    scores = distinct_scores(draw, shape, data_type)
    scores.layout = layout
    deltas = _deltas(
        draw, in_layout(np.empty((1, 4 * count, height, width)), layout).shape, data_type, layout
    )
    before, after = draw.choice([6000, 9, 1, 0]), draw.choice([300, 4, 2, -1])
    threshold, least = draw.choice(THRESHOLDS), draw.choice([0, 0.9, 2.1])
    ranks = as_nchw(scores).transpose(0, 2, 3, 1).ravel()
    moves = as_nchw(deltas).transpose(0, 2, 3, 1).reshape(-1, 4)
    boxes = _moved(_placed(anchors, width, height, 0.25), moves, (18, 14))
    order = best_first(ranks, range(total))[: before or None]
    large = [index for index in order if (boxes[index, 2:] - boxes[index, :2] + 1 >= 2 * least).all()]
    kept = unsuppressed(boxes, large, threshold, pixel=1)[: after if after > 0 else None]
    return Problem(
        scores,
        deltas,
        anchors,
        expect_coordinates(in_rows(np.pad(boxes[kept], [(0, 0), (1, 0)]), (total, 5)), scores),
        expect(in_rows(ranks[kept], (total,)), like=scores),
        expect(len(kept), like=scores, data_type=DataType.U32),
        GenerateProposalsInfo(18, 14, 2, 0.25, before, after, threshold, least),
    )
