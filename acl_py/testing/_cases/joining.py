"""Layers that join tensors, or cut one into several."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataType
from .._draw import Draw
from . import case
from ._common import QUANTIZED_8
from ._moving import WIDE_TYPES, either_sign, elements, moved


def _like(draw: Draw, first: Data, shape: tuple[int, ...]) -> Data:
    return draw.tensor(shape, first.data_type, layout=first.layout, quantization=first.quantization)


def _resized(draw: Draw, shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    size = draw.width() if axis == len(shape) - 1 else draw.integer(1, 3)
    return (*shape[:axis], size, *shape[axis + 1 :])


@case("ConcatenateLayer", data_type=WIDE_TYPES)
def concatenate(draw: Draw, data_type: DataType) -> Problem:
    first = elements(draw, data_type)
    shape = first.stored.shape
    axis = draw.integer(0, len(shape) - 1)
    parts = [first, *(_like(draw, first, _resized(draw, shape, axis)) for _ in range(draw.integer(0, 3)))]
    whole = np.concatenate([part.stored for part in parts], axis)
    return Problem(parts, moved(whole, first), len(shape) - 1 - axis)


@case("ConcatenateLayer", data_type=QUANTIZED_8, axis=range(4))
def requantize(draw: Draw, data_type: DataType, axis: int) -> Problem:
    shape = draw.shape(4, 4 if draw.hard == "long" else 5)
    along = len(shape) - 1 - axis
    parts = [draw.tensor(_resized(draw, shape, along), data_type) for _ in range(draw.integer(2, 3))]
    whole = np.concatenate([part.real for part in parts], along)
    return Problem(parts, expect(whole, like=parts[0], quantization=draw.quantization(data_type)), axis)


@case("StackLayer", data_type=WIDE_TYPES)
def stack(draw: Draw, data_type: DataType) -> Problem:
    first = elements(draw, data_type, draw.shape(1, 5))
    parts = [first, *(_like(draw, first, first.stored.shape) for _ in range(draw.integer(0, 3)))]
    axis = draw.integer(0, first.stored.ndim)
    whole = np.stack([part.stored for part in parts], axis)
    return Problem(parts, either_sign(draw, axis, whole.ndim), moved(whole, first))


@case("Unstack", data_type=WIDE_TYPES)
def unstack(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    axis = draw.integer(0, x.stored.ndim - 1)
    parts = [moved(part, x) for part in np.moveaxis(x.stored, axis, 0)[:4]]
    return Problem(x, parts, either_sign(draw, axis, x.stored.ndim))


@case("Split", data_type=WIDE_TYPES, parts=("equal", "unequal"))
def split(draw: Draw, data_type: DataType, parts: str) -> Problem:
    shape = draw.shape(1, 2 if draw.hard == "long" else 6)
    axis, count = draw.integer(0, len(shape) - 1), draw.choice([2, 3], wild=[1])
    sizes = [shape[axis] if parts == "equal" else _resized(draw, shape, axis)[axis] for _ in range(count)]
    x = elements(draw, data_type, (*shape[:axis], sum(sizes), *shape[axis + 1 :]))
    pieces = np.split(x.stored, np.cumsum(sizes[:-1], dtype=int), axis)
    return Problem(
        x, [moved(piece, x, inferable=parts == "equal") for piece in pieces], len(shape) - 1 - axis
    )
