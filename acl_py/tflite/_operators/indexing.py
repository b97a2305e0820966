"""Operators that pick or place elements by their indices."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph.types import inverse, require
from ..._model import xp
from ..._model.composed import clip
from ..._model.indexing import gather_slices, reverse_sequences, scatter_slices
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from .table import operator

operator("EMBEDDING_LOOKUP", on_arrays=True)(lambda indices, table: xp.take(table, indices, 0))
operator("GATHER_ND", on_arrays=True)(lambda x, indices: gather_slices(x, indices))
operator("WHERE", staged=True)(lambda condition: ops.nonzero(condition))


@operator("GATHER", on_arrays=True)
def gather(x: Data, indices: Data, *, axis: int = 0, batch_dims: int = 0) -> Data:
    if not batch_dims:
        return xp.take(x, indices, axis)
    axis, shared = range(x.ndim)[axis], batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    require(0 <= shared <= axis, "batch_dims cannot be above axis")
    picks = indices.shape[shared:]
    places = indices.reshape(*indices.shape[:shared], *[1] * (axis - shared), math.prod(picks), 1)
    places = xp.broadcast_to(places, (*x.shape[:axis], math.prod(picks), 1))
    return gather_slices(x, places, batch_dims=axis).reshape(*x.shape[:axis], *picks, *x.shape[axis + 1 :])


@operator("SCATTER_ND", known="shape", on_arrays=True)
def scatter(indices: Data, updates: Data, shape: Array) -> Data:
    zeros = xp.broadcast_to(xp.number(0, updates), xp.ints(shape))
    return scatter_slices(zeros, indices, updates, reduction="add")


@operator("SPARSE_TO_DENSE", known="shape", on_arrays=True)
def from_sparse(
    indices: Data, shape: Array, values: Data, default: Data, *, validate_indices: bool = False
) -> Data:
    """Indices are always checked to be inside the shape, and may come in any order."""
    places = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    filled = xp.broadcast_to(default.reshape(()), xp.ints(shape))
    return scatter_slices(filled, places, xp.broadcast_to(values, [len(places)]))


@operator("REVERSE_SEQUENCE", on_arrays=True)
def reverse_sequence(x: Data, lengths: Data, *, seq_dim: int = 0, batch_dim: int = 0) -> Data:
    order = [seq_dim, batch_dim, *(axis for axis in range(x.ndim) if axis not in (seq_dim, batch_dim))]
    return reverse_sequences(x.transpose(order), xp.astype(lengths, np.int64)).transpose(inverse(order))


@operator("TOPK_V2", known="k")
def top_k(x: Value, k: Array) -> tuple[Value, Value]:
    values, indices = ops.topk(x, k.item())
    return values, indices.astype(np.int32)


@operator("ONE_HOT", known="depth", on_arrays=True)
def one_hot(indices: Data, depth: Array, on: Data, off: Data, *, axis: int = 0) -> Data:
    axis = range(indices.ndim + 1)[axis]
    require(0 < depth.item() <= xp.MAX_TABLE, "depth must be from 1 to 2**24")
    classes = np.arange(depth.item(), dtype=indices.dtype).reshape(-1, *[1] * (indices.ndim - axis))
    return xp.where(xp.equal(xp.expand_dims(indices, axis), classes), on.reshape(()), off.reshape(()))


@operator("DYNAMIC_UPDATE_SLICE")
def update_slice(x: Value, update: Value, starts: Value) -> Value:
    """A start is moved so that the update fits."""
    require(update.ndim == x.ndim == starts.size, "needs a start and a size for each axis")

    def updated(whole: Value, axis: int) -> Value:
        if axis == x.ndim:
            return update
        if (room := x.shape[axis] - update.shape[axis]) == 0:
            return updated(whole, axis + 1)
        require(room > 0, "the update is larger than the tensor")
        places = clip(starts[axis], 0, room) + np.arange(update.shape[axis], dtype=starts.dtype)
        return ops.index_copy(whole, axis, places, updated(ops.take(whole, places, axis), axis + 1))

    return updated(x, 0)
