"""Layers that change an image's width and height."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated.enums import (
    BorderMode,
    DataLayout,
    DataType,
    DimensionRoundingType,
    InterpolationPolicy,
    SamplingPolicy,
)
from ..._generated.options import PadStrideInfo, ScaleKernelInfo, Size2D
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, image, in_layout
from .normalization import feature_map
from .reduction import cancelling, output_quantization

_SCALED = (*FLOATS, *QUANTIZED_8, DataType.U8, DataType.S16)
_HALF = Fraction(1, 2)


class _Sampling:
    def __init__(self, draw: Draw, x: Data) -> None:
        self.policy = draw.choice(list(SamplingPolicy))
        self.align_corners = self.policy is SamplingPolicy.TOP_LEFT and draw.flag()
        self.centre = _HALF * (self.policy is SamplingPolicy.CENTER)
        _, _, height, width = as_nchw(x).shape
        self.sizes = [(size, draw.choice([2 * size, draw.integer(1, size + 8)])) for size in (height, width)]

    def ratio(self, old: int, new: int) -> Fraction:
        return Fraction(old - 1, new - 1) if self.align_corners and new > 1 else Fraction(old, new)

    def points(self, old: int, new: int) -> list[Fraction]:
        return [(index + self.centre) * self.ratio(old, new) for index in range(new)]

    def arguments(self, draw: Draw, policy: InterpolationPolicy, border: BorderMode, value: int) -> list[Any]:
        """For either of the overloads that older releases have."""
        arguments: list[Any] = [policy, border, value, self.policy, draw.flag(), self.align_corners]
        return arguments if draw.version < (20, 11) and draw.flag() else [ScaleKernelInfo(*arguments)]


def _output(draw: Draw, nchw: Array, x: Data, **fields: Any) -> Data:
    return expect(in_layout(nchw, x.layout), like=x, quantization=output_quantization(draw, x), **fields)


@case("Scale", data_type=_SCALED, layout=LAYOUTS)
def nearest(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = feature_map(draw, data_type, layout)
    sampling = _Sampling(draw, x)
    picks, sure = [], []
    for old, new in sampling.sizes:
        points = [point + _HALF * sampling.align_corners for point in sampling.points(old, new)]
        picks.append(np.array([math.floor(point) for point in points]))
        # A point within F32's error of the line between two pixels may go to either.
        exact = sampling.ratio(old, new).denominator.bit_count() == 1 and old * new < 2**22
        sure.append([exact or not point or abs(point - round(point)) > point / 2**22 for point in points])
    result = as_nchw(x)[:, :, picks[0][:, None], picks[1]]
    defined = in_layout(np.broadcast_to(np.outer(sure[0], sure[1]), result.shape), layout)
    y = _output(draw, result, x, inferable=False, defined=defined)
    border = draw.choice(list(BorderMode))
    return Problem(x, y, *sampling.arguments(draw, InterpolationPolicy.NEAREST_NEIGHBOR, border, 3))


@case("Scale", data_type=(*_SCALED, DataType.S8), layout=LAYOUTS)
def bilinear(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = feature_map(draw, data_type, layout)
    sampling, border, value = _Sampling(draw, x), draw.choice(list(BorderMode)), draw.choice([0, 3])
    result, frame = as_nchw(x), [(0, 0), (0, 0), (1, 1), (1, 1)]
    if border is BorderMode.CONSTANT:
        result = np.pad(
            result, frame, constant_values=given(value, data_type, quantization=x.quantization).real[0]
        )
    else:
        result = np.pad(result, frame, "edge")
    for axis, (old, new) in enumerate(sampling.sizes, 2):
        # Positions are F32, in ACL's reference too.
        centre, ratio = np.float32(sampling.centre), np.float32(sampling.ratio(old, new))
        whole, share = np.divmod(
            (np.arange(new, dtype=np.float32) + centre) * ratio - centre + np.float64(1), 1
        )
        first, second = (result.take(whole.astype(int) + step, axis, mode="clip") for step in (0, 1))
        share = share.reshape(-1, *[1] * (3 - axis))
        result = first * (1 - share) + second * share
    # Integers are truncated. Whether inf or NaN spreads from a neighbour of little weight is left open.
    atol = {DataType.F32: 2e-4, DataType.F16: None, DataType.S16: 2}.get(data_type, 1)
    y = _output(draw, result, x, inferable=False, **({"atol": atol} | cancelling(draw, x)))
    y.defined = np.isfinite(y.stored) if draw.hard == "specials" else None
    arguments = sampling.arguments(draw, InterpolationPolicy.BILINEAR, border, value)
    return Problem(x, y, *arguments, may_refuse=data_type is DataType.S8)


@case("Scale", data_type=(DataType.U8, DataType.F32), layout=LAYOUTS)
def area(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    channels, height, width = draw.integer(1, 3), draw.integer(1, 3), draw.length(0, 4000) or draw.width()
    rows, columns = draw.integer(1, 3), draw.integer(1, 3)
    x = image(draw, (1, channels, height * rows, width * columns), data_type, layout)
    result = as_nchw(x).reshape(1, channels, height, rows, width, columns).mean((3, 5))
    y = _output(draw, result, x, inferable=False, atol=1 if data_type is DataType.U8 else None)  # halves
    return Problem(x, y, ScaleKernelInfo(InterpolationPolicy.AREA, BorderMode.REPLICATE))


@case("Upsample", data_type=(*FLOATS, *QUANTIZED_8, DataType.S32), layout=LAYOUTS)
def insert_zeros(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = feature_map(draw, data_type, layout)
    stride_x, stride_y = draw.integer(1, 3), draw.integer(1, 3)
    left, right, top, bottom, spare = (draw.integer(0, 2) for _ in range(5))
    batches, channels, height, width = as_nchw(x).shape
    spread = np.zeros((batches, channels, (height - 1) * stride_y + 1, (width - 1) * stride_x + 1))
    spread[:, :, ::stride_y, ::stride_x] = as_nchw(x)
    result = np.pad(spread, [(0, 0), (0, 0), (top, bottom + spare), (left, right + spare)])
    info = PadStrideInfo(stride_x, stride_y, left, right, top, bottom, DimensionRoundingType.FLOOR)
    return Problem(x, expect(in_layout(result, layout), like=x, inferable=False, atol=0, rtol=0), info)


@case("UpsampleLayer", data_type=FLOATS + QUANTIZED_8, layout=LAYOUTS)
def upsample(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    x = feature_map(draw, data_type, layout)
    columns, rows = draw.choice([2], wild=[2, 2, 1, 3]), draw.choice([2], wild=[2, 2, 1, 3])
    y = _output(draw, as_nchw(x).repeat(rows, 2).repeat(columns, 3), x)
    return Problem(x, y, Size2D(columns, rows), InterpolationPolicy.NEAREST_NEIGHBOR)
