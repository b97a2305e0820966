"""Computer vision, which ACL had up to 21.02: layers that sample an image at other coordinates."""

from __future__ import annotations

import math
from enum import Enum

import numpy as np

from ..._generated.enums import BorderMode, Format, InterpolationPolicy
from ..._values.data_types import Array
from ._vocabulary import *

_HARMLESS_DRIFT = 1 / 512  # pixels; along both axes at full contrast, it makes one grey level
_SAMPLED_ROWS = 17


Limit(
    "remap-nan",
    "Remap takes a NaN in a map for a coordinate",
    Where("Remap", seen="20.08"),
    applies=lambda: True,
    remedy=refusing("a NaN", -math.inf, math.inf, "give -1 for a pixel that has no source", "map_x", "map_y"),
    reproducer=lambda: Problem(
        *(given([[7], [7]], "U8"), given([np.nan]), given([0]), expect([0], "U8")),
        *(InterpolationPolicy.NEAREST_NEIGHBOR, BorderMode.CONSTANT),
    ),
)


def _terms(steps: Steps, matrix: tuple[float, ...]) -> Array:
    """The factors of the column, of the row and of 1, each for x, y and the divisor."""
    values = np.array(matrix, np.float32)
    if steps.family == "WarpAffine":
        values = np.insert(values[:6], [2, 4, 6], [0, 0, 1])
    return values.reshape(3, 3, 1, 1)


def _sources(input: Term, sums: Array) -> Array:
    """Each pixel's x and y, held to where the border is all that there is to see."""
    with np.errstate(all="ignore"):
        places = np.nan_to_num(sums[:2] / sums[2], nan=-1)
    return np.stack([np.clip(places[axis], -1, input.dim(axis)) for axis in (0, 1)])


def _exact_sources(input: Term, terms: Array, rows: Array, width: int) -> Array:
    across, down, start = terms.astype(np.float64)
    return _sources(input, across * np.arange(width) + down * rows[:, None] + start)


def _drifts(steps: Steps, input: Term, output: Term, matrix: tuple[float, ...]) -> bool:
    """Repeats ACL's running sums along a few rows."""
    terms, width = _terms(steps, matrix), output.dim(0)
    rows = np.unique(np.linspace(0, output.dim(1) - 1, _SAMPLED_ROWS).astype(int))
    addends = np.broadcast_to(terms[0], (3, len(rows), width)).copy()
    with np.errstate(all="ignore"):
        addends[..., :1] = terms[1] * rows[:, None] + terms[2]
        summed = _sources(input, addends.cumsum(-1))
    return bool(abs(summed - _exact_sources(input, terms, rows, width)).max() > _HARMLESS_DRIFT)


def _warp_by_maps(
    steps: Steps, input: Term, output: Term, matrix: tuple[float, ...], policy: Enum, mode: Enum
) -> None:
    def for_each_image(values: Array, data_type: DataType) -> Term:
        every = np.broadcast_to(values, (*output.shape[:1:-1], *values.shape))
        return output.constant(every, data_type=data_type, format=Format.UNKNOWN)

    places = _exact_sources(input, _terms(steps, matrix), np.arange(output.dim(1)), output.dim(0))
    is_nearest = policy is InterpolationPolicy.NEAREST_NEIGHBOR
    maps = [for_each_image(np.floor(one) if is_nearest else one, DataType.F32) for one in places]
    if mode is not BorderMode.UNDEFINED:
        return steps.layer(
            "Remap", input, *maps, output, policy, mode, steps.argument("constant_border_value")
        )
    x, y = places
    has_source = (x >= 0) & (x < input.dim(0)) & (y >= 0) & (y < input.dim(1))
    steps.layer("Remap", input, *maps, warped := output.blank(), policy, BorderMode.REPLICATE)
    # An output that has no memory yet gets it from a step that writes it. This one finds no source at all.
    nowhere = (0, 0, 0, 0, -2, -2, 0, 0, 0) if steps.family == "WarpAffine" else (0, 0, 0, 0, 0, 0, -2, -2, 1)
    steps.native(matrix=tuple(map(float, nowhere)))
    for_each_image(has_source, DataType.U8).select(warped, output, output)


def _stretch_stripes() -> Problem:
    stripes, factor = np.arange(1920) % 2 * 255, np.float32(0.9)
    row = np.interp(np.arange(1920) * float(factor), np.arange(1920), stripes)
    return Problem(
        given([stripes] * 2, "U8"),
        expect(np.floor(row), "U8", atol=1),
        *([float(factor), 0, 0, 1, 0, 0, 0, 0, 0], InterpolationPolicy.BILINEAR, BorderMode.REPLICATE),
    )


Precision(
    "warp-drift",
    "WarpAffine and WarpPerspective sum their coordinates along each row in F32, and drift on a wide image",
    Where("WarpAffine", "WarpPerspective", seen="20.08"),
    applies=_drifts,
    remedy=Detour("Remap runs on exact coordinates, which take 8 bytes a pixel", _warp_by_maps),
    reproducer=_stretch_stripes,
)
