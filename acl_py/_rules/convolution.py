"""2-D convolution, by each of ACL's methods."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from .._engine.operand import Operand
from .._generated.enums import DataLayout
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._values.info import MAX_BYTES
from . import rule
from ._common import floats
from ._convolution import Window, activated, convolve
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Conv2dInfo


def check_weights_info(call: Call, info: WeightsInfo | None) -> None:
    if info is None:
        return
    plain = not (info.are_reshaped() or info.retain_internal_weights())
    if hasattr(info, "weight_format"):
        plain = plain and info.weight_format().name == "UNSPECIFIED"
    call.require(
        plain,
        "weights_info",
        "must not ask for reshaped, retained or fixed-format weights; pass WeightsInfo() and plain weights",
    )


def check_patches_fit(call: Call, input: Operand, window: Window) -> None:
    """The GEMM method copies each patch of the input into one tensor."""
    copies = window.x.kernel * window.y.kernel * window.positions
    size = input.spec.size // (window.x.size * window.y.size) * copies
    call.require(
        size <= MAX_BYTES, input, f"would unfold into {size} bytes; the limit is 2 GiB, so split the batch"
    )


def _mishandles_padding(call: Call, method: str, input: Operand, window: Window) -> bool:
    if not window.is_padded:
        return False
    if method == "GEMM":  # it takes a 1x1 kernel for a plain product of matrices
        return input.layout is DataLayout.NHWC and all(axis.kernel == axis.stride == 1 for axis in window)
    if method != "WINOGRAD" or call.backend != "NE":
        return False
    if call.version < (21, 0):  # it takes any padding for the one that keeps the image's size
        return any(not axis.before == axis.after == axis.kernel // 2 for axis in window)
    return any(max(axis.before, axis.after) >= axis.kernel for axis in window)  # a tile may miss the image


def _prepared(call: Call, method: str, input: Operand, window: Window) -> dict[str, Any]:
    """The input and conv_info on which `method` gives the right result."""
    if method == "GEMM":
        check_patches_fit(call, input, window)
    if _mishandles_padding(call, method, input, window):
        input, window = window.pad(call, input)
    return {"input": input, "conv_info": window.info}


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
    enable_fast_math: bool = False,
    num_groups: int = 1,
) -> None:
    check_weights_info(call, weights_info)
    window = convolve(call, input, weights, biases, output, conv_info, dilation, num_groups)
    call.roles.bakes(weights, biases if input.is_quantized else None)
    with activated(call, output, act_info) as fused:
        options = window.info, weights_info, dilation, fused
        method = "GEMM"
        if call.family == "ConvolutionLayer" and call.backend == "NE":
            infos = input.info, weights.info, output.info
            method = call.ask("get_convolution_method", *infos, *options, enable_fast_math).name
        if method in ("FFT", "DIRECT"):
            family = "FFTConvolutionLayer" if method == "FFT" else "DirectConvolutionLayer"
            call.layer(family, input, weights, biases, output, window.info, fused)
        else:
            call.native(**_prepared(call, method, input, window), act_info=fused)


@rule("GEMMConv2d")
def indirect_convolution(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv2dInfo
) -> None:
    check_weights_info(call, getattr(info, "weights_info", None))
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    window = convolve(call, input, weights, biases, output, info.conv_info, info.dilation, info.num_groups)
    call.roles.bakes(weights, biases if input.is_quantized else None)
    with activated(call, output, info.act_info) as fused:
        info = copy.copy(info)
        info.conv_info, info.act_info = window.info, fused
        call.native(info=info)


@rule("DirectConvolutionLayer")
def direct_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    if call.backend == "NE":
        call.types(input, *floats(call))
    window = convolve(call, input, weights, bias, output, conv_info)
    with activated(call, output, act_info) as fused:
        special = call.backend == "NE" and call.version < (21, 0) and input.layout is DataLayout.NHWC
        if special and window.x.kernel == 9 and any(axis.stride > 1 for axis in window):
            # 20.08's 9x9 kernel ignores the stride.
            call.layer("GEMMConvolutionLayer", input, weights, bias, output, window.info, act_info=fused)
        elif call.backend == "NE" and call.version >= (52, 0) and input.layout is DataLayout.NCHW:
            # ACL would permute these too, but its validate then compares the two layouts' shapes.
            source, filters, target = (_channels_last(call, one) for one in (input, weights, output))
            call.layer("Permute", input, source.view(layout=input.layout), [2, 0, 1])
            call.layer("Permute", weights, filters.view(layout=input.layout), [2, 0, 1])
            call.native(input=source, weights=filters, output=target, conv_info=window.info, act_info=fused)
            call.layer("Permute", target.view(layout=input.layout), output, [1, 2, 0])
        else:
            call.native(conv_info=window.info, act_info=fused)


def _channels_last(call: Call, image: Operand) -> Operand:
    return call.temporary(image, shape=[image.dim(axis) for axis in "CWHN"], layout=DataLayout.NHWC)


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
    window = convolve(call, input, weights, biases, output, conv_info)
    call.roles.bakes(weights)
    with activated(call, output, act_info) as fused:
        call.native(**_prepared(call, "WINOGRAD", input, window), act_info=fused)
