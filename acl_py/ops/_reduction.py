"""Reductions, with NumPy's arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._generated.enums import DataType, ReductionOperation
from .._graph.value import OUT, Result, Value, compute, inverse, permuted, reshaped
from ._common import along, axis_of, integers, is_quantized, require, require_floats, stored_shape
from ._eager import Data, op

Axes = int | Sequence[int] | None


def _middle(rows: Value) -> tuple[Value, int]:
    """(outer, axis, inner) and ACL's index of that axis, in the form that its vector loops suit."""
    return (reshaped(rows, rows.shape[:2]), 0) if rows.shape[2] == 1 else (rows, 1)


def _without(x: Value, axes: Sequence[int]) -> Value:
    """Drops axes of size 1, and moves none of the others."""
    kept = [axis for axis in x.order if axis not in axes]
    return permuted(reshaped(permuted(x, x.order), [x.shape[axis] for axis in kept]), inverse(kept))


def _reduce(x: Value, axis: Axes, keepdims: bool, operation: ReductionOperation) -> Value:
    axes = range(x.ndim) if axis is None else [axis_of(one, x.ndim) for one in integers(axis, "axis")]
    require(len(set(axes)) == len(axes), f"axis {axis} repeats an axis")
    y, shape, start = permuted(x, x.order), stored_shape(x), 0
    # Axes that are neighbours in memory are reduced together.
    for end, one in enumerate((*x.order, None)):
        if one not in axes:
            if (count := math.prod(shape[start:end])) > 1:
                rows, index = _middle(reshaped(y, (math.prod(shape[:start]), count, -1)))
                y = compute("ReductionOperation", rows, OUT, index, operation)
                shape[start:end] = [1] * (end - start)
            start = end + 1
    y = permuted(reshaped(y, shape), inverse(x.order))
    return y if keepdims else _without(y, axes)


@op("a")
def mean(a: Data, axis: Axes = None, *, keepdims: bool = False) -> Data:
    """The mean along the axes, or of everything."""
    require_floats(a, or_quantized=True)
    return _reduce(a, axis, keepdims, ReductionOperation.MEAN_SUM)


@op("a")
def sum(a: Data, axis: Axes = None, *, keepdims: bool = False) -> Data:
    """The sum along the axes, or of everything, in the type of `a`."""
    require(not is_quantized(a), "a sum does not fit the scale of its terms; use ops.dequantize first")
    return _reduce(a, axis, keepdims, ReductionOperation.SUM)


@op("a")
def max(a: Data, axis: Axes = None, *, keepdims: bool = False) -> Data:
    """The largest element along the axes, or of all."""
    return _reduce(a, axis, keepdims, ReductionOperation.MAX)


@op("a")
def argmax(a: Data, axis: int | None = None, *, keepdims: bool = False) -> Data:
    """The first index of the largest element along the axis, or in the flattened array, as int32."""
    if axis is None:
        return reshaped(argmax(reshaped(a, (-1,)), 0), (1,) * a.ndim if keepdims else ())

    def search(rows: Value) -> Value:
        result = Result(data_type=DataType.S32)
        return compute("ArgMinMaxLayer", *_middle(rows), result, ReductionOperation.ARG_IDX_MAX)

    axis = axis_of(axis, a.ndim)
    y = along(a, axis, search)
    return y if keepdims else _without(y, [axis])
