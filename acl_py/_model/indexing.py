"""Picking and placing slices by their indices, as both formats do."""

from __future__ import annotations

import math

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from ..ops._selecting import from_the_start, placed_rows
from . import xp
from .xp import Data

_REDUCTIONS = {
    "none": (None, None),
    "add": ("add", np.add),
    "mul": ("multiply", np.multiply),
    "max": ("amax", np.maximum),
    "min": ("amin", np.minimum),
}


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


def gather_slices(x: Data, indices: Data, *, batch_dims: int = 0) -> Data:
    places, row = _row_places(x.shape, indices, batch_dims)
    return xp.take(_rows(x, row), places, 0)


def scattered(rows: Data, places: Data, updates: Data, reduction: str) -> Data:
    require(updates.shape == places.shape + rows.shape[1:], "updates do not fit the indices")
    require(reduction in _REDUCTIONS, f"reduction must be one of {', '.join(_REDUCTIONS)}, not {reduction!r}")
    name, function = _REDUCTIONS[reduction]
    if xp.is_traced(rows, places, updates):
        return placed_rows(xp.as_value(rows), places, xp.as_value(updates), name)
    result = rows.copy()
    if function is None:
        result[places] = updates
    else:
        function.at(result, places, updates)
    return result


def scatter_slices(x: Data, indices: Data, updates: Data, *, reduction: str = "none") -> Data:
    places, row = _row_places(x.shape, indices)
    return scattered(_rows(x, row), places, updates, reduction).reshape(x.shape)


def reverse_sequences(x: Data, lengths: Data, *, batch_axis: int = 1, time_axis: int = 0) -> Data:
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1")
    steps, lengths = x.shape[time_axis], xp.as_array(lengths)
    require(lengths.shape == (x.shape[batch_axis],), "needs one length for each sequence")
    problem = f"a length must be from 0 to {steps}"
    if xp.is_traced(lengths):
        lengths = p.check(lengths, low=0, high=steps, problem=problem)
    else:
        require(((lengths >= 0) & (lengths <= steps)).all(), problem)
    ends = xp.expand_dims(lengths, time_axis)
    places = list(np.indices(x.shape[:2], sparse=True))
    time = places[time_axis]
    places[time_axis] = xp.where(ends > time, ends - 1 - time, time)
    return xp.take(x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), places[0] * x.shape[1] + places[1], 0)
