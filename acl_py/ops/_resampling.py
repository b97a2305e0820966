"""Resizing."""

import math
from collections.abc import Sequence

import numpy as np

from .._graph import primitives as p
from .._graph.types import Shape, require
from .._graph.value import Value
from .._values.data_types import Array
from .._values.scalars import as_real
from ._common import axis_of, channels_first, per_axis, require_floats
from ._indexing import take
from ._op import op
from ._typing import Ints

_AXES = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "trilinear": (3,),
}
_LONGEST_IN_FLOATS = 512  # ACL works out places in float32, which on a longer axis is off by over 1e-4
_SMALL_IMAGE = 128  # up to this height plus width of the result, PyTorch has another kernel for nearest


@op
def resample(input: Value, axis: int, indices: Array, weights: Array | None = None) -> Value:
    """Along an axis, out[i] = sum(weights[t, i] * input[indices[t, i]] for each tap t).

    Both are constants.
    """
    axis, places = axis_of(axis, input.ndim), np.atleast_2d(indices)
    require(
        places.ndim == 2 and (len(places) == 1 if weights is None else np.shape(weights) == places.shape),
        "indices and weights must have one shape, (taps, outputs)",
    )
    if weights is None:
        return take(input, places[0], axis)
    require_floats(input)
    factors = np.reshape(weights, (*places.shape, *[1] * (input.ndim - 1 - axis))).astype(input.dtype)
    taps: list[Value] = [take(input, one, axis) * factor for one, factor in zip(places, factors, strict=True)]
    return sum(taps[1:], taps[0])


@op
def interpolate(
    input: Value,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    layout: str = "NCHW",
) -> Value:
    """Resizes the axes after batch and channels, by nearest, nearest-exact, linear, bilinear or trilinear."""
    require(mode in _AXES, f"mode must be one of {tuple(_AXES)}, not {mode!r}")
    require(
        input.ndim - 2 in _AXES[mode],
        f"for {mode}, input must have batch, channels and {_AXES[mode][-1]} more axes",
    )
    is_linear = mode.endswith("linear")
    require(align_corners is None or is_linear, "align_corners is for the linear modes")
    require((size is None) != (scale_factor is None), "takes either size or scale_factor")
    x, restore = channels_first(input, layout)
    old, factors = x.shape[2:], None
    if size is None:
        factors = [as_real(factor, "scale_factor") for factor in np.ravel(np.asarray(scale_factor))]
        require(
            len(factors) in (1, len(old)) and np.isfinite(factors).all(),
            "scale_factor must be a number, or one for each axis",
        )
        factors *= len(old) // len(factors)
        size = [math.floor(length * factor) for length, factor in zip(old, factors, strict=True)]
    new = per_axis(size, len(old), "size")
    x.type.shaped((*x.shape[:2], *new)).within_limits()
    ratios = np.divide(old, new)
    if factors is None or recompute_scale_factor or align_corners:
        steps = ratios
    else:
        steps = _steps(old, new, factors, mode)
    # ACL's step is the ratio of the sizes. It does for a step that differs by float64's rounding alone.
    is_plain = (
        len(old) == 2 and np.allclose(steps, ratios, rtol=1e-12, atol=0) and not (align_corners and 1 in new)
    )
    is_exact = (
        not is_linear
        or max(old) <= _LONGEST_IN_FLOATS
        or x.type.scale
        or (not align_corners and not (ratios * 64 % 1).any())
    )
    if is_plain and is_exact and (x.type.is_float or x.type.scale or x.type.dtype in ("uint8", "int16")):
        return restore(p.resize(x, size=(new[0], new[1]), mode=mode, align_corners=bool(align_corners)))
    y = p.dequantize(x) if is_linear and x.type.scale else x
    for axis, (length, count, step) in enumerate(zip(old, new, steps, strict=True), 2):
        if step != 1 or count != length:
            y = resample(y, axis, *_taps(length, count, step, mode, bool(align_corners)))
    return restore(p.quantize(y, dtype=x.type.dtype, to=x.type.to) if is_linear and x.type.scale else y)


def _steps(old: Shape, new: Shape, factors: list[float], mode: str) -> Array:
    """How far apart the outputs lie in the input. For some sizes PyTorch ignores the factor."""
    if mode.endswith("linear"):
        ignored_at = [1]
    elif mode == "nearest" and len(new) == 2 and sum(new) <= _SMALL_IMAGE:
        ignored_at = [1, 2]
    else:
        ignored_at = []
    return np.where(np.isin(np.divide(new, old), ignored_at), np.divide(old, new), np.divide(1, factors))


def _taps(length: int, count: int, step: float, mode: str, align_corners: bool) -> tuple[Array, Array | None]:
    targets = np.arange(count)
    if not mode.endswith("linear"):  # in float32, as PyTorch has it
        places = (targets + 0.5 * (mode == "nearest-exact")).astype(np.float32) * np.float32(step)
        return np.minimum(places.astype(np.int64), length - 1), None
    places = targets * (length - 1) / max(count - 1, 1) if align_corners else (targets + 0.5) * step - 0.5
    first, fraction = np.divmod(places.clip(0, length - 1), 1)
    return np.stack([first, np.minimum(first + 1, length - 1)]).astype(np.int64), np.stack(
        [1 - fraction, fraction]
    )
