"""Resize: by ACL's own layer where that means the same, and otherwise by taps along each axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._values.data_types import Array
from ...ops import Value
from .._node import Node, operator

# (mode, coordinate transformation, nearest mode) -> the arguments of interpolate
_AS_INTERPOLATE = {
    ("nearest", "asymmetric", "floor"): ("nearest", None),
    ("linear", "half_pixel", None): ("bilinear", False),
    ("linear", "pytorch_half_pixel", None): ("bilinear", False),
    ("linear", "align_corners", None): ("bilinear", True),
}
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _places(kind: str, size: int, count: int, scale: float, low: float, high: float) -> Array:
    """Where each output lies in the input."""
    at = np.arange(count, dtype=np.float64)
    centred: Array = (at + 0.5) / scale - 0.5
    if kind == "tf_crop_and_resize":
        return (low + at * (high - low) / (count - 1) if count > 1 else at + (low + high) / 2) * (size - 1)
    if kind == "align_corners":
        return at * (size - 1) / (count - 1) if count > 1 else at
    forms: dict[str, Array] = {
        "asymmetric": at / scale,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - count / (size * scale)),
        "pytorch_half_pixel": centred if count > 1 else at,
        "tf_half_pixel_for_nn": centred + 0.5,
    }
    return forms[kind]


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taps(n: Node, places: Array, size: int, scale: float) -> tuple[Array, Array]:
    is_cubic, squeeze = n.get("mode") == "cubic", min(scale, 1) if n.get("antialias") else 1
    reach = math.ceil((1 + is_cubic) / squeeze)
    indices = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(indices - places) * squeeze
    weights = _cubic(distance, n.get("cubic_coeff_a", -0.75)) if is_cubic else np.maximum(1 - distance, 0)
    if n.get("exclude_outside"):
        weights = weights * ((indices >= 0) & (indices < size))
    total = weights.sum(0)
    return indices.clip(0, size - 1).astype(np.int64), weights / np.where(total, total, 1)


@operator("Resize", known=(1, 2, 3))
def resize(n: Node, x: Value, *rest: Any) -> Value:
    given: list[Any] = [None, rest[0], None] if n.opset < 11 else [*rest, None, None]
    roi, scales, sizes = given[:3]
    axes = [axis % x.ndim for axis in n.get("axes", range(x.ndim))]
    old, policy = np.array([x.shape[axis] for axis in axes]), n.get("keep_aspect_ratio_policy", "stretch")
    if sizes is None or not sizes.size:
        factors = scales.astype(np.float64)
        counts = np.floor(old * factors + 1e-6 * (old * factors % 1 > 0.999)).astype(np.int64)
    else:
        factors = sizes / old
        factors = (
            factors
            if policy == "stretch"
            else np.full(len(axes), factors.min() if policy == "not_larger" else factors.max())
        )
        counts = np.floor(old * factors + 0.5).astype(np.int64)
    require(
        counts.min() > 0 and x.size // old.prod() * counts.prod(dtype=float) < 2**29,
        f"cannot resize to {counts.tolist()}",
    )
    mode, kind = (
        n.get("mode", "nearest"),
        n.get("coordinate_transformation_mode", "half_pixel" if n.opset > 10 else "asymmetric"),
    )
    rounding = (
        n.get("nearest_mode", "round_prefer_floor" if n.opset > 10 else "floor")
        if mode == "nearest"
        else None
    )
    new = [dict(zip(axes, counts.tolist(), strict=True)).get(axis, size) for axis, size in enumerate(x.shape)]
    is_plain = (
        x.ndim == 4
        and x.dtype.kind == "f"
        and tuple(new[:2]) == x.shape[:2]
        and min(new[2:]) > 1
        and not n.get("antialias")
    )
    is_whole = np.allclose(old * factors, counts, rtol=1e-7) and (
        mode != "nearest" or not (counts % old).any()
    )
    if is_plain and is_whole and (form := _AS_INTERPOLATE.get((mode, kind, rounding))):
        return ops.interpolate(x, new[2:], None, *form)
    for at, axis in enumerate(axes):
        size, bounds = (
            x.shape[axis],
            roi[[at, len(axes) + at]].tolist() if kind == "tf_crop_and_resize" else (0, 1),
        )
        places = _places(kind, size, int(counts[at]), float(factors[at]), *bounds)
        if np.array_equal(places, np.arange(size)):
            continue
        if rounding is None:
            x = ops.resample(x, axis, *_taps(n, places, size, float(factors[at])))
        else:
            x = ops.resample(
                x, axis, _ROUNDINGS[rounding](places.round(6)).clip(0, size - 1).astype(np.int64)
            )
        if kind == "tf_crop_and_resize":
            inside = ((places >= 0) & (places <= size - 1)).reshape(-1, *[1] * (x.ndim - 1 - axis))
            x = x if inside.all() else ops.where(inside, x, n.get("extrapolation_value", 0.0))
    return x
