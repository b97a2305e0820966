"""Reductions, with NumPy's arguments. With no axis they take in every element."""

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from ._common import axes_of, axis_of, padded, require_floats, require_numbers, reshaped, sliced
from ._op import op, real_op
from ._typing import Ints


def _dropped(y: Value, axes: tuple[int, ...], keepdims: bool) -> Value:
    return y if keepdims else reshaped(y, *[size for axis, size in enumerate(y.shape) if axis not in axes])


def _reduce(x: Value, axis: Ints | None, keepdims: bool, function: str) -> Value:
    axes = axes_of(axis, x.ndim)
    if x.type.dtype != "complex64" or function != "sum":
        require_numbers(x)
    is_needed = any(x.shape[one] != 1 for one in axes)
    return _dropped(p.reduce(x, axes=axes, function=function) if is_needed else x, axes, keepdims)


def _widened(x: Value) -> Value:
    require(not x.type.scale, "the result does not fit the scale of its terms; use ops.dequantize first")
    return p.cast(x, dtype="int64") if x.dtype.kind in "biu" and x.dtype.itemsize < 4 else x


@op
def mean(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The mean."""
    require_floats(a, or_quantized=True)
    return _reduce(a, axis, keepdims, "mean")


@op
def sum(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The sum. That of bool values, or of integers under 32 bits, is int64."""
    return _reduce(_widened(a), axis, keepdims, "sum")


@op
def prod(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The product, in the type that sum has."""
    return _reduce(_widened(a), axis, keepdims, "prod")


@op
def max(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The largest element."""
    return _reduce(a, axis, keepdims, "max")


@op
def min(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The least element."""
    return _reduce(a, axis, keepdims, "min")


def _search(a: Value, axis: int | None, keepdims: bool, function: str) -> Value:
    require_numbers(a)
    if axis is None:
        return reshaped(_search(reshaped(a, -1), 0, False, function), *(1,) * a.ndim * keepdims)
    axis = axis_of(axis, a.ndim)
    return _dropped(p.search(a, axis=axis, function=function), (axis,), keepdims)


@real_op
def argmax(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The first index of the largest element along the axis, or in the flattened array, as int32."""
    return _search(a, axis, keepdims, "max")


@real_op
def argmin(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The first index of the least element along the axis, or in the flattened array, as int32."""
    return _search(a, axis, keepdims, "min")


@op
def cumsum(a: Value, axis: int | None = None) -> Value:
    """The running sum along the axis, or of the flattened array, in the type that sum has."""
    y = _widened(reshaped(a, -1) if axis is None else a)
    axis = axis_of(axis or 0, y.ndim)
    size = y.shape[axis]
    for distance in (2**power for power in range((size - 1).bit_length())):  # each step doubles the reach
        y = y + padded(sliced(y, axis, 0, size - distance), axis, distance, 0)
    return y
