"""Boxes, as rows of (x1, y1, x2, y2), for the cases of the detection layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..._faults.problem import Data, expect, store
from ..._generated.enums import DataType
from ..._values.data_types import QUANTIZED, Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw

EIGHTHS = QuantizationInfo(0.125, 0)
# No overlap of boxes on a coarse grid comes within rounding of these.
THRESHOLDS = (0.31830989, 0.57721566, 0.13533528)


def given_real(real: Any, data_type: DataType, quantization: QuantizationInfo) -> Data:
    """An input with these real values."""
    if data_type not in QUANTIZED:
        quantization = QuantizationInfo()
    return Data(data_type, values=store(real, data_type, quantization), quantization=quantization)


def coordinates(real: Array, like: DataType) -> Data:
    """An input of pixel coordinates, to go with scores or features of the type `like`."""
    return given_real(real, DataType.QASYMM16 if like in QUANTIZED else like, EIGHTHS)


def expect_coordinates(real: Array, like: Data, **fields: Any) -> Data:
    if like.data_type in QUANTIZED:
        fields |= {"data_type": DataType.QASYMM16, "quantization": EIGHTHS}
    return expect(real, like=like, **fields)


def random_boxes(draw: Draw, shape: Sequence[int], reach: int = 12) -> Array:
    """On a grid of half pixels, which every type holds exactly, and close enough for many to overlap."""
    corners = draw.numbers.integers(0, 2 * reach, (*shape, 2)) / 2
    return np.concatenate([corners, corners + draw.numbers.integers(2, 2 * reach, (*shape, 2)) / 2], -1)


def distinct_scores(draw: Draw, shape: Sequence[int], data_type: DataType) -> Data:
    """At most 255 scores between 0 and 1. They differ, as the order of equal ones is not defined."""
    steps = draw.numbers.permutation(255)[: int(np.prod(shape))].reshape(shape) + 1
    offset = -128 if data_type is DataType.QASYMM8_SIGNED else 0
    return given_real(steps / 256, data_type, QuantizationInfo(1 / 256, offset))


def overlap(first: Array, second: Array, pixel: int = 0) -> float:
    """Intersection over union. `pixel` is 1 where a box includes its last row and column."""
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]) + pixel
    if (sides <= 0).any():
        return 0
    areas = sum((box[2:] - box[:2] + pixel).prod() for box in (first, second))
    return float(sides.prod() / (areas - sides.prod()))


def best_first(scores: Array, candidates: Iterable[int]) -> list[int]:
    return sorted(candidates, key=lambda index: -scores[index])


def unsuppressed(
    boxes: Array, order: Iterable[int], threshold: float, pixel: int = 0, eta: float = 1
) -> list[int]:
    kept: list[int] = []
    for index in order:
        if not any(overlap(boxes[index], boxes[other], pixel) > threshold for other in kept):
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def from_centres(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def in_rows(values: Any, shape: Sequence[int], rest: float = 0) -> Array:
    """`values` as the first rows of an array."""
    result = np.full(shape, float(rest))
    result[: len(values)] = np.reshape(values, (-1, *shape[1:]))
    return result
