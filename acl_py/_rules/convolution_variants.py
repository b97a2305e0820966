"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import check_image, floats
from ._convolution import (
    Axis,
    Window,
    activated,
    check_filters,
    check_gemm_gain,
    crop,
    declare,
    kernel_of,
    largest_gain,
)
from .call import Call
from .convolution import check_patches_fit, check_weights_info

if TYPE_CHECKING:
    from .._generated.options import Conv3dInfo


@rule("DepthwiseConvolutionLayer")
def depthwise_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    depth_multiplier: int,
    act_info: ActivationLayerInfo,
    dilation: Size2D,
) -> None:
    check_image(call, input, weights)
    call.max_rank(3, weights)
    call.require(depth_multiplier >= 1, "depth_multiplier", "must be at least 1")
    filters = input.dim("C") * depth_multiplier
    call.require(
        weights.dim("C") == filters, weights, f"needs {filters} channels: the input's times depth_multiplier"
    )
    window = Window.of(input, kernel_of(weights), conv_info, dilation).checked(call, input, conv_info)
    declare(call, input, weights, biases, output, window.output_shape(input, filters), filters)
    call.types(weights, input.data_type, DataType.QSYMM8_PER_CHANNEL)
    can_repack = call.backend == "NE" and call.version >= (24, 11) and input.layout is DataLayout.NHWC
    repacks = can_repack and call.changes(weights)
    if not repacks:
        call.roles.bakes(weights, biases)
    with activated(call, output, act_info) as fused:
        target = output
        if call.backend == "NE":
            input, window = _with_safe_border(call, input, window)
            target = _below_unit_gain(call, input, weights, output)
        weights = weights.view(dynamic=repacks)
        call.native(input=input, weights=weights, output=target, conv_info=window.info, act_info=fused)


def _with_safe_border(call: Call, input: Operand, window: Window) -> tuple[Operand, Window]:
    """The general kernel bounds its reads by the height's stride, which is 0 if ACL drops a height of 1.

    20.08's also takes its zeros from a border behind the last row, which padding on the left does not make.
    """
    x, y = window
    if call.version < (21, 0) and x.before and not (x.after or y.before or y.after):
        input, window = window.pad(call, input)
    return input.view(keep_rank=3), window


def _below_unit_gain(call: Call, input: Operand, weights: Operand, output: Operand) -> Operand:
    """20.08 cannot requantize by exactly 1. A millionth less gives the same 8 bits."""
    if call.version >= (21, 0) or not input.is_quantized:
        return output
    gain, old = largest_gain(input, weights, output), output.quantization.uniform()
    if not math.isclose(gain, 1, rel_tol=1e-6):
        return output
    return output.view(quantization=QuantizationInfo(old.scale * gain * (1 + 1e-6), old.offset))


@rule("DeconvolutionLayer")
def deconvolution(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    info: PadStrideInfo,
    *,
    weights_info: WeightsInfo | None = None,
) -> None:
    check_weights_info(call, weights_info)
    check_filters(call, input, weights)
    window, filters = Window.of(input, kernel_of(weights), info), weights.dim("N")
    for axis in window:
        axis.check_steps(call)
    declare(call, input, weights, bias, output, _spread_shape(input, window, filters), filters)
    check_gemm_gain(call, input, weights, output)
    call.roles.bakes(weights, bias)
    # ACL convolves the spread input, padded by kernel - 1 less the padding here, which must not go below 0.
    inner = Window(
        *(
            axis._replace(before=min(axis.before, axis.kernel - 1), after=min(axis.after, axis.kernel - 1))
            for axis in window
        )
    )
    weights = weights.view(keep_rank=4)  # ACL flips them along axes that it may have dropped
    if inner == window:
        call.native(weights=weights)
        return
    uncropped = call.temporary(output, shape=_spread_shape(input, inner, filters))
    call.native(weights=weights, output=uncropped, info=inner.info)
    left, top = window.x.before - inner.x.before, window.y.before - inner.y.before
    call.layer("Copy", crop(uncropped, output, left, top), output)


def _spread_shape(input: Operand, window: Window, filters: int) -> tuple[int, ...]:
    width, height = (
        (axis.size - 1) * axis.stride + axis.kernel - axis.before - axis.after for axis in window
    )
    return input.resized(C=filters, W=width, H=height)


@rule("Conv3D")
def convolution_3d(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv3dInfo
) -> None:
    call.require(input.layout is DataLayout.NDHWC, input, "must be NDHWC")
    call.max_rank(5, input, weights)
    call.same_type(input, weights)
    call.require(
        weights.dim(1) == input.dim("C"),
        weights,
        f"must have the shape (filters, {input.dim('C')}, width, height, depth), in ACL's order",
    )
    stride, pad, gap = info.stride, info.padding, info.dilation
    axes = (
        Axis(input.dim("W"), weights.dim(2), stride.width, pad.left, pad.right, gap.width),
        Axis(input.dim("H"), weights.dim(3), stride.height, pad.top, pad.bottom, gap.height),
        Axis(input.dim("D"), weights.dim(4), stride.depth, pad.front, pad.back, gap.depth),
    )
    width, height, depth = (axis.checked(call, input, info.round_type).positions for axis in axes)
    filters = weights.dim(0)
    declare(
        call, input, weights, biases, output, input.resized(C=filters, W=width, H=height, D=depth), filters
    )
    if input.is_quantized:
        gain = largest_gain(input, weights, output)
        call.require(gain >= 2**-30, output, "has so large a scale that ACL cannot requantize to it")
    with activated(call, output, info.act_info) as fused:
        info = copy.copy(info)
        info.act_info = fused
        call.native(weights=weights.view(layout=input.layout), info=info)


@rule("LocallyConnectedLayer")
def locally_connected(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
) -> None:
    call.types(input, *floats(call))
    call.same_type(input, weights, biases)
    check_image(call, input)
    for operand in (input, weights):
        call.require(operand.layout is DataLayout.NCHW, operand, "must be NCHW")
    window = Window.of(input, kernel_of(weights), conv_info).checked(call, input, conv_info)
    filters = weights.dim("N")
    call.shape(weights, (*kernel_of(weights), input.dim("C"), filters, window.positions))
    call.shape(biases, (filters, window.positions))
    check_patches_fit(call, input, window)
    call.output(output, window.output_shape(input, filters), like=input, layout=input.layout)
    call.roles.bakes(weights, biases)
    if any(axis.before != axis.after for axis in window):  # ACL takes even padding only
        input, window = window.pad(call, input)
    call.native(input=input, conv_info=window.info)
