"""Operators that pick or place elements by their indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.indexing import gather_slices, scatter_slices, scattered
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from ...ops._selecting import element_places, flat_nonzero
from .table import operator

operator("Gather", on_arrays=True)(lambda x, indices, *, axis=0: xp.take(x, indices, axis))
operator("GatherND", on_arrays=True)(gather_slices)
operator("ScatterND", on_arrays=True)(scatter_slices)


@operator("GatherElements", on_arrays=True)
def gather_elements(x: Data, indices: Data, *, axis: int = 0) -> Data:
    return xp.take(x.reshape(x.size), element_places(x.shape, indices, axis), 0)


@operator("Scatter", "ScatterElements", on_arrays=True)
def scatter_elements(
    x: Data, indices: Data, updates: Data, *, axis: int = 0, reduction: str = "none"
) -> Data:
    places = element_places(x.shape, indices, axis)
    return scattered(x.reshape(x.size), places, updates, reduction).reshape(x.shape)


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
