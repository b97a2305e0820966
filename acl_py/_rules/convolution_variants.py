"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .._call import Call
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._operand import Operand
from . import rule
from ._common import check_image, floats
from ._convolution import Axis, Window, activated, check_filters, declare, kernel_of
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
        call.bakes(weights, biases)
    with activated(call, output, act_info) as fused:
        call.native(weights=weights.view(dynamic=repacks), conv_info=window.info, act_info=fused)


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
    call.bakes(weights, bias)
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
    start = [0] * (input.layout is DataLayout.NHWC) + [
        a.before - b.before for a, b in zip(window, inner, strict=True)
    ]
    shape = [output.dim(axis) for axis in range(uncropped.rank)]
    call.layer("Copy", uncropped.part(shape, start[: uncropped.rank]), output)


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
    call.bakes(weights, biases)
    call.native(conv_info=window.info)
