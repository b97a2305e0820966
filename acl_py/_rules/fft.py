"""Fourier transforms, and convolution by them."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType, FFTDirection
from .._generated.options import ActivationLayerInfo, FFT1DInfo, FFT2DInfo, PadStrideInfo
from . import rule
from ._common import check_activation, floats
from ._convolution import convolve
from .call import Call


@rule("FFT1D", channels=True)
def fft_1d(call: Call, input: Operand, output: Operand, config: FFT1DInfo) -> None:
    _transform(call, input, output, [config.axis], config.direction)


@rule("FFT2D", channels=True)
def fft_2d(call: Call, input: Operand, output: Operand, config: FFT2DInfo) -> None:
    _transform(call, input, output, [config.axis0, config.axis1], config.direction)


def _transform(call: Call, input: Operand, output: Operand, axes: list[int], direction: FFTDirection) -> None:
    call.types(input, DataType.F32)
    call.require(input.spec.channels <= 2, input, "must be real or complex: one channel or two")
    for axis in axes:
        call.require(axis <= 1, "config", f"must name axis 0 or 1, not {axis}")
        call.require(
            is_smooth(input.dim(axis)),
            input,
            f"has the length {input.dim(axis)} on axis {axis}; pad it to a product of 2s, 3s, 5s and 7s",
        )
    to_real = output.data_type is not DataType.UNKNOWN and output.spec.channels == 1
    call.require(
        not to_real or (direction is FFTDirection.Inverse and input.spec.channels == 2),
        output,
        "must have 2 channels; only the inverse transform of a complex input can be real",
    )
    call.output(output, input.shape, like=input, channels=1 if to_real else 2)


def is_smooth(length: int) -> bool:
    return length > 1 and pow(2 * 3 * 5 * 7, length.bit_length(), length) == 0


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
    sweep = convolve(call, input, weights, biases, output, conv_info)
    size = sweep.x.kernel
    call.require(size % 2 and sweep.y.kernel == size, weights, "needs a square kernel of an odd size")
    call.require(
        all(slide.stride == 1 and slide.before == slide.after == size // 2 for slide in sweep),
        "conv_info",
        f"must have a stride of 1 and a padding of {size // 2}, which keep the image's size",
    )
    check_activation(call, "act_info", act_info)
    call.roles.bakes(weights, biases)
