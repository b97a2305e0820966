"""Ops that rearrange, repeat, join and pad."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.primitives import elementwise
from .._graph.quantization import covering
from .._graph.types import broadcast, require
from .._graph.value import Value, constant
from .._values.dimensions import as_integer
from .._values.scalars import as_real
from ._common import MAX_INT, axes_of, axis_of, channels_first, integers, reshaped, result_scale, sliced
from ._op import joining_op, op, several_op
from ._typing import Ints

_PAD_MODES: dict[str, Any] = {"constant": "", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@op
def reshape(a: Value, shape: Ints) -> Value:
    """The same elements in C order. One size may be -1."""
    sizes = integers(shape, "shape", -1)
    known = abs(math.prod(sizes))
    fits = known == a.size or (-1 in sizes and known and a.size % known == 0)
    require(fits and sizes.count(-1) < 2, f"cannot reshape {a.shape} to {sizes}")
    return reshaped(a, *sizes)


@op
def flatten(input: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    """Joins the axes from start_dim to end_dim."""
    shape = input.shape or (1,)
    first, last = axis_of(start_dim, len(shape), "start_dim"), axis_of(end_dim, len(shape), "end_dim")
    require(first <= last, "start_dim cannot come after end_dim")
    return reshaped(input, *shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


@op
def squeeze(a: Value, axis: Ints | None = None) -> Value:
    """Drops these axes of size 1, or all of them."""
    axes = [one for one in axes_of(axis, a.ndim) if axis is not None or a.shape[one] == 1]
    require(all(a.shape[one] == 1 for one in axes), "can drop only axes of size 1")
    return reshaped(a, *[size for one, size in enumerate(a.shape) if one not in axes])


@op
def expand_dims(a: Value, axis: Ints) -> Value:
    """Adds axes of size 1, at these places in the result."""
    rank, sizes = a.ndim + len(integers(axis, "axis")), iter(a.shape)
    axes = axes_of(axis, rank)
    return reshaped(a, *[1 if one in axes else next(sizes) for one in range(rank)])


@op
def transpose(a: Value, axes: Sequence[int] | None = None) -> Value:
    """Permutes the axes; by default it reverses them."""
    given = range(a.ndim)[::-1] if axes is None else integers(axes, "axes")
    return p.transpose(a, axes=tuple([axis_of(axis, a.ndim, "axes") for axis in given]))


@op
def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    """Swaps two axes."""
    first, second = axis_of(axis1, a.ndim, "axis1"), axis_of(axis2, a.ndim, "axis2")
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@op
def broadcast_to(array: Value, shape: Ints) -> Value:
    """Repeats the axes of size 1, and adds axes in front."""
    sizes = integers(shape, "shape", 0)
    require(broadcast(array.shape, sizes) == sizes, f"cannot broadcast {array.shape} to {sizes}")
    return elementwise.broadcast_to(array, sizes)


@op
def tile(A: Value, reps: Ints) -> Value:
    """Repeats the whole along each axis."""
    counts = integers(reps, "reps", 0)
    y = reshaped(A, *(1,) * (len(counts) - A.ndim), *A.shape)
    for axis, times in zip(range(y.ndim)[::-1], counts[::-1], strict=False):
        y = p.tile(y, axis=axis, times=times)
    return y


@joining_op
def concatenate(
    arrays: Sequence[Value], axis: int | None = 0, *, scale: float | None = None, zero_point: int = 0
) -> Value:
    """Joins arrays along an axis that they have. With axis=None they are flattened first.

    Quantized arrays of different scales get scale and zero_point, or by default ones that span them all.
    """
    require(arrays, "needs at least one array")
    arrays, first = [reshaped(x, -1) for x in arrays] if axis is None else arrays, arrays[0]
    require(len({(x.type.dtype, bool(x.type.scale)) for x in arrays}) == 1, "the arrays must have one type")
    require(arrays[0].ndim, "arrays with no axes cannot be joined")
    to = result_scale(first, scale, zero_point, needed=False)
    if to is None and len({x.type.to for x in arrays}) > 1:
        limits = np.iinfo(first.dtype)
        ends = [(end - x.zero_point) * x.scale for x in arrays for end in (limits.min, limits.max)]
        to = covering(min(ends), max(ends), first.type.dtype)
    parts = [x if to in (None, x.type.to) else p.quantize(x, dtype=x.type.dtype, to=to) for x in arrays]
    return parts[0] if len(parts) == 1 else p.concatenate(*parts, axis=axis_of(axis or 0, parts[0].ndim))


@joining_op
def stack(arrays: Sequence[Value], axis: int = 0) -> Value:
    """Joins arrays of one shape along a new axis."""
    require(len({x.shape for x in arrays}) == 1, "needs one or more arrays of one shape")
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


@several_op
def split(ary: Value, indices_or_sections: Ints, axis: int = 0) -> list[Value]:
    """Into so many equal parts, or at these indices."""
    axis = axis_of(axis, ary.ndim)
    size, cuts = ary.shape[axis], integers(indices_or_sections, "indices_or_sections")
    if not np.ndim(indices_or_sections):
        require(cuts[0] > 0 and not size % cuts[0], f"cannot split {size} into {cuts[0]} equal parts")
        cuts = tuple(range(size // cuts[0], size, size // cuts[0]))
    parts = [range(size)[start:end] for start, end in itertools.pairwise((0, *cuts, size))]
    return [sliced(ary, axis, part.start, len(part)) for part in parts]


@op
def pad(input: Value, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Value:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on.

    The modes are constant, reflect, replicate and circular. In the first, a negative amount crops.
    """
    require(mode in _PAD_MODES, f"mode must be one of {tuple(_PAD_MODES)}, not {mode!r}")
    require(mode == "constant" or not value, f"value is for the mode 'constant', not {mode!r}")
    require(input.dtype.kind != "c", "cannot pad complex values")
    amounts = integers(pad, "pad") if mode == "constant" else integers(pad, "pad", 0)
    require(len(amounts) % 2 == 0 and len(amounts) <= 2 * input.ndim, "pad takes two amounts for each axis")
    sides = [(0, 0)] * (input.ndim - len(amounts) // 2) + list(
        zip(amounts[-2::-2], amounts[::-2], strict=True)
    )
    y, grown = input, tuple((max(before, 0), max(after, 0)) for before, after in sides)
    if mode == "constant" and any(map(any, grown)):
        y = p.pad(input, sides=grown, value=as_real(0 if value is None else value * 1, "value"))
    for axis, ((before, after), size) in enumerate(zip(sides, input.shape, strict=True)):
        if mode == "constant":
            require(size + before + after >= 0, f"pad crops away more than all of axis {axis}")
            y = sliced(y, axis, max(-before, 0), size + before + after)
        elif before or after:
            most = {"reflect": size - 1, "circular": size}.get(mode, MAX_INT)
            require(
                max(before, after) <= most,
                f"the mode {mode!r} can add at most {most} elements to axis {axis}",
            )
            y.type.resized(axis, size + before + after).within_limits()
            y = p.gather(
                y, constant(np.pad(np.arange(size), (before, after), _PAD_MODES[mode]), "int32"), axis=axis
            )
    return y


@op
def pixel_shuffle(input: Value, upscale_factor: int) -> Value:
    """(..., C * r * r, H, W) to (..., C, H * r, W * r)."""
    r = as_integer(upscale_factor, 1, MAX_INT, "upscale_factor")
    require(input.ndim >= 3 and not input.shape[-3] % r**2, f"needs a number of channels divisible by {r**2}")
    *batch, channels, height, width = input.shape
    blocks = reshaped(input, -1, channels // r**2, r, r, height, width).transpose(0, 1, 4, 2, 5, 3)
    return reshaped(blocks, *batch, -1, height * r, width * r)


@op
def reorg(input: Value, stride: int, *, layout: str = "NCHW") -> Value:
    """YOLOv2's space to depth: out[n, (dy*s + dx)*C + c, y, x] = input[n, c, y*s + dy, x*s + dx]."""
    x, restore = channels_first(input, layout, 2)
    return restore(p.reorg(x, stride=as_integer(stride, 1, MAX_INT, "stride")))
