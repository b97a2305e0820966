"""Layers that take a part of a tensor, or grow it: slices, tiling and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._faults.problem import Problem
from ..._generated.enums import DataType, PaddingMode
from .._draw import Draw
from . import case
from ._moving import TYPES, WIDE_TYPES, elements, moved


@case("Slice", data_type=WIDE_TYPES)
def plain_slice(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    sizes = x.stored.shape[::-1][: draw.integer(1, 8)]
    starts = [draw.integer(0, size - 1) for size in sizes]
    ends = [
        draw.choice([-draw.integer(1, 3), draw.integer(start + 1, size + 1)])
        for start, size in zip(starts, sizes, strict=True)
    ]
    index = tuple(slice(start, None if end < 0 else end) for start, end in zip(starts, ends, strict=True))
    return Problem(x, moved(x.stored.T[index].T, x), starts, ends)


@case("StridedSlice", data_type=WIDE_TYPES, masks=("plain", "masked"))
def strided_slice(draw: Draw, data_type: DataType, masks: str) -> Problem:
    x = elements(draw, data_type)
    starts, ends, steps, bits = [], [], [], [0, 0, 0]
    index: list[slice | int] = []
    for axis, size in enumerate(x.stored.shape[::-1][: draw.integer(1, 8)]):
        first, step = draw.integer(0, size - 1), draw.choice([1, 1, -1, 2, -2, 3], wild=[2**31 - 1, -100])
        last = draw.integer(first, size) if step > 0 else draw.integer(-1, first)
        start = first - size * draw.flag()
        end = last + 1 if step > 0 else last - 1 - size
        no_start, no_end, shrink = (masks == "masked" and not draw.integer(0, 2) for _ in range(3))
        no_start = no_start and not shrink
        index.append(start if shrink else slice(None if no_start else start, None if no_end else end, step))
        bits = [mask | bit << axis for mask, bit in zip(bits, (no_start, no_end, shrink), strict=True)]
        starts.append(start)
        ends.append(end)
        steps.append(step)
    return Problem(x, moved(x.stored.T[tuple(index)].T, x), starts, ends, steps, *bits)


@case("Tile", data_type=WIDE_TYPES)
def tile(draw: Draw, data_type: DataType) -> Problem:
    x = elements(draw, data_type)
    count = draw.integer(1, 2 if draw.hard == "long" else 6)
    multiples = [draw.integer(1, 3 if axis < 2 else 2) for axis in range(count)]
    return Problem(x, moved(np.tile(x.stored, multiples[::-1]), x), multiples)


@case("PadLayer", data_type=TYPES, mode=list(PaddingMode))
def pad(draw: Draw, data_type: DataType, mode: PaddingMode) -> Problem:
    x = elements(draw, data_type)
    padding = []
    for size in x.stored.shape[::-1][: draw.integer(1, 6)]:
        most = {"CONSTANT": 2, "REFLECT": size - 1, "SYMMETRIC": size}[mode.name] * bool(draw.integer(0, 3))
        padding.append((draw.integer(0, most), draw.integer(0, most)))
    widths = [(0, 0)] * (x.stored.ndim - len(padding)) + padding[::-1]
    specials = [-np.inf, np.nan] * (x.stored.dtype.kind == "f")
    value = 0 if x.data_type is DataType.BFLOAT16 else draw.choice([0, 7, 100, *specials])
    how: Any = {"constant_values": value} if mode is PaddingMode.CONSTANT else {"mode": mode.name.lower()}
    return Problem(x, moved(np.pad(x.stored, widths, **how), x), padding, value, mode)
