"""Convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import ops
from ..._graph.types import require
from ..._values.sliding import Slide
from ...ops import Value
from .table import operator

Ints = Sequence[int]


class Window(NamedTuple):
    """The attributes that say how a kernel slides."""

    auto_pad: str
    kernel_shape: Ints
    strides: Ints
    pads: Ints
    dilations: Ints

    def slides(self, x: Value, weight: Value | None = None) -> list[Slide]:
        """With no padding yet, unless `pads` gives it."""
        axes = x.ndim - 2
        kernel = self.kernel_shape if weight is None else weight.shape[2:]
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
            Slide(x.shape[2 + at], kernel[at], strides[at], pads[at], pads[axes + at], gaps[at])
            for at in range(axes)
        ]

    def shared(self, slide: Slide, total: int) -> Slide:
        before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        return slide._replace(before=before, after=total - before)

    def padded(self, x: Value, weight: Value | None = None) -> list[Slide]:
        slides = self.slides(x, weight)
        if not self.auto_pad.startswith("SAME"):
            return slides
        return [self.shared(one, max(one.reach(-(-one.size // one.stride)) - one.size, 0)) for one in slides]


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
    function = _for_rank(x, ops.conv_transpose1d, ops.conv_transpose2d)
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
    storage_order: int = 0,  # of the indices, which are refused
) -> Value:
    slides = Window(auto_pad, kernel_shape, strides, pads, dilations).padded(x)
    function = _for_rank(x, ops.max_pool1d, ops.max_pool2d, ops.max_pool3d)
    y: Value = function(x, kernel_shape, ceil_mode=ceil_mode and auto_pad == "NOTSET", **_options(slides))
    return y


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
