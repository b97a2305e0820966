"""Checks and steps that several ops share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.types import Shape, To, quantized_type, require
from .._graph.value import Value, constant
from .._values.dimensions import as_integer
from ..errors import ValidationError
from ._op import NeedsFloats
from ._typing import Ints

MAX_INT = 2**31 - 1
Padding = int | Sequence[int] | Sequence[Sequence[int]]
Sides = list[tuple[int, int]]  # (before, after) for each axis


def require_floats(*values: Value | None, or_quantized: bool = False) -> None:
    for x in values:
        if x is not None and not x.type.is_float and not (or_quantized and x.type.scale):
            mend = "use ops.dequantize" if x.type.scale else "use array.astype(np.float32)"
            found = f"a quantized {x.dtype}" if x.type.scale else x.dtype
            raise NeedsFloats(f"needs floats{' or a QuantizedArray' * or_quantized}, not {found}; {mend}")


def require_numbers(x: Value) -> None:
    """Of a type that ACL has arithmetic for."""
    if x.type.dtype not in ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"):
        raise ValidationError(f"ACL does not compute this in {x.dtype}; convert it with astype")


def require_shape(name: str, x: Value | None, shape: Shape) -> None:
    require(x is None or x.shape == shape, f"{name} must have the shape {shape}")


def integers(value: Any, name: str, low: int = -MAX_INT) -> tuple[int, ...]:
    """One int, or a sequence of them."""
    items = value if isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0 else [value]
    return tuple([as_integer(item, low, MAX_INT, name) for item in items])


def per_axis(value: Ints, count: int, name: str, low: int = 1) -> tuple[int, ...]:
    items = integers(value, name, low)
    require(len(items) in (1, count), f"{name} must be an int, or one for each of {count} axes, not {value}")
    return items * (count // len(items))


def is_uneven(padding: Any) -> bool:
    return isinstance(padding, (list, tuple, np.ndarray)) and any(np.ndim(one) for one in padding)


def sides_of(padding: Any, count: int, low: int = 0) -> Sides:
    """From an amount, one for each axis, or a pair (before, after) for each axis."""
    if not is_uneven(padding):
        return [(amount, amount) for amount in per_axis(padding, count, "padding", low)]
    require(len(padding) == count, f"padding must have a pair (before, after) for each of {count} axes")
    return [(pair[0], pair[1]) for pair in (per_axis(one, 2, "padding", low) for one in padding)]


def axis_of(axis: int, rank: int, name: str = "axis") -> int:
    require(rank, f"a value with no axes has no {name} {axis}")
    return as_integer(axis, -rank, rank - 1, name) % rank


def axes_of(axis: Ints | None, rank: int) -> tuple[int, ...]:
    axes = range(rank) if axis is None else [axis_of(one, rank) for one in integers(axis, "axis")]
    require(len(set(axes)) == len(axes), f"axis {axis} repeats an axis")
    return tuple(sorted(axes))


def filled(like: Value, number: float) -> Value:
    """A scalar of the type and the quantization of `like`."""
    if to := like.type.to:
        return p.quantize(constant(number, "float32"), dtype=like.type.dtype, to=to)
    return constant(number, like.dtype)


def result_scale(x: Value, scale: float | None, zero_point: int, *, needed: bool = True) -> To:
    """For an op that takes the quantization of its result from the caller."""
    if not x.type.scale or (scale is None and not needed):
        require(
            scale is None and not zero_point, "scale and zero_point are for quantized inputs, and go together"
        )
        return None
    if scale is None:
        raise ValidationError("quantized inputs need the scale= of the result, and its zero_point=")
    return quantized_type((), x.dtype, scale, zero_point).to


def reshaped(x: Value, *shape: int) -> Value:
    """One size may be -1."""
    known = abs(math.prod(shape))
    require(known or -1 not in shape, f"cannot work out a size of the empty {shape}")
    return p.reshape(x, shape=tuple([x.size // known if size < 0 else size for size in shape]))


def sliced(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    return p.slice(x, axis=axis, start=start, count=count, step=step)


def padded(x: Value, axis: int, before: int, after: int, value: float = 0) -> Value:
    sides = tuple((before, after) if one == axis else (0, 0) for one in range(x.ndim))
    return p.pad(x, sides=sides, value=value) if before or after else x


def moved(x: Value, source: int, target: int) -> Value:
    axes = [axis for axis in range(x.ndim) if axis != source]
    return p.transpose(x, axes=(*axes[:target], source, *axes[target:]))


def channels_first(x: Value, layout: str, axes: int | None = None) -> tuple[Value, Callable[[Value], Value]]:
    """x as (N, C, ...), and a function that puts a result back.

    With so many spatial `axes`, N may be absent.
    """
    require(layout in ("NCHW", "NHWC"), f"layout must be 'NCHW' or 'NHWC', not {layout!r}")
    if axes is None:
        require(x.ndim >= 2, "input must have the axes of batch and channels")
    else:
        require(
            x.ndim - axes in (1, 2), f"input must have {axes} spatial axes, its channels, and perhaps a batch"
        )
    is_single = axes is not None and x.ndim == axes + 1
    batch = reshaped(x, 1, *x.shape) if is_single else x

    def restore(y: Value) -> Value:
        y = moved(y, 1, y.ndim - 1) if layout == "NHWC" else y
        return reshaped(y, *y.shape[1:]) if is_single else y

    return moved(batch, batch.ndim - 1, 1) if layout == "NHWC" else batch, restore
