"""Convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import ops
from ..._graph.types import require
from ..._values.sliding import Slide
from ...ops import Value
from .._node import Node, Operand, operator


def _for_rank(x: Value, *functions: Any) -> Any:
    require(3 <= x.ndim <= len(functions) + 2, f"takes from 1 to {len(functions)} spatial axes")
    return functions[x.ndim - 3]


def _shared(total: int, mode: str) -> tuple[int, int]:
    return (total // 2, total - total // 2) if mode == "SAME_UPPER" else (total - total // 2, total // 2)


def slides(n: Node, x: Value, kernel: Sequence[int], is_transposed: bool = False) -> list[Slide]:
    axes, mode, found = x.ndim - 2, n.get("auto_pad", "NOTSET"), []
    pads, strides, gaps = (
        n.get("pads", [0] * 2 * axes),
        n.get("strides", [1] * axes),
        n.get("dilations", [1] * axes),
    )
    for at in range(axes):
        slide = Slide(x.shape[2 + at], kernel[at], strides[at], dilation=gaps[at])
        require(
            min(slide.kernel, slide.stride, slide.dilation) > 0,
            "kernel_shape, strides and dilations must be above 0",
        )
        sides = (pads[at], pads[axes + at]) if mode == "NOTSET" else (0, 0)
        if is_transposed and (mode.startswith("SAME") or n.get("output_shape")):
            wanted = n.get("output_shape")[at - axes] if n.get("output_shape") else slide.size * slide.stride
            sides = _shared(slide.spread + n.get("output_padding", [0] * axes)[at] - wanted, mode)
            sides = (0, sum(sides)) if sum(sides) < 0 else sides
        elif mode.startswith("SAME"):
            sides = _shared(max(slide.reach(-(-slide.size // slide.stride)) - slide.size, 0), mode)
        found.append(slide._replace(before=sides[0], after=sides[1]))
    return found


def _window(*arguments: Any) -> dict[str, Any]:
    found = slides(*arguments)
    return {
        "stride": [one.stride for one in found],
        "padding": [(one.before, one.after) for one in found],
        "dilation": [one.dilation for one in found],
    }


@operator("Conv")
def conv(n: Node, x: Value, weight: Value, bias: Operand = None) -> Value:
    function = _for_rank(x, ops.conv1d, ops.conv2d, ops.conv3d)
    y: Value = function(x, weight, bias, groups=n.get("group", 1), **_window(n, x, weight.shape[2:]))
    return y


@operator("ConvTranspose")
def conv_transpose(n: Node, x: Value, weight: Value, bias: Operand = None) -> Value:
    function, window = (
        _for_rank(x, ops.conv_transpose1d, ops.conv_transpose2d),
        _window(n, x, weight.shape[2:], True),
    )
    y: Value = function(
        x, weight, bias, output_padding=n.get("output_padding", 0), groups=n.get("group", 1), **window
    )
    return y


@operator("MaxPool", "AveragePool")
def pool(n: Node, x: Value) -> Value:
    kernel = n.get("kernel_shape")
    options: dict[str, Any] = _window(n, x, kernel) | {
        "ceil_mode": bool(n.get("ceil_mode")) and n.get("auto_pad", "NOTSET") == "NOTSET"
    }
    if n.op_type == "MaxPool":
        function = _for_rank(x, ops.max_pool1d, ops.max_pool2d, ops.max_pool3d)
    else:
        function = _for_rank(x, ops.avg_pool1d, ops.avg_pool2d, ops.avg_pool3d)
        options["count_include_pad"] = bool(n.get("count_include_pad"))
        require(
            not (options["count_include_pad"] and options["ceil_mode"] and max(options["dilation"]) > 1),
            "with dilations, ceil_mode and count_include_pad, "
            "ONNX's tests and onnxruntime divide differently",
        )
    y: Value = function(x, kernel, **options)
    return y


operator("GlobalAveragePool")(lambda n, x: ops.mean(x, range(2, x.ndim), keepdims=True))
operator("GlobalMaxPool")(lambda n, x: ops.max(x, range(2, x.ndim), keepdims=True))
