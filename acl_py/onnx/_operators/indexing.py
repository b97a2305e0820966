"""Operators that pick or place elements by their indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._graph import primitives as p
from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._model.xp import Data
from ..._values.data_types import Array
from .table import chosen, operator

_REDUCTIONS = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}

operator("Gather", on_arrays=True)(lambda x, indices, *, axis=0: xp.take(x, indices, axis))


def _from_the_start(indices: Data, size: int) -> Data:
    """Checked, as a wrong one would land in another row of the flattened data."""
    require(indices.dtype.kind == "i", f"indices must be signed integers, not {indices.dtype}")
    indices, problem = (
        xp.astype(xp.as_array(indices), np.int64),
        f"an index must be from {-size} to {size - 1}",
    )
    if not xp.is_traced(indices):
        require(((indices >= -size) & (indices < size)).all(), problem)
        return indices % size
    indices = p.check(indices, low=-size, high=size - 1, problem=problem)
    return xp.where(indices < 0, indices + size, indices)


def _element_places(shape: tuple[int, ...], indices: Data, axis: int) -> Data:
    """In the flattened data."""
    axis = range(len(shape))[axis]
    require(indices.ndim == len(shape), "indices must have as many axes as the data")
    others = np.zeros((), np.int64)
    for other, count in enumerate(indices.shape):
        if other != axis:
            require(count <= shape[other], f"indices are longer than the data along axis {other}")
            places = np.arange(count).reshape(-1, *[1] * (len(shape) - 1 - other))
            others = xp.add(others, places * math.prod(shape[other + 1 :]))
    return _from_the_start(indices, shape[axis]) * math.prod(shape[axis + 1 :]) + others


def _row_places(shape: tuple[int, ...], indices: Data, batch_dims: int = 0) -> tuple[Data, tuple[int, ...]]:
    """Each index names a slice. This gives their places among all such slices, and the shape of one."""
    batch, end = shape[:batch_dims], batch_dims + indices.shape[-1]
    require(end <= len(shape) and indices.shape[:-1][:batch_dims] == batch, "indices do not fit the data")
    places = np.arange(math.prod(batch)).reshape(batch + (1,) * (indices.ndim - 1 - batch_dims))
    for at, size in enumerate(shape[batch_dims:end]):
        places = places * size + _from_the_start(indices[..., at], size)
    return xp.broadcast_to(places, indices.shape[:-1]), shape[end:]


def _rows(x: Data, row: tuple[int, ...]) -> Data:
    return x.reshape(math.prod(x.shape[: x.ndim - len(row)]), *row)


@operator("GatherElements", on_arrays=True)
def gather_elements(x: Data, indices: Data, *, axis: int = 0) -> Data:
    return xp.take(x.reshape(x.size), _element_places(x.shape, indices, axis), 0)


@operator("GatherND", on_arrays=True)
def gather_slices(x: Data, indices: Data, *, batch_dims: int = 0) -> Data:
    places, row = _row_places(x.shape, indices, batch_dims)
    return xp.take(_rows(x, row), places, 0)


def _scattered(rows: Array, places: Array, updates: Array, reduction: str) -> Array:
    require(updates.shape == places.shape + rows.shape[1:], "updates do not fit the indices")
    function, result = chosen("reduction", reduction, _REDUCTIONS), rows.copy()
    if function is None:
        result[places] = updates
    else:
        function.at(result, places, updates)
    return result


@operator("Scatter", "ScatterElements", constants_only=True)
def scatter_elements(
    x: Data, indices: Data, updates: Data, *, axis: int = 0, reduction: str = "none"
) -> Data:
    places = _element_places(x.shape, indices, axis)
    return _scattered(x.reshape(x.size), places, updates, reduction).reshape(x.shape)


@operator("ScatterND", constants_only=True)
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


@operator("NonZero", constants_only=True)
def non_zero(x: Array) -> Array:
    require_size("its result", [max(x.ndim, 1), int(np.count_nonzero(x))], np.int64)
    return np.array(np.nonzero(np.atleast_1d(x)), np.int64)


@operator("Compress", constants_only=True)
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition, x, axis)


@operator("TopK", constants_only=True)
def top_k(x: Array, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    """Of equal values the first comes first. The results are always sorted."""
    (count,), size = xp.ints(k), x.shape[axis]
    require(0 <= count <= size, f"k must be from 0 to {size}")
    if largest:
        order = size - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    indices = np.take(order, range(count), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices
