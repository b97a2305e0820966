"""Convolutions and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._values.data_types import Array
from ..._values.sliding import Slide
from ...ops import Value
from ...ops._convolution import overlapped
from .reducing import stashed
from .table import operator

Ints = Sequence[int]
_MOST_TAPS = 1024  # along an axis, where each takes layers of its own


class Window(NamedTuple):
    """The attributes that say how a kernel slides."""

    auto_pad: str
    kernel_shape: Ints
    strides: Ints
    pads: Ints
    dilations: Ints

    def slides(self, x: Value, weight: Value | None = None) -> list[Slide]:
        return self.along(x.shape[2:], () if weight is None else weight.shape[2:])

    def along(self, sizes: Ints, kernel: Ints = ()) -> list[Slide]:
        """With no padding yet, unless `pads` gives it."""
        axes, kernel = len(sizes), kernel or self.kernel_shape
        strides, gaps = self.strides or [1] * axes, self.dilations or [1] * axes
        pads = self.pads if self.pads and self.auto_pad == "NOTSET" else [0] * 2 * axes
        require(
            self.auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
            f"auto_pad cannot be {self.auto_pad!r}",
        )
        require(self.auto_pad == "NOTSET" or not any(self.pads), "takes either auto_pad or pads")
        require(list(self.kernel_shape or kernel) == list(kernel), "kernel_shape must be that of the weight")
        require(
            len(kernel) == len(strides) == len(gaps) == len(pads) / 2 == axes > 0,
            f"its kernel, strides, dilations and pads must be for {axes} spatial axes",
        )
        require(min(*kernel, *strides, *gaps) > 0, "kernel_shape, strides and dilations must be above 0")
        return [
            Slide(sizes[at], kernel[at], strides[at], pads[at], pads[axes + at], gaps[at])
            for at in range(axes)
        ]

    def shared(self, slide: Slide, total: int) -> Slide:
        before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        return slide._replace(before=before, after=total - before)

    def padded(self, x: Value, weight: Value | None = None) -> list[Slide]:
        slides = self.slides(x, weight)
        if not self.auto_pad.startswith("SAME"):
            return slides
        return [self.shared(one, one.same_padding) for one in slides]


def _for_rank(x: Value, *functions: Any) -> Any:
    require(3 <= x.ndim <= len(functions) + 2, f"takes from 1 to {len(functions)} spatial axes")
    return functions[x.ndim - 3]


def _options(slides: Sequence[Slide]) -> dict[str, Any]:
    return {
        "stride": [one.stride for one in slides],
        "padding": [(one.before, one.after) for one in slides],
        "dilation": [one.dilation for one in slides],
    }


@operator("Conv")
def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Value:
    slides = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x, weight)
    function = _for_rank(x, ops.conv1d, ops.conv2d, ops.conv3d)
    y: Value = function(x, weight, bias, groups=group, **_options(slides))
    return y


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Value:
    window = Window(auto_pad, kernel_shape, strides, () if output_shape else pads, dilations)
    slides = window.slides(x, weight)
    extras = output_padding or [0] * len(slides)
    if output_shape or auto_pad.startswith("SAME"):
        sizes = output_shape[-len(slides) :] or [one.size * one.stride for one in slides]
        crops = [one.spread + extra - size for one, extra, size in zip(slides, extras, sizes, strict=True)]
        slides = [
            window.shared(one, crop) if crop >= 0 else one._replace(after=crop)
            for one, crop in zip(slides, crops, strict=True)
        ]
    function = _for_rank(x, ops.conv_transpose1d, ops.conv_transpose2d, ops.conv_transpose3d)
    y: Value = function(x, weight, bias, output_padding=extras, groups=group, **_options(slides))
    return y


@operator("MaxPool")
def max_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
    storage_order: int = 0,
    output_count: int,
) -> list[Value]:
    slides = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x)
    function = _for_rank(x, ops.max_pool1d, ops.max_pool2d, ops.max_pool3d)
    y: Value = function(x, kernel_shape, ceil_mode=ceil_mode and auto_pad == "NOTSET", **_options(slides))
    return [y] if output_count == 1 else [y, _places_of_largest(x, slides, y.shape[2:], storage_order)]


def _places_of_largest(x: Value, slides: list[Slide], counts: Ints, storage_order: int) -> Value:
    """In the flattened input. The last axis goes first, so that of equal values the first in C order wins."""
    require(
        max(one.kernel for one in slides) <= _MOST_TAPS, f"gives indices for a kernel of at most {_MOST_TAPS}"
    )
    numbers = np.arange(x.size, dtype=np.int32)
    if storage_order:  # the spatial axes alone are in Fortran's order
        numbers = numbers.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    places = xp.as_value(numbers.reshape(x.shape))
    for axis in reversed(range(2, x.ndim)):
        slide = slides[axis - 2]
        starts = np.arange(counts[axis - 2]) * slide.stride - slide.before
        # A tap in the padding reads the window's nearest element again.
        first = np.where(starts < 0, starts % slide.dilation, starts)
        last = slide.size - 1 - (slide.size - 1 - starts) % slide.dilation
        require(
            (first <= np.minimum(last, starts + slide.span - 1)).all(), "a window lies wholly in the padding"
        )
        best, found = ops.take(x, first, axis), ops.take(places, first, axis)
        for offset in range(slide.dilation, slide.span, slide.dilation):
            reached = (starts + offset).clip(first, last)
            tap = ops.take(x, reached, axis)
            wins = (tap > best) | (tap != tap)
            best, found = ops.where(wins, tap, best), ops.where(wins, ops.take(places, reached, axis), found)
        x, places = best, found
    return ops.astype(places, np.int64)


@operator("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Value:
    slides = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x)
    rounds_up = ceil_mode and auto_pad == "NOTSET"
    require(
        not (count_include_pad and rounds_up and max(dilations or [1]) > 1),
        "with dilations, ceil_mode and count_include_pad, ONNX's tests and onnxruntime divide differently",
    )
    function = _for_rank(x, ops.avg_pool1d, ops.avg_pool2d, ops.avg_pool3d)
    y: Value = function(
        x, kernel_shape, ceil_mode=rounds_up, count_include_pad=count_include_pad, **_options(slides)
    )
    return y


operator("GlobalAveragePool")(lambda x: ops.mean(x, range(2, x.ndim), keepdims=True))
operator("GlobalMaxPool")(lambda x: ops.max(x, range(2, x.ndim), keepdims=True))


def _norms(x: Value, p: float | None, sums: Callable[[Value], Value]) -> Value:
    """p is 2 by default. It is a float in opset 1, and then an int."""
    power = 2 if p is None else p
    require(power > 0, "p must be above 0")
    return ops.astype(sums(abs(stashed(x)) ** power) ** (1 / power), x.dtype)


@operator("LpPool")
def norm_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    p: float | None = None,
    auto_pad: str = "NOTSET",
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
) -> Value:
    slides = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x)
    function = _for_rank(x, ops.avg_pool1d, ops.avg_pool2d, ops.avg_pool3d)
    options = _options(slides) | {"ceil_mode": ceil_mode and auto_pad == "NOTSET", "divisor_override": 1}
    return _norms(x, p, lambda powers: function(powers, kernel_shape, **options))


@operator("GlobalLpPool")
def global_norm_pool(x: Value, *, p: float | None = None) -> Value:
    return _norms(x, p, lambda powers: ops.sum(powers, range(2, x.ndim), keepdims=True))


@operator("Col2Im", known="sizes kernel")
def columns_to_image(
    x: Value, sizes: Array, kernel: Array, *, strides: Ints = (), pads: Ints = (), dilations: Ints = ()
) -> Value:
    slides = Window("NOTSET", xp.ints(kernel), strides, pads, dilations).along(xp.ints(sizes))
    taps, positions = [one.kernel for one in slides], [one.positions for one in slides]
    require(
        x.ndim == 3 and x.shape[2] == math.prod(positions), f"needs a column for each of {positions} blocks"
    )
    require(max(taps) <= _MOST_TAPS, f"takes blocks of at most {_MOST_TAPS} along an axis")
    y = x.reshape(len(x), -1, *taps, *positions)
    for at, slide in enumerate(slides):
        taps_first = y.transpose(2, 0, 1, *range(3, y.ndim))
        y = overlapped(taps_first, y.ndim - 1 - len(slides) + at, slide, slide.size)
    return y
