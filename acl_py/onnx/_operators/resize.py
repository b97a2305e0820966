"""Resize: by ACL's own layer where that means the same, and otherwise by taps along each axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._values.data_types import Array
from ...ops import Value
from .table import chosen, operator

# (mode, coordinate transformation, nearest mode) -> the arguments of interpolate
_AS_INTERPOLATE = {
    ("nearest", "asymmetric", "floor"): ("nearest", None),
    ("linear", "half_pixel", None): ("bilinear", False),
    ("linear", "pytorch_half_pixel", None): ("bilinear", False),
    ("linear", "align_corners", None): ("bilinear", True),
}
_TIE = 1e-6  # a place that is so near the middle of two pixels counts as there, as in onnxruntime
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5 - _TIE),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}
_REACHES = {"nearest": 0, "linear": 1, "cubic": 2}  # how many inputs on each side of a place count


class _Axis(NamedTuple):
    axis: int
    size: int
    count: int  # type: ignore[assignment]
    scale: float
    low: float = 0  # the part to crop, from 0 to 1
    high: float = 1

    def places(self, kind: str, dtype: type[np.floating[Any]]) -> Array:
        """Where each output lies in the input."""
        size, count, scale, low, high = (dtype(number) for number in self[1:])
        at, half, one = np.arange(self.count, dtype=dtype), dtype(0.5), dtype(1)
        centred = (at + half) / scale - half
        forms: dict[str, Callable[[], Any]] = {
            "align_corners": lambda: at * (size - one) / (count - one) if count > 1 else at,
            "asymmetric": lambda: at / scale,
            "half_pixel": lambda: centred,
            "half_pixel_symmetric": lambda: size * half * (one - count / (size * scale)) + centred,
            "pytorch_half_pixel": lambda: centred if count > 1 else at,
            "tf_half_pixel_for_nn": lambda: (at + half) / scale,
            "tf_crop_and_resize": lambda: (
                low * (size - one) + at * (high - low) * (size - one) / (count - one)
                if count > 1
                else at + half * (low + high) * (size - one)
            ),
        }
        return np.asarray(chosen("coordinate_transformation_mode", kind, forms)())


def _axes(
    x: Value, axes: Sequence[int], scales: Array | None, sizes: Array | None, policy: str
) -> list[_Axis]:
    along = [range(x.ndim)[axis] for axis in axes]
    old = np.array([x.shape[axis] for axis in along])
    given = [one for one in (scales, sizes) if one is not None and one.size]
    require(len(given) == 1 and given[0].shape == old.shape, "takes either a scale or a size for each axis")
    if given[0] is scales:
        factors = scales.astype(np.float32)
        counts = np.floor(old.astype(np.float32) * factors)  # in float32, 640 * 0.7 is 448
    else:
        pick = chosen(
            "keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": np.min, "not_smaller": np.max}
        )
        factors = given[0] / old if pick is None else np.full(len(old), pick(given[0] / old))
        counts = np.floor(old * factors + 0.5)
    require(np.isfinite(counts).all() and counts.min() > 0, f"cannot resize to {counts.tolist()}")
    return [_Axis(*one) for one in zip(along, old.tolist(), map(int, counts), factors.tolist(), strict=True)]


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taps(
    places: Array, size: int, reach: int, squeeze: float, cubic_a: float | None, excludes: int
) -> tuple[Array, Array]:
    indices = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(indices - places) * squeeze
    weights = np.maximum(1 - distance, 0) if cubic_a is None else _cubic(distance, cubic_a)
    if excludes:
        weights = weights * ((indices >= 0) & (indices < size))
    total = weights.sum(0)
    return indices.clip(0, size - 1).astype(np.int64), weights / np.where(total, total, 1)


def _by_acl(x: Value, found: list[_Axis], form: tuple[str, bool | None] | None) -> Value | None:
    new = [next((one.count for one in found if one.axis == axis), size) for axis, size in enumerate(x.shape)]
    require_size("its result", new, x.dtype)
    if (
        form is None
        or x.ndim != 4
        or not x.type.is_float
        or tuple(new[:2]) != x.shape[:2]
        or min(new[2:]) == 1
    ):
        return None
    if not all(math.isclose(one.size * one.scale, one.count, rel_tol=1e-7) for one in found):
        return None
    # At other ratios, float32 decides between two neighbours.
    is_exact = form[0] != "nearest" or all(one.scale in (1, 2, 3, 4, 8, 16, 32) for one in found)
    return ops.interpolate(x, new[2:], None, *form) if is_exact else None


@operator("Resize", since=11, known="roi scales sizes")
def resize(
    x: Value,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    kind, reach = coordinate_transformation_mode, chosen("mode", mode, _REACHES)
    found = _axes(x, axes or range(x.ndim), scales, sizes, keep_aspect_ratio_policy)
    form = None if antialias else _AS_INTERPOLATE.get((mode, kind, None if reach else nearest_mode))
    if (y := _by_acl(x, found, form)) is not None:
        return y
    if kind == "tf_crop_and_resize" and roi is not None and roi.size:
        lows, highs = roi.reshape(2, -1).tolist()
        found = [one._replace(low=a, high=b) for one, a, b in zip(found, lows, highs, strict=True)]
    y = x if x.type.is_float or not reach else ops.astype(x, np.float32)
    inside = np.ones((), bool)
    for one in found:
        squeeze = min(one.scale, 1) if antialias else 1
        taps = math.ceil(reach / squeeze)
        require(one.count * max(2 * taps, 1) <= xp.MAX_TABLE, "takes at most 2**24 taps along an axis")
        require(taps <= 512, "with antialias, shrinks an axis at most 256 times")
        # Which pixel is the nearest is decided in float32, as in onnxruntime and PyTorch.
        places = one.places(kind, np.float64 if reach else np.float32).astype(np.float64)
        if np.array_equal(places, np.arange(one.size)):
            continue
        if reach:
            cubic_a = cubic_coeff_a if mode == "cubic" else None
            y = ops.resample(y, one.axis, *_taps(places, one.size, taps, squeeze, cubic_a, exclude_outside))
        else:
            nearest = chosen("nearest_mode", nearest_mode, _ROUNDINGS)(places)
            y = ops.resample(y, one.axis, nearest.clip(0, one.size - 1).astype(np.int64))
        if kind == "tf_crop_and_resize":
            places = one.places(kind, np.float32).reshape(-1, *[1] * (x.ndim - 1 - one.axis))
            inside = inside & (places >= 0) & (places <= one.size - 1)
    y = y if inside.all() else ops.where(inside, y, extrapolation_value)
    if y.dtype == x.dtype:
        return y
    if mode == "cubic" or antialias:
        return ops.astype(ops.round(y), x.dtype)
    # onnxruntime cuts the fraction off. A byte must not lose 1 where rounding has left it just under itself.
    return ops.astype(y * (1 + 2**-20) if x.dtype.itemsize == 1 else y, x.dtype)


@operator("Resize", "Upsample", since=7, known="scales")
def resize_by_scales(x: Value, scales: Array | list[float], *, mode: str = "nearest") -> Value:
    """Before opset 11. The text is silent on rounding, and onnxruntime rounds up where it shrinks."""
    factors = np.asarray(scales, np.float32)
    options: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode != "nearest":
        return resize(x, None, factors, **options)
    shrunk = resize(x, None, np.minimum(factors, 1), nearest_mode="ceil", **options)
    return resize(shrunk, None, np.maximum(factors, 1), nearest_mode="floor", **options)
