"""Fourier transforms."""

from __future__ import annotations

import math

from .._call import Call
from .._generated.enums import DataType, FFTDirection
from .._generated.options import FFT1DInfo, FFT2DInfo
from .._operand import Operand
from . import rule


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
