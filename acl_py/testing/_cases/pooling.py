"""Pooling and unpooling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._faults.problem import Data, Problem, expect, given
from ..._generated import options
from ..._generated.enums import DataLayout, DataType, DimensionRoundingType, PoolingType
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, Size2D
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, QUANTIZED_8, as_nchw, image, in_layout
from .reduction import cancelling, output_quantization


class _Axis(NamedTuple):
    length: int
    size: int
    stride: int = 1
    before: int = 0
    after: int = 0

    def starts(self, ceil: bool) -> range:
        steps = (self.length + self.before + self.after - self.size) / self.stride
        return range(
            -self.before,
            -self.before + self.stride * (math.ceil(steps) if ceil else int(steps)) + 1,
            self.stride,
        )


def _axis(draw: Draw, size: int, longest: int, padded: bool, ceil: bool) -> _Axis:
    """One whose every window holds some of the input."""
    before, after = (draw.integer(0, size - 1 if draw.wild else size // 2) * padded for _ in "ba")
    stride = draw.choice([1, 2, 2, 3], wild=[size, 4])
    axis = _Axis(draw.integer(max(size - before - after, 1), size + longest), size, stride, before, after)
    return axis if axis.starts(ceil)[-1] < axis.length else axis._replace(stride=1)


def _windows(x: Array, axes: Sequence[_Axis], ceil: bool) -> Iterator[tuple[tuple[int, ...], Array]]:
    """The start of each window over the last dimensions, and the part of it that is in the input."""
    for starts in itertools.product(*(axis.starts(ceil) for axis in axes)):
        box = [slice(max(start, 0), start + axis.size) for start, axis in zip(starts, axes, strict=True)]
        yield starts, x[tuple([slice(None)] * 2 + box)]


def _assembled(planes: list[Array], axes: Sequence[_Axis], ceil: bool) -> Array:
    return np.stack(planes, -1).reshape(*planes[0].shape, *(len(axis.starts(ceil)) for axis in axes))


def _pooled(x: Array, axes: Sequence[_Axis], kind: PoolingType, ceil: bool, exclude_padding: bool) -> Array:
    planes = []
    for starts, window in _windows(x, axes, ceil):
        values = window.reshape(*x.shape[:2], -1)
        # What CEIL adds beyond the padding never counts.
        with_padding = math.prod(
            min(a.size, a.length + a.after - s) for s, a in zip(starts, axes, strict=True)
        )
        count = values.shape[-1] if exclude_padding else with_padding
        if kind is PoolingType.MAX:
            planes.append(values.max(-1))
        else:
            planes.append(
                values.sum(-1) / count if kind is PoolingType.AVG else np.sqrt((values**2).sum(-1) / count)
            )
    return _assembled(planes, axes, ceil)


def _rounding(ceil: bool) -> DimensionRoundingType:
    return DimensionRoundingType.CEIL if ceil else DimensionRoundingType.FLOOR


def _plane(
    draw: Draw, data_type: DataType, layout: DataLayout, size: tuple[int, int], padded: bool, ceil: bool
) -> tuple[Data, list[_Axis], PoolingLayerInfo]:
    """An image, its two axes, and an info for MAX pooling."""
    nchw = layout is DataLayout.NCHW
    long = draw.length(0, 2000)  # unless the window is
    rows, columns = (
        _axis(draw, size[0], 4, padded, ceil),
        _axis(draw, size[1], 36 if nchw and size[1] < 1000 else 5, padded and size[1] < 1000, ceil),
    )
    channels = draw.integer(1, 3) if nchw or size[1] > 1000 else long or draw.width()
    x = image(draw, (draw.integer(1, 2), channels, rows.length, columns.length), data_type, layout)
    steps = PadStrideInfo(
        columns.stride, rows.stride, columns.before, columns.after, rows.before, rows.after, _rounding(ceil)
    )
    return (
        x,
        [rows, columns],
        PoolingLayerInfo(PoolingType.MAX, Size2D(columns.size, rows.size), layout, steps),
    )


def _output(draw: Draw, nchw: Array, x: Data) -> Data:
    quantization = output_quantization(draw, x)
    return expect(in_layout(nchw, x.layout), like=x, quantization=quantization, **cancelling(draw, x))


def _kinds(data_type: DataType) -> list[PoolingType]:
    return [kind for kind in PoolingType if kind is not PoolingType.L2 or data_type in FLOATS]


@case("PoolingLayer", data_type=FLOATS, layout=LAYOUTS, kind=list(PoolingType))
@case("PoolingLayer", data_type=QUANTIZED_8, layout=LAYOUTS, kind=_kinds(DataType.QASYMM8))
def pooling(draw: Draw, data_type: DataType, layout: DataLayout, kind: PoolingType) -> Problem:
    # ACL has a kernel for each of these squares.
    size = draw.choice([(2, 2), (3, 3), (7, 7), (draw.integer(1, 4), draw.choice([1, 2, 3, 5, 9, 17]))])
    if long := draw.length(0, 12_000):
        size = (draw.integer(1, 2), long)
    ceil, exclude_padding = draw.flag(), draw.flag()
    x, axes, info = _plane(draw, data_type, layout, size, draw.flag(), ceil)
    info.pool_type, info.exclude_padding = kind, exclude_padding
    return Problem(x, _output(draw, _pooled(as_nchw(x), axes, kind, ceil, exclude_padding), x), info)


@case("PoolingLayer", data_type=(*FLOATS, DataType.QASYMM8), layout=LAYOUTS)
def global_pooling(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    kind, height = draw.choice(_kinds(data_type)), draw.choice([1, 2, 3, 7, 12])
    width = height if draw.flag() else draw.integer(1, 19)
    channels = draw.choice([1, 3, 19])
    if long := draw.length(0):
        channels, (height, width) = min(channels, 5), draw.choice([(1, long), (long, 1), (long // 200, 200)])
    x = image(draw, (draw.integer(1, 2), channels, height, width), data_type, layout)
    result = _pooled(as_nchw(x), [_Axis(height, height), _Axis(width, width)], kind, False, False)
    return Problem(x, _output(draw, result, x), PoolingLayerInfo(kind, layout))


def _winners(x: Data, axes: Sequence[_Axis], ceil: bool) -> tuple[Array, Array]:
    """Where the first largest value of each window is: in its image as that is stored, and in the window."""
    places = as_nchw(
        Data(DataType.S64, np.arange(x.stored[0].size).reshape(1, *x.stored.shape[1:]), layout=x.layout)
    )
    in_image, in_window = [], []
    for (top, left), window in _windows(as_nchw(x), axes, ceil):
        rows, columns = np.divmod(window.reshape(*window.shape[:2], -1).argmax(-1), window.shape[-1])
        rows, columns = rows + max(top, 0), columns + max(left, 0)
        in_image.append(places[0, np.arange(window.shape[1]), rows, columns])
        in_window.append((rows - top) * axes[1].size + columns - left)
    return _assembled(in_image, axes, ceil), _assembled(in_window, axes, ceil)


def _with_indices(
    x: Data, axes: Sequence[_Axis], ceil: bool, info: PoolingLayerInfo, indices: Array
) -> Problem:
    y = expect(in_layout(_pooled(as_nchw(x), axes, PoolingType.MAX, ceil, False), x.layout), like=x)
    return Problem(x, y, info, expect(in_layout(indices, x.layout), like=x, data_type=DataType.U32))


@case("PoolingLayer", data_type=FLOATS, layout=LAYOUTS)
def indices_in_the_image(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    padded, ceil = draw.choice([False], wild=[False, True]), draw.choice([False], wild=[False, True])
    x, axes, info = _plane(draw, data_type, layout, (2, 2), padded, ceil)
    return _with_indices(x, axes, ceil, info, _winners(x, axes, ceil)[0])


@case("PoolingLayer", data_type=FLOATS)
def indices_in_the_window(draw: Draw, data_type: DataType) -> Problem:
    draw.needs(hasattr(PoolingLayerInfo, "use_kernel_indices"), "this release has no kernel indices")
    size, ceil = (draw.integer(1, 3), draw.integer(1, 4)), draw.flag()
    x, axes, info = _plane(draw, data_type, DataLayout.NHWC, size, draw.flag(), ceil)
    info.use_kernel_indices = True
    return _with_indices(x, axes, ceil, info, _winners(x, axes, ceil)[1])


@case("MaxUnpoolingLayer", data_type=FLOATS + QUANTIZED_8, layout=LAYOUTS)
def max_unpooling(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    whole, axes, info = _plane(draw, data_type, layout, (2, 2), False, False)
    places = in_layout(_winners(whole, axes, False)[0], layout)
    batches = np.arange(len(places)).reshape(-1, 1, 1, 1)
    stored = whole.stored.reshape(len(places), -1)[batches, places]
    x = given(stored, data_type, layout=layout, quantization=whole.quantization)
    result = np.zeros((len(places), whole.stored[0].size))
    result[batches, places] = x.real
    y = expect(result.reshape(whole.stored.shape), like=x, quantization=output_quantization(draw, x))
    y.inferable = all(axis.stride == 1 for axis in axes)
    return Problem(x, given(places, DataType.U32, layout=layout), y, info)


@case("Pooling3dLayer", data_type=FLOATS, kind=list(PoolingType))
@case("Pooling3dLayer", data_type=QUANTIZED_8, kind=_kinds(DataType.QASYMM8))
def pooling_3d(draw: Draw, data_type: DataType, kind: PoolingType) -> Problem:
    padded, ceil, exclude_padding = draw.flag(), draw.flag(), draw.flag()
    d, h, w = axes = [_axis(draw, draw.integer(1, 3), 3, padded, ceil) for _ in "DHW"]
    info = options.Pooling3dLayerInfo(
        kind,
        options.Size3D(w.size, h.size, d.size),
        options.Size3D(w.stride, h.stride, d.stride),
        options.Padding3D(w.before, w.after, h.before, h.after, d.before, d.after),
        exclude_padding,
        round_type=_rounding(ceil),
    )
    if long := draw.length(0, 4000):
        d, h, w = axes = [d, h, _Axis(long, long)]
    if long or not draw.integer(0, 4):
        info, axes = options.Pooling3dLayerInfo(kind), [_Axis(axis.length, axis.length) for axis in axes]
    shape = (draw.integer(1, 2), d.length, h.length, w.length, draw.choice([1, 5]) if long else draw.width())
    x = draw.tensor(shape, data_type, layout=DataLayout["NDHWC"])
    result = np.moveaxis(_pooled(np.moveaxis(x.real, -1, 1), axes, kind, ceil, exclude_padding), 1, -1)
    return Problem(
        x, expect(result, like=x, quantization=output_quantization(draw, x), **cancelling(draw, x)), info
    )
