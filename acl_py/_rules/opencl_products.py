"""Where CL's convolutions and matrix products need more than the shared rules."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from . import convolution_variants, rule
from ._convolution import activated
from ._products import activate
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Conv3dInfo


@rule("ConvolutionLayer", "GEMMConvolutionLayer", backend="CL")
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
    is_large = input.layout is DataLayout.NCHW and weights.dim(1) > 5
    if call.family == "ConvolutionLayer" and (num_groups > 1 or (is_large and input.dim(2) > weights.dim(3))):
        # ACL may choose the FFT and then refuse to use it. Only GEMM has groups.
        options = conv_info, weights_info, dilation, act_info, num_groups
        call.layer("GEMMConvolutionLayer", input, weights, biases, output, *options)
        return
    call.follow_shared_rule()
    if num_groups > 1:
        call.roles.bakes(biases)  # they are appended to the weights


@rule("DeconvolutionLayer", backend="CL")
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
    if bias is not None:  # ACL compares the layouts, though a vector has none
        bias.spec = bias.spec._replace(layout=input.layout)
    convolution_variants.deconvolution(call, input, weights, bias, output, info, weights_info=weights_info)


@rule("Conv3D", backend="CL")
def convolution_3d(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv3dInfo
) -> None:
    if not info.act_info.enabled():
        call.follow_shared_rule()
        return
    plain = copy.copy(info)
    plain.act_info = ActivationLayerInfo()  # the kernel fuses none
    call.layer("Conv3D", input, weights, biases, output, plain)
    with activated(call, output, info.act_info) as clamp:
        activate(call, output, clamp)
