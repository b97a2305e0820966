"""Operators that only move elements, or make constants."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.types import broadcast, require
from ..._model import xp
from ..._model.model import require_size
from ..._model.xp import Data
from ..._values.data_types import Array
from .table import operator

_PLAIN: dict[str, tuple[str, Callable[..., Data]]] = {
    "BROADCAST_ARGS": (
        "a b",
        lambda a, b: np.array(broadcast(tuple(xp.ints(a)), tuple(xp.ints(b))), a.dtype),
    ),
    "BROADCAST_TO": ("shape", lambda x, shape: xp.broadcast_to(x, xp.ints(shape))),
    "CONCATENATION": ("", lambda x, *others, axis=0: xp.concatenate([x, *others], axis)),
    "EXPAND_DIMS": ("axis", lambda x, axis: xp.expand_dims(x, axis.item())),
    "FILL": ("shape", lambda shape, value: xp.broadcast_to(value.reshape(()), xp.ints(shape))),
    "SQUEEZE": ("", lambda x, *, squeeze_dims=(): xp.squeeze(x, tuple(squeeze_dims) or None)),
    "TILE": ("counts", lambda x, counts: xp.tile(x, xp.ints(counts))),
    "TRANSPOSE": ("axes", lambda x, axes: x.transpose(xp.ints(axes))),
}
for _name, (_known, _function) in _PLAIN.items():
    operator(_name, known=_known, on_arrays=True)(_function)
operator("RANK", measured="x", on_arrays=True)(lambda x: np.array(x.ndim, np.int32))
operator("SHAPE", measured="x", on_arrays=True)(lambda x, *, dtype: np.array(x.shape, dtype))
operator("ZEROS_LIKE", measured="x", on_arrays=True)(lambda x: xp.broadcast_to(xp.number(0, x), x.shape))


def _along(axis: int, x: Data, item: int | slice) -> Data:
    return x[(*[slice(None)] * range(x.ndim)[axis], item)]


@operator("RANGE", known="start limit step", on_arrays=True)
def counting(start: Array, limit: Array, step: Array) -> Array:
    count = max(math.ceil(((limit - start) / step).item()), 0)
    require_size("its result", [count], np.int64)
    return np.asarray(start.item() + np.arange(count) * step.item(), start.dtype)


@operator("RESHAPE", known="shape", on_arrays=True)
def reshape(x: Data, shape: Array | None = None, *, new_shape: Sequence[int] = ()) -> Data:
    """Old files have the option alone, in which [0] stands for a scalar."""
    if shape is not None and shape.ndim == 1:
        return x.reshape(xp.ints(shape))
    return x.reshape(() if list(new_shape) == [0] else new_shape)


@operator("PACK", on_arrays=True)
def pack(x: Data, *others: Data, axis: int = 0) -> Data:
    return xp.concatenate([xp.expand_dims(one, axis) for one in (x, *others)], axis)


@operator("UNPACK", on_arrays=True)
def unpack(x: Data, *, axis: int = 0, output_count: int) -> list[Data]:
    require(x.shape[axis] == output_count, f"has {output_count} outputs for an axis of {x.shape[axis]}")
    return [_along(axis, x, at) for at in range(output_count)]


@operator("SPLIT_V", known="sizes axis", on_arrays=True)
def split(x: Data, sizes: Array, axis: Array) -> list[Data]:
    length, given = x.shape[axis.item()], xp.ints(sizes)
    counts = [length - sum(given) - 1 if size == -1 else size for size in given]
    require(sum(counts) == length and min(counts) >= 0, f"the sizes {given} must add up to {length}")
    ends = itertools.accumulate(counts, initial=0)
    return [_along(axis.item(), x, slice(*pair)) for pair in itertools.pairwise(ends)]


@operator("SPLIT", known="axis", on_arrays=True)
def split_evenly(axis: Array, x: Data, *, output_count: int) -> list[Data]:
    return split(x, np.full(output_count, x.shape[axis.item()] // output_count), axis)


@operator("REVERSE_V2", known="axes", on_arrays=True)
def reverse(x: Data, axes: Array) -> Data:
    for axis in xp.ints(axes):
        x = _along(axis, x, slice(None, None, -1))
    return x


@operator("SLICE", known="starts sizes", on_arrays=True)
def cut(x: Data, starts: Array, sizes: Array) -> Data:
    index = []
    for start, size, length in zip(xp.ints(starts), xp.ints(sizes), x.shape, strict=True):
        index.append(slice(start, length if size == -1 else start + size))
        require(
            0 <= start <= index[-1].stop <= length, f"{size} elements from {start} do not fit in {length}"
        )
    return x[tuple(index)]


@operator("STRIDED_SLICE", known="starts ends steps", on_arrays=True)
def strided_slice(
    x: Data,
    starts: Array,
    ends: Array,
    steps: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Data:
    index: list[Any] = []
    for at, (start, end, step) in enumerate(zip(*map(xp.ints, (starts, ends, steps)), strict=True)):
        bit = 1 << at
        if ellipsis_mask & bit:
            index.append(...)
        elif new_axis_mask & bit:
            index.append(None)
        elif shrink_axis_mask & bit:
            index.append(0 if begin_mask & bit else start)
        else:
            end = start + end if offset else end
            index.append(slice(None if begin_mask & bit else start, None if end_mask & bit else end, step))
    return x[tuple(index)]


def _sides(amounts: Array, count: int) -> list[tuple[int, int]]:
    numbers = xp.ints(amounts)
    require(
        len(numbers) == 2 * count and min(numbers, default=0) >= 0,
        f"needs {count} pairs of amounts from 0 up",
    )
    return list(zip(numbers[::2], numbers[1::2], strict=True))


@operator("PAD", "PADV2", known="amounts value", on_arrays=True)
def pad(x: Data, amounts: Array, value: Array | None = None) -> Data:
    return xp.pad(x, _sides(amounts, x.ndim), value=0 if value is None else value.item())


@operator("MIRROR_PAD", known="amounts", on_arrays=True)
def mirror_pad(x: Data, amounts: Array, *, mode: str = "REFLECT") -> Data:
    return xp.pad(x, _sides(amounts, x.ndim), mode.lower())


@operator("DEPTH_TO_SPACE", on_arrays=True)
def depth_to_space(x: Data, *, block_size: int) -> Data:
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height, width, block_size, -1).swapaxes(2, 3)
    return blocks.reshape(batch, height * block_size, width * block_size, -1)


@operator("SPACE_TO_DEPTH", on_arrays=True)
def space_to_depth(x: Data, *, block_size: int) -> Data:
    batch, height, width, channels = x.shape
    sizes = batch, height // block_size, width // block_size
    blocks = x.reshape(*sizes[:2], block_size, sizes[2], block_size * channels).swapaxes(2, 3)
    return blocks.reshape(*sizes, -1)


@operator("SPACE_TO_BATCH_ND", known="block amounts", on_arrays=True)
def space_to_batch(x: Data, block: Array, amounts: Array) -> Data:
    sizes = xp.ints(block)
    x = xp.pad(x, [(0, 0), *_sides(amounts, len(sizes)), *[(0, 0)] * (x.ndim - 1 - len(sizes))])
    counts = [length // size for length, size in zip(x.shape[1:], sizes, strict=False)]
    end, rest = 1 + 2 * len(sizes), x.shape[1 + len(sizes) :]
    blocks = x.reshape(len(x), *itertools.chain(*zip(counts, sizes, strict=True)), math.prod(rest))
    return blocks.transpose(*range(2, end, 2), 0, *range(1, end + 1, 2)).reshape(-1, *counts, *rest)


@operator("BATCH_TO_SPACE_ND", known="block crops", on_arrays=True)
def batch_to_space(x: Data, block: Array, crops: Array) -> Data:
    sizes = xp.ints(block)
    axes = len(sizes)
    counts, rest = x.shape[1 : 1 + axes], x.shape[1 + axes :]
    order = [axis for at in range(axes) for axis in (axes + 1 + at, at)]
    blocks = x.reshape(*sizes, -1, *counts, math.prod(rest)).transpose(axes, *order, 2 * axes + 1)
    x = blocks.reshape(-1, *[count * size for count, size in zip(counts, sizes, strict=True)], *rest)
    return x[(slice(None), *[slice(before, -after or None) for before, after in _sides(crops, axes)])]
