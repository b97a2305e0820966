"""Operators that pick or place elements by their indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from ...ops._selecting import element_places, flat_nonzero, from_the_start, placed_rows
from .table import chosen, operator

_REDUCTIONS = {
    "none": (None, None),
    "add": ("add", np.add),
    "mul": ("multiply", np.multiply),
    "max": ("amax", np.maximum),
    "min": ("amin", np.minimum),
}

operator("Gather", on_arrays=True)(lambda x, indices, *, axis=0: xp.take(x, indices, axis))


def _row_places(shape: tuple[int, ...], indices: Data, batch_dims: int = 0) -> tuple[Data, tuple[int, ...]]:
    """Each index names a slice. This gives their places among all such slices, and the shape of one."""
    batch, end = shape[:batch_dims], batch_dims + indices.shape[-1]
    require(end <= len(shape) and indices.shape[:-1][:batch_dims] == batch, "indices do not fit the data")
    places = np.arange(math.prod(batch)).reshape(batch + (1,) * (indices.ndim - 1 - batch_dims))
    for at, size in enumerate(shape[batch_dims:end]):
        places = places * size + from_the_start(indices[..., at], size)
    return xp.broadcast_to(places, indices.shape[:-1]), shape[end:]


def _rows(x: Data, row: tuple[int, ...]) -> Data:
    return x.reshape(math.prod(x.shape[: x.ndim - len(row)]), *row)


@operator("GatherElements", on_arrays=True)
def gather_elements(x: Data, indices: Data, *, axis: int = 0) -> Data:
    return xp.take(x.reshape(x.size), element_places(x.shape, indices, axis), 0)


@operator("GatherND", on_arrays=True)
def gather_slices(x: Data, indices: Data, *, batch_dims: int = 0) -> Data:
    places, row = _row_places(x.shape, indices, batch_dims)
    return xp.take(_rows(x, row), places, 0)


def _scattered(rows: Data, places: Data, updates: Data, reduction: str) -> Data:
    require(updates.shape == places.shape + rows.shape[1:], "updates do not fit the indices")
    name, function = chosen("reduction", reduction, _REDUCTIONS)
    if xp.is_traced(rows, places, updates):
        return placed_rows(xp.as_value(rows), places, xp.as_value(updates), name)
    result = rows.copy()
    if function is None:
        result[places] = updates
    else:
        function.at(result, places, updates)
    return result


@operator("Scatter", "ScatterElements", on_arrays=True)
def scatter_elements(
    x: Data, indices: Data, updates: Data, *, axis: int = 0, reduction: str = "none"
) -> Data:
    places = element_places(x.shape, indices, axis)
    return _scattered(x.reshape(x.size), places, updates, reduction).reshape(x.shape)


@operator("ScatterND", on_arrays=True)
def scatter_slices(x: Data, indices: Data, updates: Data, *, reduction: str = "none") -> Data:
    places, row = _row_places(x.shape, indices)
    return _scattered(_rows(x, row), places, updates, reduction).reshape(x.shape)


@operator("OneHot", known="depth", on_arrays=True)
def one_hot(indices: Data, depth: Array, values: Data, *, axis: int = -1) -> Data:
    count, axis = int(depth.item()), range(indices.ndim + 1)[axis]
    require(0 < count <= xp.MAX_TABLE, "depth must be from 1 to 2**24")
    whole = xp.expand_dims(xp.astype(indices, np.int64), axis)
    classes = np.arange(count).reshape(-1, *[1] * (indices.ndim - axis))
    is_on = xp.logical_or(xp.equal(whole, classes), xp.equal(whole, classes - count))
    return xp.where(is_on, values[1], values[0])


@operator("NonZero", staged=True)
def non_zero(x: Array) -> Array:
    places = flat_nonzero(x)
    return np.array(np.unravel_index(places, x.shape or (1,)) if x.size else np.zeros((x.ndim, 0)), np.int64)


@operator("Compress", staged=True)
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.take(x, flat_nonzero(condition), axis)


@operator("TopK", known="k")
def top_k(x: Value, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    """The results are always sorted. Before opset 10, k is an attribute."""
    (count,) = xp.ints(k)
    return ops.topk(x, count, axis, bool(largest))
