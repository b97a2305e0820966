"""2-D convolution, by each of ACL's methods."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from .._call import Call
from .._generated.enums import ConvertPolicy, DataLayout, DataType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D, WeightsInfo
from .._info import MAX_BYTES
from .._operand import Operand
from . import layer_class, rule
from ._common import floats
from ._convolution import Window, activated, convolve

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


def _skips_padding(call: Call, input: Operand, window: Window) -> bool:
    """The GEMM method takes a 1x1 kernel over NHWC for a plain product of matrices."""
    pointwise = all(axis.kernel == axis.stride == 1 for axis in window)
    return call.backend == "NE" and input.layout is DataLayout.NHWC and pointwise and window.is_padded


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
    call.bakes(weights, biases if input.is_quantized else None)
    with activated(call, output, act_info) as fused:
        if _skips_padding(call, input, window):
            input, window = window.pad(call, input)
        options = window.info, weights_info, dilation, fused
        method = "GEMM"
        if call.family == "ConvolutionLayer" and call.backend == "NE":
            chooser: Any = layer_class("NE", call.family)
            infos = input.info, weights.info, output.info
            method = chooser.get_convolution_method(*infos, *options, enable_fast_math).name
        if method == "GEMM":
            check_patches_fit(call, input, window)
        if method == "FFT":
            call.layer("FFTConvolutionLayer", input, weights, biases, output, window.info, fused)
        else:
            call.native(input=input, conv_info=window.info, act_info=fused)


@rule("GEMMConv2d")
def indirect_convolution(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv2dInfo
) -> None:
    check_weights_info(call, getattr(info, "weights_info", None))
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    window = convolve(call, input, weights, biases, output, info.conv_info, info.dilation, info.num_groups)
    call.bakes(weights, biases if input.is_quantized else None)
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
        call.native(conv_info=window.info, act_info=fused)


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
    call.bakes(weights)
    with activated(call, output, act_info) as fused:
        call.native(conv_info=window.info, act_info=fused)


@rule("FFTConvolutionLayer")
def fft_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    call.types(input, *(floats(call) if call.backend == "CL" else [DataType.F32]))
    window = convolve(call, input, weights, biases, output, conv_info)
    size = window.x.kernel
    call.require(size % 2 and window.y.kernel == size, weights, "needs a square kernel of an odd size")
    call.require(
        all(axis.stride == 1 and axis.before == axis.after == size // 2 for axis in window),
        "conv_info",
        f"must have a stride of 1 and a padding of {size // 2}, which keep the image's size",
    )
    call.bakes(weights, biases)
    with activated(call, output, act_info) as fused:
        if size == 1:
            # The inverse transform spoils the first column, which only a wider kernel crops away.
            call.layer("GEMMConvolutionLayer", input, weights, biases, output, window.info, act_info=fused)
        elif input.dim("N") == 1 < weights.dim("N") and (
            biases is None or input.dim("C") == weights.dim("N")
        ):
            call.native(act_info=fused)
        else:
            _fft_each_image(call, input, weights, biases, output)
            if fused.enabled():
                call.layer("ActivationLayer", output, None, fused)


def _fft_each_image(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand
) -> None:
    """ACL multiplies image n by filter n, wants a bias for each input channel, and garbles a lone filter."""
    if weights.dim("N") == 1:
        lone, weights = weights, call.temporary(weights, shape=weights.resized(N=2))
        call.layer("PadLayer", lone, weights, [(0, 0), (0, 0), (0, 0), (0, 1)])
    sums = call.temporary(output, shape=output.resized(C=weights.dim("N")))
    for index in range(input.dim("N")):
        source, target = (
            whole.part(whole.resized(N=1), (0, 0, 0, index)[: whole.rank]) for whole in (input, sums)
        )
        call.native(input=source, weights=weights, biases=None, output=target, act_info=ActivationLayerInfo())
    sums = sums.part([output.dim(axis) for axis in range(sums.rank)], [0] * sums.rank)
    if biases is None:
        call.layer("Copy", sums, output)
    else:
        shape = (biases.count,) if input.layout is DataLayout.NHWC else (1, 1, biases.count)
        per_channel = biases.view(shape=shape, layout=input.layout)
        call.layer("ArithmeticAddition", sums, per_channel, output, ConvertPolicy.SATURATE)
