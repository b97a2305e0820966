"""Where the 32-bit arithmetic of quantized convolutions gives out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._generated import options
from ..._generated.enums import DataLayout
from ..._values import build
from ..._values.info import MAX_BYTES
from ..convolutions import (
    BY_GEMM,
    DECONVOLUTIONS,
    DEPTHWISE,
    FUSING,
    WHOLE_NUMBERS,
    Convolution,
    as_plain_convolution,
    steps_of,
)
from ..products import LARGEST_SUM, LEAST_OLD_GAIN, NO_DOTPROD, largest_term
from ._vocabulary import *

_OVER_GEMM = (*BY_GEMM, "GEMMConv2d", *DECONVOLUTIONS)
_FAMILIES = (*_OVER_GEMM, DEPTHWISE, "Conv3D", "DirectConvolutionLayer", "GEMMDeconvolutionLayer")
_LEAST = [-128, *[0] * 7]
_SATURATING_GAIN = 512  # any sum but 0 then leaves 8 bits
_LEAST_GAIN = 1.01 * 2**-32  # no sum reaches half a step


def _quantized(condition: Callable[[Convolution], object]) -> Callable[[Convolution], object]:
    return lambda conv: conv.input.is_quantized and condition(conv)


def _sum_in_f32(conv: Convolution) -> None:
    """Whole numbers are exact in F32 up to 2^24, and beyond that they round and do not wrap."""
    if "Deconvolution" in conv.family:
        return as_plain_convolution(conv)
    input, sums = conv.input.in_steps().as_f32(), conv.output.plain()
    input.name = WHOLE_NUMBERS
    conv.afresh(input, conv.weights.in_steps().as_f32(), conv.biases and conv.biases.as_f32(), sums)
    gains = np.minimum(conv.gains, _SATURATING_GAIN)
    sums.times(gains[:, None, None] if sums.layout is NCHW else gains, sums).store(conv.output.in_steps())
    activate(conv.steps)


_IN_F32 = Detour("the sums are made and scaled in F32", _sum_in_f32)


def _pixel(
    x: Sequence[int],
    w: Any,
    gains: Sequence[float],
    result: Sequence[int],
    biases: Sequence[int] | None = None,
    kinds: tuple[str, str] = (INT8, "QSYMM8_PER_CHANNEL"),
    offset: int = 0,
    pixels: int = 2,
    **named: Any,
) -> Problem:
    """A 1x1 convolution of equal pixels, with a row of `w` for each filter."""
    scales = np.divide(gains if kinds[1] == "QSYMM8_PER_CHANNEL" else gains[0], 4).tolist()
    return Problem(
        given([[[x] * pixels]], kinds[0], 4, layout=NHWC),
        given(np.array(w)[:, None, None], kinds[1], scales, layout=NHWC),
        None if biases is None else given(biases, "S32"),
        expect([[[result] * pixels]], kinds[0], 1, offset, layout=NHWC),
        steps_of(),
        **named,
    )


Limit(
    "convolution-far-bound",
    "A quantized convolution wraps a bound of its fused RELU around, when that is over 2^31 steps away",
    on_cpu_and_cl(*FUSING),
    applies=lambda conv: has_far_bound(conv.option("act_info"), conv.output),
    remedy=BOUNDS_IN_RANGE,
    reproducer=lambda: _pixel([10], [[2]], [0.5], [10], offset=3, act_info=fused("BOUNDED_RELU", 1e30)),
    symptom=EITHER,
)

Limit(
    "convolution-mixed-signs",
    "A convolution needs weights of its QASYMM8 input's type, and reads QASYMM8_SIGNED ones as unsigned",
    before_24_11(*BY_GEMM),
    applies=lambda input, weights: (
        input.data_type is DataType.QASYMM8 and weights.data_type is DataType.QASYMM8_SIGNED
    ),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10, 20], [[-1, 2]], [0.5], [15], kinds=(UINT8, INT8)),
)

Limit(
    "convolution-small-gain",
    "A quantized convolution takes a requantizing factor below 1e-5 for 0, by design",
    before_24_11(*_FAMILIES),
    applies=_quantized(lambda conv: any(_LEAST_GAIN < gain < LEAST_OLD_GAIN for gain in conv.gains)),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10], [[1], [2]], [1e-7, 0.5], [100, 10], [10**9, 0]),
)

Limit(
    "convolution-gain-above-one",
    "A quantized NHWC convolution refuses to requantize by 1 or more",
    before_24_11(*_OVER_GEMM, needs=[AARCH64]),
    applies=_quantized(lambda conv: conv.input.layout is NHWC and max(conv.gains) > 1 - 1e-6),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10], [[1], [2]], [2, 0.5], [20, 10]),
    symptom=EITHER,
)


def _room_for_bias(conv: Convolution) -> int:
    """The largest that cannot overflow. For a gain of 1 or more, ACL first shifts the sums left."""
    shift = max(int(np.frexp(max(conv.gains) * (1 + 1e-6))[1]), 0)
    return (LARGEST_SUM >> shift) - conv.terms * largest_term(conv.input, conv.weights)


Limit(
    "convolution-sums-overflow",
    "A quantized convolution sums in 32 bits, which long sums or a large requantizing factor exceed",
    on_cpu_and_cl(*_FAMILIES),
    applies=_quantized(lambda conv: _room_for_bias(conv) < 0),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([255] * 40000, [[255] * 40000], [2e-5], [255], kinds=(UINT8, UINT8)),
)


def _has_no_a55() -> bool:
    cpu = options.CPUInfo()
    return all(cpu.get_cpu_model(core).name != "A55r1" for core in range(cpu.get_cpu_num()))


def _is_narrow(conv: Convolution) -> bool:
    """On an A55, ACL's estimates favour the kernel without dotprod for up to four filters. 20.08's do not.

    Any CPU gets the remedy, as an export may be run on an A55.
    """
    return conv.output.dim("C") <= 4 and AARCH64.is_met() and build.RELEASE != (20, 8)


def _may_square_the_least(conv: Convolution) -> bool:
    """The kernel adds products that are eight apart in 16 bits. An unsigned input is made signed for it."""
    is_by_gemm = conv.steps.backend == "NE" and conv.family in _OVER_GEMM
    if not (is_by_gemm and conv.weights.is_signed and conv.terms > 8):
        return False
    return _is_narrow(conv) or conv.steps.meets(NO_DOTPROD)


def _fits_in_f32(conv: Convolution) -> bool:
    counts = [conv.input.count, conv.weights.count, conv.output.count]
    if conv.family in DECONVOLUTIONS or (conv.family in _OVER_GEMM and not conv.can_do_without_unfolding):
        counts.append(conv.unfolded)
    return 4 * max(counts) <= MAX_BYTES


def _sum_in_f32_if_need_be(steps: Steps, conv: Convolution) -> None:
    """One branch serves both of the faults that depend on values."""
    ranges = [conv.weights.within(127)] if _may_square_the_least(conv) else []
    if conv.biases:
        ranges.append(conv.biases.within(_room_for_bias(conv)))
    if _fits_in_f32(conv):
        return steps.native_if(*ranges, otherwise=lambda: _sum_in_f32(conv))
    for tensor, low, high, *_ in ranges:
        steps.check_range(tensor, low, high, f"keep it within ±{high}, or split the batch or the image")


_IN_F32_IF_NEED_BE = Detour(
    "the values are checked once, and if need be the sums are made and scaled in F32",
    _sum_in_f32_if_need_be,
    refuses=True,
)

Defect(
    "convolution-least-squared",
    "A quantized convolution overflows 16 bits when it adds two products of -128 by -128",
    Where(*_OVER_GEMM, seen="20.08 24.11", needs=[NO_DOTPROD]),
    applies=_quantized(_may_square_the_least),
    remedy=_IN_F32_IF_NEED_BE,
    reproducer=lambda: _pixel(_LEAST * 2, [_LEAST * 2] * 5, [1 / 512] * 5, [64] * 5),
    source="erratum COMPMID-7109",
)

Defect(
    "convolution-least-squared-narrow",
    "Even with dotprod, a convolution of a few filters overflows on two products of -128 by -128",
    Where(
        *_OVER_GEMM,
        seen="24.11",
        absent="20.08",
        needs=[AARCH64],
        hidden_by=Need("no Cortex-A55", _has_no_a55),
    ),
    applies=_quantized(lambda conv: _is_narrow(conv) and _may_square_the_least(conv)),
    remedy=_IN_F32_IF_NEED_BE,
    reproducer=lambda: _pixel(_LEAST * 128, [_LEAST * 128], [2**-15], [64], pixels=32),
    source="erratum COMPMID-7109",
)

Limit(
    "convolution-bias-overflow",
    "A quantized convolution adds its bias in 32 bits, so the total must fit",
    on_cpu_and_cl(*_FAMILIES),
    applies=_quantized(lambda conv: conv.biases and not _may_square_the_least(conv)),
    remedy=_IN_F32_IF_NEED_BE,
    reproducer=lambda: _pixel([100], [[100], [-100]], [1e-3, 1e-3], [127, -128], [2**31 - 1, -(2**31)]),
)


def _raise_scales(conv: Convolution, weights: Term) -> None:
    pairs = zip(weights.quantization.scale(), conv.gains, strict=True)
    scales = [scale * max(_LEAST_GAIN / gain, 1) for scale, gain in pairs]
    per_channel = weights.data_type is DataType.QSYMM8_PER_CHANNEL
    conv.native(
        weights=weights.typed(weights.data_type, *([scales] if per_channel else [scales[0], weights.offset]))
    )


def _faint_volume() -> Problem:
    info = newer(options, "Conv3dInfo")()
    x, w = (
        given(np.full((1, 1, 1, size, 2), 100), UINT8, scale, layout=DataLayout.NDHWC)
        for size, scale in ((1, 1), (2, 1e-12))
    )
    return Problem(x, w, None, expect(0 * x.real, x), info)


Limit(
    "convolution-vanishing-gain",
    "A quantized convolution requantizes by a 32-bit shift, so a factor below 2^-32 is out of range",
    since_24_11("Conv3D", *_OVER_GEMM, DEPTHWISE, needs=[AARCH64]),
    applies=_quantized(lambda conv: min(conv.gains) < _LEAST_GAIN),
    remedy=Detour("it requantizes by 2^-32, which gives 0 too", _raise_scales),
    reproducer=_faint_volume,
)
