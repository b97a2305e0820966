"""Checks and steps that several ops share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._graph.arrays import Scale, quantization_of
from .._graph.value import OUT, Result, Value, compute, inverse, permuted, reshaped, stored
from .._values.dimensions import as_integer
from ..errors import ValidationError

Pair = int | Sequence[int]
LARGEST = 2**31 - 1


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValidationError(problem)


def is_quantized(x: Value) -> bool:
    return not x.element.quantization.empty()


def require_floats(*values: Value | None, or_quantized: bool = False) -> None:
    for x in values:
        if x is not None and x.dtype.kind != "f" and not (or_quantized and is_quantized(x)):
            mend = "use ops.dequantize" if is_quantized(x) else "use array.astype(np.float32)"
            raise ValidationError(
                f"needs floats{' or a QuantizedArray' * or_quantized}, not {x.dtype}; {mend}"
            )


def require_shape(name: str, x: Value | None, shape: tuple[int, ...]) -> None:
    require(x is None or x.shape == shape, f"{name} must have the shape {shape}")


def integers(value: Any, name: str, low: int = -LARGEST) -> tuple[int, ...]:
    """One int, or a sequence of them."""
    items = value if isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0 else [value]
    return tuple([as_integer(item, low, LARGEST, name) for item in items])


def pair(value: Pair, name: str, low: int = 1) -> tuple[int, int]:
    items = integers(value, name, low)
    require(len(items) in (1, 2), f"{name} must be an int or a pair (height, width), not {value}")
    return items[0], items[-1]


def axis_of(axis: int, rank: int, name: str = "axis") -> int:
    return as_integer(axis, -rank, rank - 1, name) % rank


def constant(beside: Value, values: Any) -> Value:
    """In the type of the floats `beside` it."""
    array = np.asarray(values, beside.dtype)
    return stored(beside.trace, array, beside.element, array.shape)


def result_for(x: Value, scale: Scale | None, zero_point: int) -> Result:
    """The output of a layer that takes its quantization from the caller."""
    if not is_quantized(x):
        require(scale is None and not zero_point, "scale and zero_point are for quantized inputs")
        return OUT
    if scale is None:
        raise ValidationError("quantized inputs need the scale= of the result, and its zero_point=")
    return Result(data_type=x.element.data_type, quantization=quantization_of((), x.dtype, scale, zero_point))


def in_memory_order(x: Value, function: Callable[[Value], Value]) -> Value:
    """Applies an elementwise function without moving any axis."""
    return permuted(reshaped(function(permuted(x, x.order)), stored_shape(x)), inverse(x.order))


def stored_shape(x: Value) -> list[int]:
    return [x.shape[axis] for axis in x.order]


def along(x: Value, axis: int, function: Callable[[Value], Value]) -> Value:
    """Applies a function of (outer, axis, inner), which may resize the middle, without moving any axis."""
    shape, at = stored_shape(x), x.order.index(axis)
    y = function(reshaped(permuted(x, x.order), (math.prod(shape[:at]), shape[at], -1)))
    return permuted(reshaped(y, (*shape[:at], -1, *shape[at + 1 :])), inverse(x.order))


def sliced(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    def cut(rows: Value) -> Value:
        ends = (rows.shape[2], start + (count - 1) * step + 1, rows.shape[0])
        return compute("StridedSlice", rows, OUT, (0, start, 0), ends, (1, step, 1))

    return x if count == x.shape[axis] else along(x, axis, cut)


def repeated(x: Value, axis: int, times: int) -> Value:
    return x if times == 1 else along(x, axis, lambda rows: compute("Tile", rows, OUT, (1, times, 1)))


def as_nhwc(x: Value, layout: str) -> tuple[Value, Callable[[Value], Value]]:
    """The image as (N, H, W, C), and a function that puts a result back in the caller's form."""
    require(layout in ("NCHW", "NHWC"), f"layout must be 'NCHW' or 'NHWC', not {layout!r}")
    require(x.ndim in (3, 4), f"input must have the axes {layout}, or {layout[1:]}")
    axes = (0, 1, 2, 3) if layout == "NHWC" else (0, 2, 3, 1)
    if x.ndim == 4:
        return permuted(x, axes), lambda y: permuted(y, inverse(axes))
    single = [axis - 1 for axis in axes[1:]]
    image = permuted(x, single)
    return reshaped(image, (1, *image.shape)), lambda y: permuted(reshaped(y, y.shape[1:]), inverse(single))
