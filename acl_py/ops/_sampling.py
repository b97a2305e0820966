"""Sampling an image at places that are data."""

import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from ._common import moved, require_floats, reshaped
from ._math import clip, floor, round
from ._op import op, value
from ._typing import Data

_CUBIC = -0.75
_FAR = 2**23  # float32 has no fractions beyond this


class _Tap(NamedTuple):
    place: Value  # a whole number, as a float
    weight: Value | None


def _reflected(places: Value, size: int, align_corners: bool) -> Value:
    low, period = (0, 2 * size - 2) if align_corners else (-0.5, 2 * size)
    if size == 1:
        return places
    distance = places - low
    return abs(distance - round(distance / period) * period) + low


def _taps(places: Value, mode: str) -> list[_Tap]:
    if mode == "nearest":
        return [_Tap(round(places), None)]
    first = floor(places)
    after = places - first
    before = 1 - after
    if mode == "bilinear":
        return [_Tap(first, before), _Tap(first + 1, after)]

    def inner(distance: Value) -> Value:
        return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1

    outer = after * before * _CUBIC
    return [
        _Tap(first - 1, outer * before),
        _Tap(first, inner(after)),
        _Tap(first + 1, inner(before)),
        _Tap(first + 2, outer * after),
    ]


def _taps_inside(places: Value, size: int, mode: str, padding_mode: str, align_corners: bool) -> list[_Tap]:
    """Along one axis. For "zeros", the taps count from a border of one pixel."""
    places = clip(places, -_FAR, _FAR)
    if padding_mode == "zeros":
        return [_Tap(clip(place + 1, 0, size + 1), weight) for place, weight in _taps(places, mode)]

    def inside(places: Value) -> Value:
        turned = _reflected(places, size, align_corners) if padding_mode == "reflection" else places
        return clip(turned, 0, size - 1)

    if mode == "bicubic":
        return [_Tap(inside(place), weight) for place, weight in _taps(places, mode)]
    return [_Tap(clip(place, 0, size - 1), weight) for place, weight in _taps(inside(places), mode)]


@op
def grid_sample(
    input: Value,
    grid: Data,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Value:
    """Samples (N, C, H, W) at a grid (N, ..., 2) of x and y from -1 to 1, and likewise with other ranks.

    The modes are nearest, bilinear and bicubic, and the paddings zeros, border and reflection.
    """
    points, axes = value(grid), input.ndim - 2
    require_floats(input, points)
    require(
        mode in ("nearest", "bilinear", "bicubic"), f"mode must be nearest, bilinear or bicubic, not {mode!r}"
    )
    require(
        padding_mode in ("zeros", "border", "reflection"),
        f"padding_mode must be zeros, border or reflection, not {padding_mode!r}",
    )
    require(1 <= axes <= 3, "input must have batch, channels and from 1 to 3 more axes")
    require(
        points.ndim == input.ndim and (points.shape[0], points.shape[-1]) == (len(input), axes),
        f"grid must have a batch of {len(input)}, {axes} spatial axes, and {axes} coordinates along its last",
    )
    coordinates, places = points.astype("float32"), []
    for axis, size in enumerate(input.shape[2:]):
        shifted = coordinates[..., axes - 1 - axis] + 1
        places.append(shifted * ((size - 1) / 2) if align_corners else shifted * (size / 2) - 0.5)
    return sampled(input, places, mode, padding_mode, bool(align_corners))


def sampled(
    x: Value,
    places: list[Value],
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Value:
    """`places` has the coordinates in pixels for each spatial axis, as float32 of one shape (N, ...)."""
    (batch, channels), sizes = x.shape[:2], x.shape[2:]
    require(max(sizes) < _FAR, "an axis of the input must be shorter than 2**23")
    if padding_mode == "zeros":
        x = p.pad(x, sides=((0, 0), (0, 0), *[(1, 1)] * len(sizes)), value=0)
    steps = []  # for each axis, its taps as distances in the flattened images
    for axis, size in enumerate(sizes):
        taps = _taps_inside(reshaped(places[axis], batch, -1), size, mode, padding_mode, align_corners)
        stride = math.prod(x.shape[3 + axis :])
        steps.append([_Tap(place.astype("int32") * stride, weight) for place, weight in taps])
    if batch > 1:
        starts = np.arange(batch, dtype=np.int32)[:, None] * math.prod(x.shape[2:])
        steps[0] = [_Tap(place + starts, weight) for place, weight in steps[0]]

    pixels = reshaped(moved(x, 1, x.ndim - 1), -1, channels)
    terms = []
    for corner in itertools.product(*steps):
        indices = reshaped(functools.reduce(operator.add, [tap.place for tap in corner]), -1)
        term = p.gather(pixels, indices, axis=0)
        if weights := [tap.weight for tap in corner if tap.weight is not None]:
            term = term * reshaped(functools.reduce(operator.mul, weights), -1, 1).astype(x.dtype)
        terms.append(term)
    return moved(reshaped(sum(terms[1:], terms[0]), *places[0].shape, channels), places[0].ndim, 1)
