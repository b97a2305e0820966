"""Ops that only move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._generated.enums import PaddingMode
from .._graph.value import OUT, Value, as_complex, as_real, compute, inverse, is_constant, permuted, reshaped
from .._values.scalars import PixelValue
from ._common import along, axis_of, constant, integers, is_quantized, repeated, require, sliced
from ._eager import Data, op

_PAD_MODES = ("constant", "reflect", "replicate", "circular")


@op("a")
def reshape(a: Data, shape: int | Sequence[int]) -> Data:
    """The same elements in C order. One size may be -1."""
    sizes = integers(shape, "shape", -1)
    known = abs(math.prod(sizes))
    fits = known == a.size or (-1 in sizes and known and a.size % known == 0)
    require(fits and sizes.count(-1) < 2, f"cannot reshape {a.shape} to {sizes}")
    require(len(sizes) <= 6, "ACL has at most 6 axes")
    return reshaped(a, sizes)


@op("input")
def flatten(input: Data, start_dim: int = 0, end_dim: int = -1) -> Data:
    """Joins the axes from start_dim to end_dim."""
    shape = input.shape or (1,)
    first, last = axis_of(start_dim, len(shape), "start_dim"), axis_of(end_dim, len(shape), "end_dim")
    require(first <= last, "start_dim cannot come after end_dim")
    return reshaped(input, (*shape[:first], -1, *shape[last + 1 :]))


@op("a")
def transpose(a: Data, axes: Sequence[int] | None = None) -> Data:
    """Permutes the axes; by default it reverses them."""
    given = range(a.ndim)[::-1] if axes is None else integers(axes, "axes")
    order = [axis_of(axis, a.ndim, "axes") for axis in given]
    require(
        sorted(order) == list(range(a.ndim)), f"axes must name each of the {a.ndim} axes once, not {axes}"
    )
    return permuted(a, order)


@op(sequence="arrays")
def concatenate(arrays: Sequence[Data], axis: int | None = 0) -> Data:
    """Joins arrays along an axis that they have. With axis=None they are flattened first."""
    require(isinstance(arrays, list) and arrays, "concatenate needs at least one array")
    if axis is None:
        return concatenate([reshaped(x, (-1,)) for x in arrays])
    first = next((x for x in arrays if not is_constant(x)), arrays[0])
    require(first.ndim, "arrays with no axes cannot be joined")
    axis = axis_of(axis, first.ndim)
    others = {(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}
    require(len(others) == 1, f"the shapes may differ along axis {axis} only")
    require(len({x.element for x in arrays}) == 1, "the arrays must have one type, scale and zero_point")
    if len(arrays) == 1:
        return first
    if first.dtype.kind == "c":
        return as_complex(concatenate([as_real(x) for x in arrays], axis))
    order = first.order
    outer = math.prod(first.shape[one] for one in order[: order.index(axis)])
    rows = compute("ConcatenateLayer", [reshaped(permuted(x, order), (outer, -1)) for x in arrays], OUT, 0)
    return permuted(
        reshaped(rows, [-1 if one == axis else first.shape[one] for one in order]), inverse(order)
    )


@op("input")
def pad(input: Data, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Data:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on.

    The modes are constant, reflect, replicate and circular. In the first, a negative amount crops.
    """
    require(mode in _PAD_MODES, f"mode must be one of {_PAD_MODES}, not {mode!r}")
    require(mode == "constant" or not value, f"value is for the mode 'constant', not {mode!r}")
    require(input.dtype.kind != "c", "cannot pad complex values")
    amounts = integers(pad, "pad") if mode == "constant" else integers(pad, "pad", 0)
    require(len(amounts) % 2 == 0 and len(amounts) <= 2 * input.ndim, "pad takes two amounts for each axis")
    for index, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        input = pad_axis(input, input.ndim - 1 - index, before, after, mode, value or 0)
    return input


def pad_axis(x: Value, axis: int, before: int, after: int, mode: str = "constant", value: float = 0) -> Value:
    size = x.shape[axis]
    if before < 0 or after < 0:
        require(size + before + after > 0, f"pad crops away all of axis {axis}")
        x = pad_axis(x, axis, max(before, 0), max(after, 0), mode, value)
        return sliced(x, axis, max(-before, 0), size + before + after)
    if not before and not after:
        return x
    if mode == "constant" and (math.isfinite(value) or x.dtype.kind != "f" or x.trace.backend == "NE"):
        element = x.element
        fill = PixelValue(value, element.data_type, element.quantization) if is_quantized(x) else value
        return along(x, axis, lambda rows: compute("PadLayer", rows, OUT, [(0, 0), (before, after)], fill))
    if mode == "reflect":
        require(max(before, after) < size, f"can reflect at most {size - 1} elements of axis {axis}")
        amounts = [(0, 0), (before, after)]
        return along(x, axis, lambda rows: compute("PadLayer", rows, OUT, amounts, mode=PaddingMode.REFLECT))
    require(mode != "circular" or max(before, after) <= size, f"can wrap axis {axis} around only once")

    def edge(count: int, at_end: bool) -> list[Value]:
        if not count:
            return []
        if mode == "constant":  # CLPadLayer takes only finite values
            return [constant(x, np.full((*x.shape[:axis], count, *x.shape[axis + 1 :]), value))]
        if mode == "circular":
            return [sliced(x, axis, 0 if at_end else size - count, count)]
        return [repeated(sliced(x, axis, size - 1 if at_end else 0, 1), axis, count)]

    padded: Value = concatenate([*edge(before, False), x, *edge(after, True)], axis)
    return padded
