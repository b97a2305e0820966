"""Operators that only move elements."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import broadcast, require
from ..._model import xp
from ..._model.indexing import reverse_sequences
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from .table import chosen, operator

# Older opsets have an attribute where newer ones have an input, and one parameter takes either.
Numbers = Array | list[int]


@operator("Reshape", known="shape", on_arrays=True)
def reshape(x: Data, shape: Numbers, *, allowzero: int = 0) -> Data:
    sizes = [size if size or allowzero else x.shape[at] for at, size in enumerate(xp.ints(shape))]
    require(min(sizes, default=0) >= -1, f"cannot reshape to {sizes}")
    return x.reshape(sizes)


@operator("Flatten", on_arrays=True)
def flatten(x: Data, *, axis: int = 1) -> Data:
    require(-x.ndim <= axis <= x.ndim, f"axis must be from {-x.ndim} to {x.ndim}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", known="axes", on_arrays=True)
def squeeze(x: Data, axes: Numbers | None = None) -> Data:
    named = () if axes is None else {range(x.ndim)[axis] for axis in xp.ints(axes)}
    return xp.squeeze(x, tuple(named) or None)


operator("Unsqueeze", known="axes", on_arrays=True)(lambda x, axes: xp.expand_dims(x, xp.ints(axes)))
operator("Transpose", on_arrays=True)(lambda x, *, perm=None: x.transpose(perm or range(x.ndim)[::-1]))
operator("ReverseSequence", on_arrays=True)(reverse_sequences)
operator("Concat", since=4, on_arrays=True)(lambda x, *others, axis: xp.concatenate([x, *others], axis))


@operator("Tile", since=6, known="repeats", on_arrays=True)
def tile(x: Data, repeats: Array) -> Data:
    require(repeats.shape == (x.ndim,), "needs one count for each axis")
    return xp.tile(x, xp.ints(repeats))


@operator("Expand", known="shape", on_arrays=True)
def expand(x: Data, shape: Array) -> Data:
    return xp.broadcast_to(x, broadcast(x.shape, tuple(xp.ints(shape))))


@operator("Trilu", known="k", on_arrays=True)
def triangle(x: Data, k: Array | None = None, *, upper: int = 1) -> Data:
    require(x.ndim >= 2, "needs a matrix, or a batch of them")
    diagonal = 0 if k is None else max(-x.shape[-2], min(k.item(), x.shape[-1]))
    return (xp.triu if upper else xp.tril)(x, diagonal)


@operator("Slice", known="starts ends axes steps", on_arrays=True)
def cut(
    x: Data, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Data:
    firsts, index = xp.ints(starts), [slice(None)] * x.ndim
    along = range(len(firsts)) if axes is None else xp.ints(axes)
    strides = [1] * len(firsts) if steps is None else xp.ints(steps)
    for axis, start, end, step in zip(along, firsts, xp.ints(ends), strides, strict=True):
        size = x.shape[axis] or 1
        index[axis] = slice(max(start, -size), end, max(-size, min(step, size)))
    return x[tuple(index)]


@operator("Split", known="split", on_arrays=True)
def parts(
    x: Data, split: Numbers | None = None, *, axis: int = 0, num_outputs: int = 0, output_count: int
) -> list[Data]:
    axis, count = range(x.ndim)[axis], num_outputs or output_count
    length, sizes = x.shape[axis], [] if split is None else xp.ints(split)
    require(count == output_count, f"num_outputs is {count}, but it has {output_count} outputs")
    require(
        not sizes or (sum(sizes) == length and min(sizes) >= 0), f"the sizes {sizes} must add up to {length}"
    )
    ends = itertools.accumulate(sizes or [-(-length // count)] * count, initial=0)
    return [x[(*[slice(None)] * axis, slice(*pair))] for pair in itertools.pairwise(ends)]


@operator("Pad", since=2, known="pads value axes", on_arrays=True)
def pad(
    x: Data, pads: Numbers, value: Data = None, axes: Array | None = None, *, mode: str = "constant"
) -> Data:
    amounts, sides = xp.ints(pads), [(0, 0)] * x.ndim
    along = range(x.ndim) if axes is None else xp.ints(axes)
    require(len(amounts) == 2 * len(along), "needs two amounts for each axis")
    for at, axis in enumerate(along):
        sides[axis] = amounts[at], amounts[at + len(along)]
    if not isinstance(value, float):
        value = value.item() if value is not None and value.size else 0
    return xp.pad(x, sides, mode, value)


@operator("DepthToSpace", on_arrays=True)
def depth_to_space(x: Data, *, blocksize: int, mode: str = "DCR") -> Data:
    size, (batch, channels, height, width) = blocksize, x.shape
    depth = channels // size**2
    if chosen("mode", mode, {"DCR": True, "CRD": False}):
        blocks = x.reshape(batch, size, size, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, depth, size, size, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, depth, height * size, width * size)


@operator("SpaceToDepth", on_arrays=True)
def space_to_depth(x: Data, *, blocksize: int, mode: str = "DCR") -> Data:
    size, (batch, channels, height, width) = blocksize, x.shape
    order = chosen("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = x.reshape(batch, channels, height // size, size, width // size, size).transpose(order)
    return blocks.reshape(batch, channels * size**2, height // size, width // size)


@operator("TensorScatter")
def write_cache(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis, wraps = range(cache.ndim)[axis], chosen("mode", mode, {"linear": False, "circular": True})
    batch, size, count = len(cache), cache.shape[axis], update.shape[axis]
    require(axis > 0, "axis cannot be that of the batch")
    require(
        update.type == cache.type.resized(axis, count) and count <= size,
        "the update must be like the cache, and no longer",
    )
    require(starts is None or starts.shape == (batch,), "needs one index for each sample")
    places: Data = np.arange(count)
    if starts is not None:
        places = starts[:, None] + places
        places = ops.remainder(places, size) if wraps else places
    if starts is None or batch == 1:  # this writes a State in place
        return ops.index_copy(cache, axis, places.reshape(-1), update)
    places = p.check(places, low=0, high=size - 1, problem=f"an index must be from 0 to {size - 1}")
    old, new = cache.swapaxes(1, axis), update.swapaxes(1, axis)
    rows = ops.index_copy(
        old.reshape(batch * size, *old.shape[2:]),
        0,
        (places + np.arange(batch)[:, None] * size).reshape(-1),
        new.reshape(batch * count, *old.shape[2:]),
    )
    return rows.reshape(old.shape).swapaxes(1, axis)
