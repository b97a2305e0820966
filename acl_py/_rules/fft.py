"""Fourier transforms, and convolution by them."""

from __future__ import annotations

import itertools
import math

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataLayout, DataType, FFTDirection
from .._generated.options import ActivationLayerInfo, FFT1DInfo, FFT2DInfo, PadStrideInfo
from . import rule
from ._common import floats
from ._convolution import activated, convolve, crop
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
            _is_smooth(input.dim(axis)),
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
    # ACL's pass along axis 1 knows of four dimensions only.
    shape = input.shape if input.rank <= 4 else (*input.shape[:2], math.prod(input.shape[2:]))
    source = input.view(shape=shape)
    if call.backend == "NE" and axes[0] == 1 and input.spec.channels == 1:
        # That pass also leaves the last run's imaginary parts in place of zeros.
        padded = call.temporary(input, shape=(2, input.count))
        call.layer("PadLayer", input.view(shape=(1, input.count)), padded, [(0, 1)])
        source = padded.view(shape=shape, channels=2)
    if call.backend == "NE" and to_real:
        # ACL stores two floats for each real one, over the start of the next row and past the end.
        pairs = call.temporary(output, shape=(2, input.count))
        call.native(input=source, output=pairs.view(shape=shape, channels=2))
        call.layer("Copy", pairs.part((1, input.count), (0, 0)), output.view(shape=(1, input.count)))
    else:
        call.native(input=source, output=output.view(shape=shape))


def _is_smooth(length: int) -> bool:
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
    window = convolve(call, input, weights, biases, output, conv_info)
    size = window.x.kernel
    call.require(size % 2 and window.y.kernel == size, weights, "needs a square kernel of an odd size")
    call.require(
        all(axis.stride == 1 and axis.before == axis.after == size // 2 for axis in window),
        "conv_info",
        f"must have a stride of 1 and a padding of {size // 2}, which keep the image's size",
    )
    call.roles.bakes(weights, biases)
    with activated(call, output, act_info) as fused:
        if size == 1:
            # The inverse transform spoils the first column, which only a wider kernel crops away.
            call.layer("GEMMConvolutionLayer", input, weights, biases, output, window.info, act_info=fused)
            return
        spare = _spare_columns(call, window.x.padded)
        takes_bias = biases is None or input.dim("C") == weights.dim("N")
        if input.dim("N") == 1 and weights.dim("N") > 1 and takes_bias and not spare:
            call.native(act_info=fused)
            return
        sums = _convolve_each_image(call, _extended(call, input, W=spare), weights)
        _add_bias(call, crop(sums, output), biases, output)
        if fused.enabled():
            call.layer("ActivationLayer", output, None, fused)


def _spare_columns(call: Call, width: int) -> int:
    """20.08 pads the rows of a spectrum of odd width for the product, and its transforms ignore padding."""
    lengths = filter(_is_smooth, itertools.count(width))
    if call.version >= (21, 0) or next(lengths) % 2 == 0:
        return 0
    return next(length for length in lengths if length % 2 == 0) - width


def _extended(call: Call, operand: Operand, **zeros: int) -> Operand:
    shape = operand.resized(**{axis: operand.dim(axis) + count for axis, count in zeros.items()})
    if shape == operand.shape:
        return operand
    extended = call.temporary(operand, shape=shape)
    call.layer(
        "PadLayer", operand, extended, [(0, size - operand.dim(axis)) for axis, size in enumerate(shape)]
    )
    return extended


def _convolve_each_image(call: Call, input: Operand, weights: Operand) -> Operand:
    """ACL multiplies image n by filter n alone, and garbles the result of a lone filter."""
    weights = _extended(call, weights, N=int(weights.dim("N") == 1))
    sums = call.temporary(input, shape=input.resized(C=weights.dim("N")))
    for index in range(input.dim("N")):
        source, target = (
            whole.part(whole.resized(N=1), (0, 0, 0, index)[: whole.rank]) for whole in (input, sums)
        )
        call.native(input=source, weights=weights, biases=None, output=target, act_info=ActivationLayerInfo())
    return sums


def _add_bias(call: Call, sums: Operand, biases: Operand | None, output: Operand) -> None:
    """ACL's validate wants a bias for each input channel."""
    if biases is None:
        call.layer("Copy", sums, output)
    else:
        shape = (biases.count,) if output.layout is DataLayout.NHWC else (1, 1, biases.count)
        per_channel = biases.view(shape=shape, layout=output.layout)
        call.layer("ArithmeticAddition", sums, per_channel, output, ConvertPolicy.SATURATE)
