"""Fourier transforms, and convolution by them."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, FFTDirection
from ..._generated.options import ActivationLayerInfo, FFT1DInfo
from ..._rules.fft import is_smooth
from ..convolutions import (
    BY_GEMM_INSTEAD,
    NCHW,
    NHWC,
    Convolution,
    activate,
    correlated,
    correlation,
    cropped,
    images,
    of_convolution,
    padded,
    ramp,
    steps_of,
)
from ..detours import merge_outer_dimensions
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Setup, Symptom, Where

_TRANSFORMS = ("FFT1D", "FFT2D")
_CONVOLUTION = "FFTConvolutionLayer"
_LONGEST = 2048  # up to this length a transform stays within 1e-4


def _axes(config: Any) -> list[int]:
    return [config.axis] if isinstance(config, FFT1DInfo) else [config.axis0, config.axis1]


def _down_columns(x: Any) -> Problem:
    return Problem(holding(x), wanted(np.fft.fft(x, axis=-2), atol=1e-4), FFT1DInfo(1))


Fault(
    "fft-rank",
    "An FFT along axis 1 is wrong above four dimensions",
    Where(*_TRANSFORMS, seen=ALL),
    applies=lambda input, config: input.used_rank > 4 and 1 in _axes(config),
    remedy=Detour("the outer dimensions are merged", merge_outer_dimensions),
    reproducer=lambda: _down_columns(ramp(2, 1, 1, 2, 2) + 1j),
)


def _as_complex(steps: Steps, input: Operand) -> None:
    pairs = padded(steps, input.view(shape=(1, input.count), layout=NCHW), W=(0, 1))
    steps.native(input=pairs.view(shape=input.shape, channels=2, layout=input.layout))


Fault(
    "fft-real-columns",
    "An FFT of real values along axis 1 takes the last run's results for their imaginary parts",
    Where(*_TRANSFORMS, seen=ALL),
    applies=lambda input, config: input.spec.channels == 1 and _axes(config)[0] == 1,
    remedy=Detour("the input is made complex first", _as_complex),
    reproducer=lambda: Setup([_down_columns(ramp(16, 2))] * 2),
)


def _keep_real_parts(steps: Steps, output: Operand) -> None:
    pairs = steps.temporary(output, shape=(2, output.count))
    steps.native(output=pairs.view(shape=output.shape, channels=2))
    steps.layer("Copy", pairs.part((1, output.count), (0, 0)), output.view(shape=(1, output.count)))


Fault(
    "fft-real-output",
    "An inverse FFT to a real output stores two floats for each, past the end of each row",
    Where(*_TRANSFORMS, seen=ALL),
    applies=lambda output: output.spec.channels == 1,
    remedy=Detour("the real parts of a complex result are copied", _keep_real_parts),
    reproducer=lambda: Problem(
        holding(np.fft.fft(ramp(2, 4))), wanted(ramp(2, 4)), FFT1DInfo(0, FFTDirection.Inverse)
    ),
)


def _permuted(steps: Steps, pairs: Operand, inner: int, outer: int, into: Operand | None = None) -> Operand:
    """Transposes each matrix of complex numbers."""
    result, count = into or steps.temporary(pairs), pairs.count // inner // outer
    source, target = (
        pairs.view(shape=(2, inner, outer, count), channels=1),
        result.view(shape=(2, outer, inner, count), channels=1),
    )
    steps.layer("Permute", source, target, [0, 2, 1, 3])
    return result


def _in_two_passes(steps: Steps, input: Operand, output: Operand, direction: FFTDirection) -> None:
    """Along axis 0, as Cooley and Tukey do it: the row is folded into a matrix."""
    length = input.dim(0)
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    columns = length // rows
    shape = (columns, rows, input.count // length)
    down, turned, across = (steps.temporary(output, shape=shape) for _ in range(3))
    steps.layer("FFT1D", input.view(shape=shape), down, FFT1DInfo(1, direction))
    angles = np.outer(range(rows), range(columns)) * (2 * np.pi / length)
    twiddles = steps.constant(np.exp(angles * (1j if direction is FFTDirection.Inverse else -1j)), down)
    steps.layer("ComplexPixelWiseMultiplication", down, twiddles, turned)
    steps.layer("FFT1D", turned, across, FFT1DInfo(0, direction))
    _permuted(steps, across, columns, rows, output)


def _in_short_passes(steps: Steps, input: Operand, output: Operand, config: Any) -> None:
    *first, axis = _axes(config)
    if first:
        steps.layer("FFT1D", input, half := steps.temporary(output), FFT1DInfo(first[0], config.direction))
        steps.layer("FFT1D", half, output, FFT1DInfo(axis, config.direction))
    elif axis == 0:
        _in_two_passes(steps, input, output, config.direction)
    else:
        width, height = input.dim(0), input.dim(1)
        rows = _permuted(steps, input, width, height).view(shape=(height, input.count // height))
        _in_two_passes(steps, rows, spectra := steps.temporary(rows), config.direction)
        _permuted(steps, spectra, height, width, output)


def _impulse(length: int) -> Problem:
    x = (np.arange(length) == length - 1) + 0j
    return Problem(holding(x), wanted(np.fft.fft(x)), FFT1DInfo())


Fault(
    "fft-drift",
    "An FFT builds each twiddle factor from the one before, which drifts by more than 1e-4 on a long axis",
    Where(*_TRANSFORMS, seen=ALL),
    applies=lambda input, config: max(map(input.dim, _axes(config))) > _LONGEST,
    remedy=Detour("it is made of short transforms, joined by exact factors", _in_short_passes),
    reproducer=lambda: _impulse(2**16),
)


def _long_row() -> Problem:
    x, w = np.sin(np.arange(2.0**15 - 2) ** 2).reshape(1, 1, 1, -1), np.zeros((2, 1, 3, 3))
    w[..., 1, 1] = 1
    return Problem(*images(x, w, np.repeat(x, 2, 1), NCHW, atol=1e-4), steps_of(1, (1, 1, 1, 1)))


Fault(
    "fft-convolution-drift",
    "An FFT convolution drifts by more than 1e-4 on an image thousands of pixels long",
    Where(_CONVOLUTION, seen=ALL),
    applies=of_convolution(lambda conv: max(slide.padded for slide in conv.sweep) > _LONGEST),
    remedy=BY_GEMM_INSTEAD,
    reproducer=_long_row,
)

Fault(
    "fft-convolution-1x1",
    "On several threads, an FFT convolution with a 1x1 kernel spoils the first column",
    Where(_CONVOLUTION, seen=ALL),
    applies=of_convolution(lambda conv: conv.kernel == (1, 1)),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Setup([Problem(*correlation((1, 1, 8, 4), (5, 1, 1, 1), layout=NCHW))] * 4, threads=2),
)


def _add_biases_afterwards(conv: Convolution) -> None:
    assert conv.biases is not None
    sums, output, count = conv.steps.temporary(conv.output), conv.output, conv.biases.count
    conv.native(biases=None, output=sums, act_info=ActivationLayerInfo())
    biases = conv.biases.view(
        shape=(count,) if output.layout is NHWC else (1, 1, count), layout=output.layout
    )
    conv.steps.layer("ArithmeticAddition", sums, biases, output, ConvertPolicy.SATURATE)
    activate(conv)


def _biased() -> Problem:
    x, w = ramp(1, 1, 4, 6), ramp(2, 1, 3, 3)
    input, weights, _, output = images(x, w, correlated(x, w, 1, (1, 1, 1, 1)) + 5, NCHW)
    return Problem(input, weights, holding([5, 5]), output, steps_of(1, (1, 1, 1, 1)))


Fault(
    "fft-convolution-bias",
    "An FFT convolution wants a bias for each input channel, not each filter",
    Where(_CONVOLUTION, seen=ALL),
    # A lone filter gets a second one below, which would have no bias.
    applies=lambda input, biases: (
        biases is not None and (biases.count != input.dim("C") or biases.count == 1)
    ),
    remedy=Detour("the bias is added afterwards", of_convolution(_add_biases_afterwards)),
    reproducer=_biased,
    symptom=Symptom.REFUSED,
)


def _each_image(conv: Convolution) -> None:
    sums = conv.steps.temporary(conv.output)
    for index in range(conv.input.dim("N")):
        source, target = (whole.part(whole.resized(N=1), (0, 0, 0, index)) for whole in (conv.input, sums))
        conv.native(input=source, output=target)
    conv.steps.layer("Copy", sums, conv.output)


Fault(
    "fft-convolution-batch",
    "An FFT convolution multiplies image n by filter n alone",
    Where(_CONVOLUTION, seen=ALL, backends="NE CL"),
    applies=lambda input: input.dim("N") > 1,
    remedy=Detour("each image is convolved on its own", of_convolution(_each_image)),
    reproducer=lambda: Problem(*correlation((2, 2, 4, 6), (2, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
)


def _with_a_second_filter(conv: Convolution) -> None:
    steps, output = conv.steps, conv.output
    both = steps.temporary(output, shape=output.resized(C=2))
    conv.native(weights=padded(steps, conv.weights, N=(0, 1)), output=both)
    steps.layer("Copy", both.part([output.dim(axis) for axis in range(both.rank)], ()), output)


Fault(
    "fft-convolution-one-filter",
    "An FFT convolution garbles the result of a lone filter",
    Where(_CONVOLUTION, seen=ALL, backends="NE CL"),
    applies=lambda weights: weights.dim("N") == 1,
    remedy=Detour("a filter of zeros is added", of_convolution(_with_a_second_filter)),
    reproducer=lambda: Problem(*correlation((1, 2, 4, 6), (1, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
)


def _spare_columns(conv: Convolution) -> int:
    """How many more make the width of the transform even."""
    width = conv.sweep.x.padded
    lengths = filter(is_smooth, itertools.count(width))
    return 0 if next(lengths) % 2 == 0 else next(one for one in lengths if one % 2 == 0) - width


def _widen(conv: Convolution) -> None:
    steps, output = conv.steps, conv.output
    wide = padded(steps, conv.input, W=(0, _spare_columns(conv)))
    sums = steps.temporary(output, shape=output.resized(W=wide.dim("W")))
    conv.native(input=wide, output=sums)
    steps.layer("Copy", cropped(sums, output.dim("W"), output.dim("H")), output)


Fault(
    "fft-convolution-odd-width",
    "An FFT convolution is wrong when the width of its transform is odd",
    Where(_CONVOLUTION, seen="20.08", fixed="24.11"),
    applies=of_convolution(_spare_columns),
    remedy=Detour("the image is widened with zeros", of_convolution(_widen)),
    reproducer=lambda: Problem(*correlation((1, 2, 4, 7), (2, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
)
