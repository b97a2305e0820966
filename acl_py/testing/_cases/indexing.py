"""Layers that a tensor of indices or axes steers."""

from __future__ import annotations

from typing import Any

import numpy as np

import acl_py

from ..._faults.problem import Problem, expect
from ..._generated.enums import DataType
from .._draw import Draw
from . import case
from ._moving import TYPES, WIDE_TYPES, either_sign, elements, moved

_INDEX_TYPES = (DataType.U32, DataType.S32)
_SCATTERS: dict[str, Any] = {
    "Update": lambda old, new: new,
    "Add": np.add,
    "Sub": np.subtract,
    "Max": np.maximum,
    "Min": np.minimum,
}


@case("Reverse", data_type=TYPES, index_type=_INDEX_TYPES)
def reverse(draw: Draw, data_type: DataType, index_type: DataType) -> Problem:
    x = elements(draw, data_type, draw.shape(1, 5 if draw.wild else 4))
    rank, modern = x.stored.ndim, draw.version >= (23, 11)
    low = -rank if modern and index_type is DataType.S32 else 0
    axes = draw.tensor((draw.integer(1, min(rank, 4)),), index_type, low, rank - 1)
    inverted = modern and draw.flag()
    chosen = {int(axis) % rank if inverted else rank - 1 - int(axis) % rank for axis in axes.stored}
    return Problem(
        x, moved(np.flip(x.stored, tuple(chosen)), x), axes, *[inverted] * (inverted or draw.backend == "CL")
    )


@case("Gather", data_type=WIDE_TYPES, index_type=_INDEX_TYPES)
def gather(draw: Draw, data_type: DataType, index_type: DataType) -> Problem:
    x = elements(draw, data_type)
    axis = draw.integer(0, x.stored.ndim - 1)
    rank = min(draw.choice([1, 1, 2, 3]), 7 - x.stored.ndim)
    indices = draw.tensor([draw.integer(1, 5) for _ in range(rank)], index_type, 0, x.stored.shape[axis] - 1)
    return Problem(
        x,
        indices,
        moved(x.stored.take(indices.stored.astype(np.intp), axis), x),
        either_sign(draw, axis, x.stored.ndim),
    )


@case("Scatter", data_type=(DataType.F32, DataType.F16, DataType.S32, DataType.U8), function=list(_SCATTERS))
def scatter(draw: Draw, data_type: DataType, function: str) -> Problem:
    data_type = draw.choice([data_type], wild=[DataType.S16, DataType.S8, DataType.U32, DataType.U16])
    src = draw.tensor(draw.shape(1, 5), data_type)
    shape = src.stored.shape
    length, batch = draw.integer(1, len(shape)), [draw.integer(1, 4) for _ in range(draw.integer(1, 2))]
    indices = draw.tensor((*batch, length), DataType.S32, 0, 3)
    indices.stored[...] = indices.stored % (np.array(shape[:length]) + 1) - draw.choice([0, 0, 0, 1])
    updates = draw.tensor((*batch, *shape[length:]), data_type)
    from_zero = function == "Add" and draw.flag()  # ScatterInfo allows no other
    result = np.zeros_like(src.stored) if from_zero else src.stored.copy()
    with np.errstate(over="ignore"):  # integers wrap
        for place in np.ndindex(*batch):
            index = tuple(indices.stored[place])
            if all(0 <= one < size for one, size in zip(index, shape, strict=False)):
                result[index] = _SCATTERS[function](result[index], updates.stored[place])
    info = acl_py.ScatterInfo(acl_py.ScatterFunction[function], from_zero)
    given = None if from_zero and draw.flag() else src
    return Problem(given, updates, indices, expect(result, like=src, inferable=given is not None), info)
