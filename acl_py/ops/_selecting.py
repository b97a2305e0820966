"""Sorting, and picking or placing single elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.types import Shape, require
from .._graph.value import Value, array_of, constant, held_by
from .._values.data_types import Array
from .._values.dimensions import as_integer
from ._arithmetic import maximum, minimum, where
from ._common import MAX_INT, axis_of, moved, padded, require_numbers, reshaped, sliced
from ._indexing import index_copy, take
from ._op import op, several_op, staged_op, value
from ._typing import Data, Index

REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "amax": maximum,
    "amin": minimum,
}


def from_the_start(indices: Any, size: int) -> Any:
    """Of an array or a traced value. They are checked, as a wrong one would land in another row."""
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.dtype}")
    indices = array_of(indices) if isinstance(indices, Value) and held_by(indices) else indices
    indices, problem = indices.astype(np.int64), f"an index must be from {-size} to {size - 1}"
    if not isinstance(indices, Value):
        require(((indices >= -size) & (indices < size)).all(), problem)
        return indices % max(size, 1)
    indices = p.check(indices, low=-size, high=size - 1, problem=problem)
    return where(indices < 0, indices + size, indices)


def element_places(shape: Shape, indices: Any, axis: int) -> Any:
    """In the flattened array, of the elements that have these indices along the axis."""
    axis, others = axis_of(axis, len(shape), "dim"), np.zeros((), np.int64)
    require(indices.ndim == len(shape), "the indices must have as many axes as the input")
    for other, count in enumerate(indices.shape):
        if other != axis:
            require(count <= shape[other], f"the indices are longer than the input along axis {other}")
            others = others + np.arange(count).reshape(-1, *[1] * (len(shape) - 1 - other)) * math.prod(
                shape[other + 1 :]
            )
    return from_the_start(indices, shape[axis]) * math.prod(shape[axis + 1 :]) + others


@op
def gather(input: Value, dim: int, index: Index) -> Value:
    """For dim=1, out[i, j, k] = input[i, index[i, j, k], k]."""
    return take(input, element_places(input.shape, value(index), dim))


def placed_rows(rows: Value, places: Any, updates: Value, reduce: str | None) -> Value:
    """`rows` with one of `updates` at each place. The last for one place stays, unless they `reduce`."""
    places = places if isinstance(places, Value) else constant(places)
    places, updates = reshaped(places, places.size), reshaped(updates, places.size, *rows.shape[1:])
    if reduce is None or not places.size:
        return index_copy(rows, 0, places, updates)
    require(reduce in REDUCTIONS, f"reduce must be one of {tuple(REDUCTIONS)}, not {reduce!r}")
    # Sorted by place, each update takes in those before it, in steps that double their reach.
    places, order = sort(places)
    updates, count = take(updates, order, 0), len(places)
    for distance in (2**power for power in range((count - 1).bit_length())):
        is_same = places == padded(sliced(places, 0, 0, count - distance), 0, distance, 0, -1)
        earlier = padded(sliced(updates, 0, 0, count - distance), 0, distance, 0)
        is_same = reshaped(is_same, count, *[1] * (rows.ndim - 1))
        updates = where(is_same, REDUCTIONS[reduce](earlier, updates), updates)
    return index_copy(rows, 0, places, REDUCTIONS[reduce](take(rows, places, 0), updates))


@op
def scatter(input: Value, dim: int, index: Index, src: Data, *, reduce: str | None = None) -> Value:
    """A copy of `input`, in which for dim=1, out[i, index[i, j, k], k] = src[i, j, k].

    `reduce` may be "add", "multiply", "amax" or "amin", of the input's element and all that go to it.
    """
    indices, source = value(index), value(src)
    places = element_places(input.shape, indices, dim)
    if not source.ndim:
        source = p.tile(reshaped(source, 1), axis=0, times=indices.size)
    else:
        fits = source.ndim == indices.ndim and all(
            a >= b for a, b in zip(source.shape, indices.shape, strict=True)
        )
        require(fits, "src must be a number, or at least as large as index along each axis")
        source = source[tuple(map(slice, indices.shape))]
    return reshaped(placed_rows(reshaped(input, input.size), places, source, reduce), *input.shape)


@several_op
def topk(
    input: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    """The k largest or least along an axis, always sorted, and their int64 indices. NaN is the largest."""
    x = input if input.ndim else reshaped(input, 1)
    require_numbers(x)
    axis = axis_of(dim, x.ndim, "dim")
    length, count, last = x.shape[axis], as_integer(k, 0, MAX_INT, "k"), moved(x, axis, x.ndim - 1)
    require(count <= length, f"k must be at most {length}")
    outer = last.shape[:-1]
    keys = p.retype(last, dtype=x.type.dtype) if x.type.scale else last
    if keys.type.stored.itemsize < 4:
        keys = keys.astype("float32" if keys.type.is_float else "int32")
    order = p.order(reshaped(keys, math.prod(outer), length), count=count, descending=bool(largest))
    starts = np.arange(len(order), dtype=np.int32)[:, None] * length
    places = reshaped(order + starts if len(order) > 1 else order, order.size)
    results = p.gather(reshaped(last, last.size), places, axis=0), p.cast(order, dtype="int64")
    values, indices = (moved(reshaped(y, *outer, count), x.ndim - 1, axis) for y in results)
    return (values, indices) if input.ndim else (reshaped(values), reshaped(indices))


@several_op
def sort(input: Value, dim: int = -1, descending: bool = False, stable: bool = False) -> tuple[Value, Value]:
    """The values in order along an axis, and their int64 indices. It is always stable."""
    length = input.shape[axis_of(dim, input.ndim, "dim")] if input.ndim else 1
    values, indices = topk(input, length, dim, descending)
    return values, indices


@op
def _true_places(x: Value) -> Value:
    return p.true_places(reshaped(p.cast(x, dtype="bool") if x.type.dtype != "bool" else x, x.size))


def flat_nonzero(x: Array) -> Array:
    if not x.size:
        return np.zeros(0, np.int64)
    found: Array = _true_places(x)
    return found[1 : 1 + found[0]].astype(np.int64)


@staged_op
def nonzero(input: Any) -> Any:
    """A row of int64 indices for each element that is not 0, in C order."""
    x = np.asarray(input)
    places = flat_nonzero(x if isinstance(input, np.ndarray) else x.astype(np.float32))
    return np.stack(np.unravel_index(places, x.shape), 1) if x.ndim else np.zeros((len(places), 0), np.int64)
