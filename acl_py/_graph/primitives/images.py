"""Primitives on images. Their axes are N, C, H and W, and ACL runs them with the channels last."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._generated import options
from ..._generated.enums import (
    BorderMode,
    DataLayout,
    DimensionRoundingType,
    InterpolationPolicy,
    PoolingType,
    SamplingPolicy,
)
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, ScaleKernelInfo, Size2D, WeightsInfo
from ..._mirror import catalogue
from ..._values.sliding import Slide
from ..placed import OUT, Placed, Result, Target, compute, native_class
from ..types import Clamp, To, Type, require
from ..value import Primitive, Value, remade
from .elementwise import clamp_info
from .methods import winograd_costs_more
from .moving import concatenate, slice

Pair = tuple[int, int]  # for the height and for the width
Sides = tuple[Pair, Pair]  # (before, after) for each of them
METHODS = {
    "gemm": "GEMMConvolutionLayer",
    "indirect": "GEMMConv2d",
    "direct": "DirectConvolutionLayer",
    "winograd": "WinogradConvolutionLayer",
    "fft": "FFTConvolutionLayer",
}
_MODES = {
    "nearest": (InterpolationPolicy.NEAREST_NEIGHBOR, SamplingPolicy.TOP_LEFT),
    "nearest-exact": (InterpolationPolicy.NEAREST_NEIGHBOR, SamplingPolicy.CENTER),
    "bilinear": (InterpolationPolicy.BILINEAR, SamplingPolicy.CENTER),
    "bilinear-top-left": (InterpolationPolicy.BILINEAR, SamplingPolicy.TOP_LEFT),
}
_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def _slides(
    x: Value, kernel: tuple[int, ...], stride: Pair, sides: Sides, dilation: Pair = (1, 1)
) -> Iterator[Slide]:
    return (Slide(x.shape[2 + at], kernel[at], stride[at], *sides[at], dilation[at]) for at in (0, 1))


def _positions(*arguments: Any) -> list[int]:
    counts = [slide.positions for slide in _slides(*arguments)]
    require(min(counts) > 0, "the kernel is larger than the padded input")
    return counts


def _pad_stride(stride: Pair, sides: Sides) -> PadStrideInfo:
    return PadStrideInfo(stride[1], stride[0], *sides[1], *sides[0], DimensionRoundingType.FLOOR)


def _on_image(family: str, x: Placed, *args: Any, **kwargs: Any) -> Placed:
    return compute(family, x.permuted(_CHANNELS_LAST), *args, layout=DataLayout.NHWC, **kwargs).permuted(
        _CHANNELS_FIRST
    )


def _by_group(y: Value) -> Value:
    """ACL has no groups on the CPU."""
    groups = y.attributes["groups"]

    def part(x: Value | None, axis: int, index: int) -> Value | None:
        size = 0 if x is None else x.shape[axis] // groups
        return None if x is None else slice(x, axis=axis, start=index * size, count=size, step=1)

    x, weight, bias = y.inputs
    parts = [
        remade(y, part(x, 1, at), part(weight, 0, at), part(bias, 0, at), groups=1) for at in range(groups)
    ]
    return concatenate(*parts, axis=1)


@Primitive
def conv(
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    stride: Pair = (1, 1),
    sides: Sides = ((0, 0), (0, 0)),
    dilation: Pair = (1, 1),
    groups: int = 1,
    to: To = None,
    clamp: Clamp = None,
    method: str = "",
) -> Type:
    """A quantized one has an int32 bias."""
    positions = _positions(x, weight.shape[2:], stride, sides, dilation)
    return x.type.shaped((x.shape[0], weight.shape[0], *positions)).quantized(to)


@conv.expansion
def _expand_conv(backend: str, y: Value) -> Value | None:
    return None if y.attributes["groups"] in (1, y.inputs[0].shape[1]) else _by_group(y)


def _default_method(target: Target, y: Type, weight: Placed, stride: Pair, dilation: Pair) -> str:
    """Empty for ACL's own choice."""
    has_winograd = y.dtype == "float32" or (y.dtype == "float16" and target.fast_math)
    if target.backend != "NE" or not has_winograd or stride != (1, 1) or dilation != (1, 1):
        return ""
    if not winograd_costs_more(y, weight.shape):
        return ""
    return "indirect" if catalogue.find("NE", METHODS["indirect"]) else "gemm"


@conv.lowering
def _conv(
    y: Type,
    x: Placed,
    weight: Placed,
    bias: Placed | None,
    *,
    stride: Pair,
    sides: Sides,
    dilation: Pair,
    groups: int,
    to: To,
    clamp: Clamp,
    method: str,
) -> Placed:
    info, gaps, activation = _pad_stride(stride, sides), Size2D(*dilation[::-1]), clamp_info(clamp, y)
    target = x.lowering.target
    if groups > 1:
        require(not method, "a depthwise convolution has one method")
        filters = weight.reshaped(-1, *weight.shape[2:]).permuted((1, 2, 0))
        multiplier = y.shape[1] // groups
        return _on_image(
            "DepthwiseConvolutionLayer", x, filters, bias, Result(y), info, multiplier, activation, gaps
        )
    method = method or _default_method(target, y, weight, stride, dilation)
    family = METHODS[method] if method else "ConvolutionLayer"
    names = native_class(target.backend, family).overloads[0].configure.names
    rest: tuple[Any, ...] = (
        (info, WeightsInfo(), gaps, activation) if "dilation" in names else (info, activation)
    )
    require("dilation" in names or dilation == (1, 1), f"the method {method!r} does not dilate")
    if method == "indirect":
        rest = (options.Conv2dInfo(info, gaps, activation, target.fast_math, 1),)
    fast = {"enable_fast_math": True} if target.fast_math and "enable_fast_math" in names else {}
    return _on_image(family, x, weight.permuted(_CHANNELS_LAST), bias, Result(y), *rest, **fast)


@Primitive
def conv_transposed(
    x: Value, weight: Value, bias: Value | None, *, stride: Pair, sides: Sides, groups: int
) -> Type:
    """`sides` are cropped off."""
    sizes = [slide.spread for slide in _slides(x, weight.shape[2:], stride, sides)]
    require(min(sizes) > 0, "padding leaves no output")
    return x.type.shaped((x.shape[0], weight.shape[1] * groups, *sizes))


conv_transposed.expansion(lambda backend, y: _by_group(y) if y.attributes["groups"] > 1 else None)


@conv_transposed.lowering
def _conv_transposed(
    y: Type, x: Placed, weight: Placed, bias: Placed | None, *, stride: Pair, sides: Sides, groups: int
) -> Placed:
    return _on_image(
        "DeconvolutionLayer", x, weight.permuted((1, 2, 3, 0)), bias, OUT, _pad_stride(stride, sides)
    )


@Primitive
def pool(
    x: Value,
    *,
    function: str,
    kernel: Pair,
    stride: Pair,
    sides: Sides,
    counts_padding: bool = False,
    to: To = None,
) -> Type:
    """The "max" or the "avg" of each window."""
    return x.type.shaped((*x.shape[:2], *_positions(x, kernel, stride, sides))).quantized(to)


@pool.lowering
def _pool(
    y: Type,
    x: Placed,
    *,
    function: str,
    kernel: Pair,
    stride: Pair,
    sides: Sides,
    counts_padding: bool,
    to: To,
) -> Placed:
    kind, size = PoolingType[function.upper()], Size2D(*kernel[::-1])
    info = PoolingLayerInfo(kind, size, DataLayout.NHWC, _pad_stride(stride, sides), not counts_padding)
    return _on_image("PoolingLayer", x, Result(y), info)


@Primitive
def resize(x: Value, *, size: Pair, mode: str, align_corners: bool) -> Type:
    return x.type.shaped((*x.shape[:2], *size))


@resize.lowering
def _resize(y: Type, x: Placed, *, size: Pair, mode: str, align_corners: bool) -> Placed:
    policy, sampling = _MODES[mode]
    sampling = SamplingPolicy.TOP_LEFT if align_corners else sampling
    info = ScaleKernelInfo(
        policy, BorderMode.REPLICATE, sampling_policy=sampling, use_padding=False, align_corners=align_corners
    )
    return _on_image("Scale", x, Result(y.shaped([y.shape[axis] for axis in _CHANNELS_LAST]), True), info)


@Primitive
def reorg(x: Value, *, stride: int) -> Type:
    batch, channels, height, width = x.shape
    require(not height % stride and not width % stride, f"needs a height and a width divisible by {stride}")
    return x.type.shaped((batch, channels * stride**2, height // stride, width // stride))


@reorg.lowering
def _reorg(y: Type, x: Placed, *, stride: int) -> Placed:
    return _on_image("ReorgLayer", x, OUT, stride)
