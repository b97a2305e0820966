"""Fourier transforms."""

from __future__ import annotations

import math

import numpy as np

from ..._faults.problem import Problem, expect, given
from ..._generated.enums import DataType, FFTDirection
from ..._generated.options import FFT1DInfo, FFT2DInfo
from .._draw import Draw
from . import case

_KINDS = ("complex", "from real", "inverse", "inverse from real", "inverse to real")


@case("FFT1D", "FFT2D", kind=_KINDS, first_axis=(0, 1))
def fourier(draw: Draw, kind: str, first_axis: int) -> Problem:
    axes = (
        [first_axis]
        if draw.family == "FFT1D"
        else [first_axis, draw.choice([1 - first_axis], wild=[first_axis])]
    )
    shape = [draw.integer(1, 3) for _ in range(draw.integer(max(axes) + 1, 6))]
    for axis in axes:
        shape[-1 - axis] = draw.choice([2, 3, 4, 5, 7, 8, 12, 16, 30, 49], wild=[1, 9, 11, 25, 64, 105])
    if draw.hard == "long":
        shape = [min(size, 3) if size < 4 else 4 for size in shape[-3:]]
        shape[-1 - axes[-1]] = draw.choice([2100, 4050, 16807, 32768])
    real, imaginary = draw.tensor((2, *shape), DataType.F32).real / 4
    x = given(real if kind.endswith("from real") else real + 1j * imaginary, DataType.F32)
    inverse, result = kind.startswith("inverse"), x.real
    for axis in axes:
        result = (np.fft.ifft if inverse else np.fft.fft)(result, axis=-1 - axis)
    # ACL builds each twiddle factor from the one before, so the error grows with the length.
    length = math.prod(shape[-1 - axis] for axis in axes)
    atol = None if inverse else 1e-5 + 2e-6 * length
    output = expect(result.real if kind.endswith("to real") else result, like=x, atol=atol)
    if draw.hard:  # which parts of a spectrum an inf makes NaN depends on the order of the sums
        output.defined = np.isfinite(result) | np.isnan(x.real).any(
            tuple(-1 - axis for axis in axes), keepdims=True
        )
        output.atol = 1e-4 * max(abs(one[np.isfinite(one)]).max(initial=0) for one in (x.real, result))
    direction = FFTDirection.Inverse if inverse else FFTDirection.Forward
    return Problem(
        x, output, FFT1DInfo(axes[0], direction) if len(axes) == 1 else FFT2DInfo(axes[0], axes[1], direction)
    )
