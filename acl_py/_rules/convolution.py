"""2-D convolution, by each of ACL's methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from . import rule
from ._blocked import declare_blocks, fixed_format_of
from ._common import check_activation, floats
from ._convolution import check_weights_info, convolve
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Conv2dInfo


@rule("ConvolutionLayer", "GEMMConvolutionLayer")
def convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    weights_info: WeightsInfo,
    dilation: Size2D,
    act_info: ActivationLayerInfo,
    *,
    num_groups: int = 1,
) -> None:
    if call.family == "GEMMConvolutionLayer" and (format := fixed_format_of(weights_info)):
        call.require(input.layout is DataLayout.NHWC, input, "must be NHWC for fixed-format weights")
        declare_blocks(call, "weights_info", format, (input, weights, output), (0, 3), input.dim(0))
    check_weights_info(call, weights_info, weights)
    convolve(call, input, weights, biases, output, conv_info, dilation, num_groups)
    check_activation(call, "act_info", act_info)
    # With groups, the biases are appended to the weights.
    call.roles.bakes(weights, biases if input.is_quantized or num_groups > 1 else None)


@rule("GEMMConv2d")
def indirect_convolution(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv2dInfo
) -> None:
    check_weights_info(call, getattr(info, "weights_info", None), weights)
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    convolve(call, input, weights, biases, output, info.conv_info, info.dilation, info.num_groups)
    check_activation(call, "act_info", info.act_info)
    call.roles.bakes(weights, biases if input.is_quantized else None)


@rule("DirectConvolutionLayer")
def direct_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    if call.backend == "NE":
        call.types(input, *floats(call))
    convolve(call, input, weights, biases, output, conv_info)
    check_activation(call, "act_info", act_info)


@rule("WinogradConvolutionLayer")
def winograd_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    call.types(input, *floats(call))
    convolve(call, input, weights, biases, output, conv_info)
    check_activation(call, "act_info", act_info)
    call.roles.bakes(weights)
