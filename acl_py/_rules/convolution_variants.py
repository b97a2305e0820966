"""Depthwise, transposed, 3-D and locally connected convolution."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType, DimensionRoundingType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._values.sliding import Slide
from . import rule
from ._common import check_activation, check_image, floats
from ._convolution import (
    Sweep,
    check_filters,
    check_slides,
    check_steps,
    check_weights_info,
    declare_sums,
    kernel_of,
)
from .call import Call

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
    sweep = Sweep.of(input, kernel_of(weights), conv_info, dilation)
    check_slides(call, input, *sweep)
    declare_sums(call, input, weights, biases, output, sweep.output_shape(input, filters), filters)
    call.types(weights, input.data_type, DataType.QSYMM8_PER_CHANNEL)
    check_activation(call, "act_info", act_info)
    call.roles.bakes(weights, biases)


@rule("DeconvolutionLayer")
def deconvolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    *,
    weights_info: WeightsInfo | None = None,
) -> None:
    check_weights_info(call, weights_info, weights)
    check_filters(call, input, weights)
    sweep, filters = Sweep.of(input, kernel_of(weights), conv_info), weights.dim("N")
    check_steps(call, *sweep)
    shape = input.resized(C=filters, W=sweep.x.spread, H=sweep.y.spread)
    declare_sums(call, input, weights, biases, output, shape, filters)
    call.roles.bakes(weights, biases)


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
    up = info.round_type is DimensionRoundingType.CEIL
    x = Slide(input.dim("W"), weights.dim(2), stride.width, pad.left, pad.right, gap.width, up)
    y = Slide(input.dim("H"), weights.dim(3), stride.height, pad.top, pad.bottom, gap.height, up)
    z = Slide(input.dim("D"), weights.dim(4), stride.depth, pad.front, pad.back, gap.depth, up)
    check_slides(call, input, x, y, z)
    shape = input.resized(C=weights.dim(0), W=x.positions, H=y.positions, D=z.positions)
    declare_sums(call, input, weights, biases, output, shape, weights.dim(0))
    check_activation(call, "act_info", info.act_info)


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
    sweep, filters = Sweep.of(input, kernel_of(weights), conv_info), weights.dim("N")
    check_slides(call, input, *sweep)
    call.shape(weights, (*kernel_of(weights), input.dim("C"), filters, sweep.positions))
    call.shape(biases, (filters, sweep.positions))
    call.output(output, sweep.output_shape(input, filters), like=input, layout=input.layout)
    call.roles.bakes(weights, biases)
