"""Fourier transforms, and convolution by them."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from ..._generated.enums import FFTDirection
from ..._generated.options import FFT1DInfo
from ..._rules.fft import is_smooth
from ..convolutions import (
    BY_GEMM_INSTEAD,
    Convolution,
    correlated,
    correlation,
    cropped,
    images,
    padded,
    ramp,
    steps_of,
)
from ._vocabulary import *

_TRANSFORMS = ("FFT1D", "FFT2D")
_CONVOLUTION = "FFTConvolutionLayer"
_LONGEST = 2048  # up to this length a transform stays within 1e-4


def _axes(config: Any) -> list[int]:
    return [config.axis] if isinstance(config, FFT1DInfo) else [config.axis0, config.axis1]


def _down_columns(x: Any) -> Problem:
    return Problem(given(x), expect(np.fft.fft(x, axis=-2), atol=1e-4), FFT1DInfo(1))


Defect(
    "fft-rank",
    "An FFT along axis 1 is wrong above four dimensions",
    on_cpu(*_TRANSFORMS),
    applies=lambda input, config: input.used_rank > 4 and 1 in _axes(config),
    remedy=MERGE_OUTER_DIMENSIONS,
    reproducer=lambda: _down_columns(ramp(2, 1, 1, 2, 2) + 1j),
    source="NEFFTDigitReverseKernel.cpp: digit_reverse_kernel_axis_1",
)


def _as_complex(input: Term) -> Term:
    return input.shaped(1, input.count).padded([(0, 1)]).view(shape=input.shape, channels=2)


Defect(
    "fft-real-columns",
    "An FFT of real values along axis 1 takes the last run's results for their imaginary parts",
    on_cpu(*_TRANSFORMS),
    applies=lambda input, config: input.spec.channels == 1 and _axes(config)[0] == 1,
    remedy=viewing("the input is made complex first", _as_complex, "input"),
    reproducer=lambda: Setup([_down_columns(ramp(16, 2))] * 2),
    source="NEFFTDigitReverseKernel.cpp: digit_reverse_kernel_axis_1",
    usual=True,
)


def _keep_real_parts(steps: Steps, output: Term) -> None:
    pairs = output.blank(shape=(2, output.count))
    steps.native(output=pairs.view(shape=output.shape, channels=2))
    pairs.part((1, output.count), (0, 0)).store(output.shaped(1, output.count))


Defect(
    "fft-real-output",
    "An inverse FFT to a real output stores two floats for each, past the end of each row",
    on_cpu(*_TRANSFORMS),
    applies=lambda output: output.spec.channels == 1,
    remedy=Detour("the real parts of a complex result are copied", _keep_real_parts),
    reproducer=lambda: Problem(
        given(np.fft.fft(ramp(2, 4))), expect(ramp(2, 4)), FFT1DInfo(0, FFTDirection.Inverse)
    ),
    symptom=CRASH,
    source="NEFFTScaleKernel.cpp: scale_complex",
    usual=True,
)


def _transposed(numbers: Term, inner: int, outer: int, into: Term | None = None) -> Term:
    """Each matrix of complex numbers."""
    result, count = into or numbers.blank(), numbers.count // inner // outer
    target = result.view(shape=(2, outer, inner, count), channels=1)
    numbers.view(shape=(2, inner, outer, count), channels=1).permuted(0, 2, 1, 3, into=target)
    return result


def _in_two_passes(input: Term, output: Term, direction: FFTDirection) -> Term:
    """Along axis 0, as Cooley and Tukey do it: the row is folded into a matrix."""
    length = input.dim(0)
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    columns = length // rows
    shape = (columns, rows, input.count // length)
    down = input.view(shape=shape).layer("FFT1D", FFT1DInfo(1, direction), into=output.blank(shape=shape))
    angles = np.outer(range(rows), range(columns)) * (2 * np.pi / length)
    twiddles = np.exp(angles * (1j if direction is FFTDirection.Inverse else -1j))
    across = down.combined("ComplexPixelWiseMultiplication", twiddles).layer(
        "FFT1D", FFT1DInfo(0, direction), into=down.blank()
    )
    return _transposed(across, columns, rows, output)


def _in_short_passes(input: Term, output: Term, config: Any) -> None:
    *first, axis = _axes(config)
    if first:
        half = input.layer("FFT1D", FFT1DInfo(first[0], config.direction), into=output.blank())
        half.layer("FFT1D", FFT1DInfo(axis, config.direction), into=output)
    elif axis == 0:
        _in_two_passes(input, output, config.direction)
    else:
        width, height = input.dim(0), input.dim(1)
        rows = _transposed(input, width, height).shaped(height, input.count // height)
        _transposed(_in_two_passes(rows, rows.blank(), config.direction), height, width, output)


def _impulse(length: int) -> Problem:
    x = (np.arange(length) == length - 1) + 0j
    return Problem(given(x), expect(np.fft.fft(x)), FFT1DInfo())


Precision(
    "fft-drift",
    "An FFT builds each twiddle factor from the one before, which drifts by more than 1e-4 on a long axis",
    on_cpu(*_TRANSFORMS),
    applies=lambda input, config: max(map(input.dim, _axes(config))) > _LONGEST,
    remedy=Detour("it is made of short transforms, joined by exact factors", _in_short_passes),
    reproducer=lambda: _impulse(2**16),
    after="fft-real-columns fft-real-output",
)


def _long_row() -> Problem:
    x, w = np.sin(np.arange(2.0**15 - 2) ** 2).reshape(1, 1, 1, -1), np.zeros((2, 1, 3, 3))
    w[..., 1, 1] = 1
    return Problem(*images(x, w, np.repeat(x, 2, 1), NCHW, atol=1e-4), steps_of(1, (1, 1, 1, 1)))


Precision(
    "fft-convolution-drift",
    "An FFT convolution stays within ACL's 10%, but passes 1e-4 on an image thousands of pixels long",
    on_cpu(_CONVOLUTION),
    applies=lambda conv: max(slide.padded for slide in conv.sweep) > _LONGEST,
    remedy=BY_GEMM_INSTEAD,
    reproducer=_long_row,
)

Defect(
    "fft-convolution-1x1",
    "On several threads, an FFT convolution with a 1x1 kernel spoils the first column",
    on_cpu(_CONVOLUTION),
    applies=lambda conv: conv.kernel == (1, 1),
    remedy=BY_GEMM_INSTEAD,
    reproducer=lambda: Setup([Problem(*correlation((1, 1, 8, 4), (5, 1, 1, 1), layout=NCHW))] * 4, threads=2),
    source="NEFFTScaleKernel.cpp: scale_complex",
)


def _add_biases_afterwards(steps: Steps, biases: Term, output: Term) -> None:
    steps.native(biases=None, output=(sums := output.blank()), **fusing(steps))
    sums.plus(biases if output.layout is NHWC else biases.shaped(1, 1, biases.count), output)
    activate(steps)


def _biased() -> Problem:
    x, w = ramp(1, 1, 4, 6), ramp(2, 1, 3, 3)
    input, weights, _, output = images(x, w, correlated(x, w, 1, (1, 1, 1, 1)) + 5, NCHW)
    return Problem(input, weights, given([5, 5]), output, steps_of(1, (1, 1, 1, 1)))


Defect(
    "fft-convolution-bias",
    "An FFT convolution wants a bias for each input channel, not each filter",
    on_cpu(_CONVOLUTION),
    # A lone filter gets a second one, which would have no bias.
    applies=lambda input, biases: (
        biases is not None and (biases.count != input.dim("C") or biases.count == 1)
    ),
    remedy=Detour("the bias is added afterwards", _add_biases_afterwards),
    reproducer=_biased,
    symptom=REFUSED,
    source="NEFFTConvolutionLayer.cpp: validate",
    usual=True,
)


def _each_image(steps: Steps, input: Term, output: Term) -> None:
    sums = output.blank()
    for index in range(input.dim("N")):
        source, target = (whole.part(whole.resized(N=1), (0, 0, 0, index)) for whole in (input, sums))
        steps.native(input=source, output=target)
    sums.store(output)


Defect(
    "fft-convolution-batch",
    "An FFT convolution multiplies image n by filter n alone",
    on_cpu_and_cl(_CONVOLUTION),
    applies=lambda input: input.dim("N") > 1,
    remedy=Detour("each image is convolved on its own", _each_image),
    reproducer=lambda: Problem(*correlation((2, 2, 4, 6), (2, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
    source="NEFFTConvolutionLayer.cpp: configure",
    usual=True,
)


def _with_a_second_filter(steps: Steps, weights: Term, output: Term) -> None:
    both = output.blank(shape=output.resized(C=2))
    steps.native(weights=padded(weights, N=(0, 1)), output=both)
    both.part([output.dim(axis) for axis in range(both.rank)], ()).store(output)


Defect(
    "fft-convolution-one-filter",
    "An FFT convolution garbles the result of a lone filter",
    on_cpu_and_cl(_CONVOLUTION),
    applies=lambda weights: weights.dim("N") == 1,
    remedy=Detour("a filter of zeros is added", _with_a_second_filter),
    reproducer=lambda: Problem(*correlation((1, 2, 4, 6), (1, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
    after="fft-convolution-bias",
    source="NEFFTConvolutionLayer.cpp: configure",
    usual=True,
)


def _spare_columns(conv: Convolution) -> int:
    """How many more make the width of the transform even."""
    width = conv.sweep.x.padded
    lengths = filter(is_smooth, itertools.count(width))
    return 0 if next(lengths) % 2 == 0 else next(one for one in lengths if one % 2 == 0) - width


def _widen(conv: Convolution, output: Term) -> None:
    wide = padded(conv.input, W=(0, _spare_columns(conv)))
    conv.native(input=wide, output=(sums := output.blank(shape=output.resized(W=wide.dim("W")))))
    cropped(sums, output.dim("W"), output.dim("H")).store(output)


Defect(
    "fft-convolution-odd-width",
    "An FFT convolution is wrong when the width of its transform is odd",
    before_24_11(_CONVOLUTION),
    applies=_spare_columns,
    remedy=Detour("the image is widened with zeros", _widen),
    reproducer=lambda: Problem(*correlation((1, 2, 4, 7), (2, 2, 3, 3), (1, 1, 1, 1), layout=NCHW)),
    source="NEFFTDigitReverseKernel.cpp: digit_reverse_kernel_axis_1",
    usual=True,
)
