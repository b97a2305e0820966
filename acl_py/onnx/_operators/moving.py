"""Operators that only move elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._values.data_types import Array
from ...ops import Value
from .._evaluation import evaluate
from .._node import Node, operator


@operator("ConstantOfShape", "Range", known=(0, 1, 2))
def from_numbers(n: Node, *inputs: Array) -> list[Array]:
    return evaluate(n, dict(zip(n.proto.input, inputs, strict=True)))


@operator("Reshape", known=(1,))
def reshape(n: Node, x: Value, shape: Array) -> Value:
    keeps_zero = n.get("allowzero", 0)
    return x.reshape([size if size or keeps_zero else x.shape[at] for at, size in enumerate(shape.tolist())])


operator("Flatten")(lambda n, x: x.reshape(math.prod(x.shape[: n.get("axis", 1)]), -1))
operator("Squeeze", known=(1,))(lambda n, x, axes=None: ops.squeeze(x, n.ints("axes", axes)))
operator("Unsqueeze", known=(1,))(lambda n, x, axes=None: ops.expand_dims(x, n.ints("axes", axes)))
operator("Transpose")(lambda n, x: ops.transpose(x, n.get("perm")))
operator("Tile", known=(1,))(lambda n, x, repeats: ops.tile(x, repeats.tolist()))
operator("Expand", known=(1,))(
    lambda n, x, shape: ops.broadcast_to(x, np.broadcast_shapes(x.shape, shape.tolist()))
)
operator("Concat")(lambda n, *parts: ops.concatenate([x for x in parts if x.size], n.get("axis")))
operator("Gather")(lambda n, x, indices: ops.take(x, indices, n.get("axis", 0)))


@operator("Trilu", known=(1,))
def triangle(n: Node, x: Value, k: Array | None = None) -> Value:
    return (ops.triu if n.get("upper", 1) else ops.tril)(x, 0 if k is None else int(k.item()))


def _part(x: Value, index: Sequence[slice]) -> Value | Array:
    """ACL has no empty tensors, so one is a constant."""
    shape = [len(range(size)[one]) for size, one in zip(x.shape, index, strict=True)]
    return x[tuple(index)] if all(shape) else np.empty(shape, x.dtype)


@operator("Slice", known=(1, 2, 3, 4))
def cut(
    n: Node,
    x: Value,
    starts: Array | None = None,
    ends: Array | None = None,
    axes: Array | None = None,
    steps: Array | None = None,
) -> Value | Array:
    first, index = n.ints("starts", starts), [slice(None)] * x.ndim
    along, strides = n.ints("axes", axes, range(len(first))), n.ints("steps", steps, [1] * len(first))
    for axis, start, end, step in zip(along, first, n.ints("ends", ends), strides, strict=True):
        size = x.shape[axis]
        index[axis] = slice(max(start, -size), end, max(-size, min(step, size)))
    return _part(x, index)


@operator("Split", known=(1,))
def split(n: Node, x: Value, given: Array | None = None) -> list[Value | Array]:
    axis, count = range(x.ndim)[n.get("axis", 0)], len(n.proto.output)
    sizes = n.ints("split", given)
    require(sizes is None or sum(sizes) == x.shape[axis], f"the sizes {sizes} must add up to {x.shape[axis]}")
    ends = itertools.accumulate(sizes or [-(-x.shape[axis] // count)] * count, initial=0)
    return [
        _part(x, [slice(*pair) if at == axis else slice(None) for at in range(x.ndim)])
        for pair in itertools.pairwise(ends)
    ]


@operator("Pad", known=(1, 2, 3))
def pad(
    n: Node, x: Value, pads: Array | None = None, value: Array | None = None, axes: Array | None = None
) -> Value:
    amounts, sides, mode = n.ints("pads", pads), [(0, 0)] * x.ndim, n.get("mode", "constant")
    for at, axis in enumerate(n.ints("axes", axes, range(x.ndim))):
        sides[axis] = amounts[at], amounts[at + len(amounts) // 2]
    flat = [amount for pair in reversed(sides) for amount in pair]
    if mode == "constant":
        return ops.pad(x, flat, value=n.get("value", 0) if value is None or not value.size else value.item())
    x = ops.pad(x, [min(amount, 0) for amount in flat])
    for axis, pair in enumerate(sides):
        if max(pair) > 0:
            require(sum(pair) < 2**29, "the padding is too large")
            x = ops.take(x, np.pad(np.arange(x.shape[axis]), np.maximum(pair, 0), mode), axis)
    return x


@operator("DepthToSpace")
def depth_to_space(n: Node, x: Value) -> Value:
    size, (batch, _, height, width) = n.get("blocksize"), x.shape
    if n.get("mode", "DCR") == "CRD":
        return ops.pixel_shuffle(x, size)
    blocks = x.reshape(batch, size, size, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, -1, height * size, width * size)


@operator("SpaceToDepth")
def space_to_depth(n: Node, x: Value) -> Value:
    size, (batch, channels, height, width) = n.get("blocksize"), x.shape
    order = (0, 1, 3, 5, 2, 4) if n.get("mode", "DCR") == "CRD" else (0, 3, 5, 1, 2, 4)
    blocks = x.reshape(batch, channels, height // size, size, width // size, size).transpose(order)
    return blocks.reshape(batch, -1, height // size, width // size)
