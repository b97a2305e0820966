"""Ops that pick elements by their places."""

from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value, array_of, constant, held_by
from .._values.dimensions import as_integer
from ._common import MAX_INT, axis_of, filled, reshaped, sliced
from ._op import op, pairwise_op, value
from ._typing import Data, Index


def _positions(indices: Value, size: int, *, wraps: bool) -> Value:
    """Along one axis, as int32. With `wraps`, a negative one counts from the end."""
    require(
        indices.dtype.kind in "iu" and not indices.type.scale,
        f"indices must be integers, not {indices.dtype}",
    )
    low, flat = -size * wraps, reshaped(indices, indices.size)
    problem = f"an index must be from {low} to {size - 1}"
    if held_by(flat):
        known = array_of(flat).astype(np.int64)
        if not known.size:
            return constant(known, "int32")
        require(
            low <= known.min() and known.max() < size, f"{problem}, not from {known.min()} to {known.max()}"
        )
        return constant(known % size, "int32")
    flat = p.cast(flat, dtype="int32")
    if not wraps:  # the layer's own check says the same
        return flat
    flat = p.check(flat, low=low, high=size - 1, problem=problem)
    return p.select(flat < 0, flat + size, flat)


def _gather(a: Value, indices: Value, axis: int, *, wraps: bool) -> Value:
    y = p.gather(a, _positions(indices, a.shape[axis], wraps=wraps), axis=axis)
    return reshaped(y, *a.shape[:axis], *indices.shape, *a.shape[axis + 1 :])


@op
def take(a: Value, indices: Index, axis: int | None = None) -> Value:
    """The elements at these indices along an axis, or of the flattened array."""
    a = reshaped(a, a.size) if axis is None else a
    axis, chosen = axis_of(axis or 0, a.ndim), value(indices)
    if held_by(chosen) and not chosen.ndim and chosen.dtype.kind in "iu":
        return getitem(a, (*[slice(None)] * axis, int(array_of(chosen))))
    return _gather(a, chosen, axis, wraps=True)


@pairwise_op
def embedding(input: Index, weight: Value, padding_idx: int | None = None) -> Value:
    """The rows of `weight` at the indices `input`. padding_idx matters to training alone."""
    require(
        weight.ndim == 2 and len(weight.type.scale) < 2, "weight must be a matrix, with at most one scale"
    )
    return _gather(weight, value(input), 0, wraps=False)


@op
def index_copy(input: Value, dim: int, index: Index, source: Data) -> Value:
    """A copy of `input` with the slices of `source` at these indices.

    On a State's value it works in place.
    """
    axis = axis_of(dim, input.ndim, "dim")
    require(value(index).ndim <= 1, "index must have one axis")
    return p.index_copy(
        input, _positions(value(index), input.shape[axis], wraps=False), value(source), axis=axis
    )


@op
def getitem(a: Value, index: Any) -> Value:
    """a[index], for ints, slices, None and ..., and at most one array of indices."""
    items = list(index) if isinstance(index, tuple) else [index]
    used = sum(item is not None and item is not Ellipsis for item in items)
    dots = [at for at, item in enumerate(items) if item is Ellipsis] or [len(items)]
    if used > a.ndim or len(dots) > 1:
        raise IndexError(f"{a.shape} takes at most {a.ndim} indices and one ellipsis")
    items[dots[0] : dots[0] + 1] = [slice(None)] * (a.ndim - used)
    picks = [item for item in items if item is not None and not isinstance(item, slice)]
    if len(picks) > 1 and any(isinstance(item, (list, Value)) for item in picks):
        raise TypeError("an array of indices goes with slices alone; use ops.take for each axis")
    shape: list[int] = []
    axes = iter(range(a.ndim))
    for item in items:
        if item is None:
            shape.append(1)
            continue
        axis = next(axes)
        size = a.shape[axis]
        if isinstance(item, (list, Value)):
            chosen = item if isinstance(item, Value) else constant(item)
            require(chosen.type.dtype != "bool", "cannot index by a mask; use x[ops.nonzero(mask)[:, 0]]")
            a = p.gather(a, _positions(chosen, size, wraps=True), axis=axis)
            shape += chosen.shape
        elif isinstance(item, slice):
            span = range(size)[item]
            a = (
                sliced(a, axis, span.start, len(span), span.step)
                if span.step > 0
                else p.gather(a, constant(span, "int32"), axis=axis)
            )
            shape.append(len(span))
        elif -size <= as_integer(item, -MAX_INT, MAX_INT, "an index") < size:
            a = sliced(a, axis, int(item) % size, 1)
        else:
            raise IndexError(f"the index {item} is outside axis {axis}, of size {size}")
    return reshaped(a, *shape)


def _triangle(m: Value, k: int, lower: bool) -> Value:
    require(m.ndim >= 2, "needs a matrix, or a batch of them")
    kept = (
        np.tri(m.shape[-2], m.shape[-1], as_integer(k, -MAX_INT, MAX_INT, "k") - (not lower), dtype=bool)
        == lower
    )
    return p.select(constant(kept), m, filled(m, 0))


@op
def tril(m: Value, k: int = 0) -> Value:
    """Zeroes the elements above the k-th diagonal."""
    return _triangle(m, k, True)


@op
def triu(m: Value, k: int = 0) -> Value:
    """Zeroes the elements below the k-th diagonal."""
    return _triangle(m, k, False)
