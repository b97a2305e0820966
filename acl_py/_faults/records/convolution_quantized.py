"""Where the 32-bit arithmetic of quantized convolutions gives out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated import options
from ..._generated.enums import ConvertPolicy, DataLayout, DataType, RoundingPolicy
from ..._values import build
from ..._values.info import MAX_BYTES
from ..._values.scalars import QuantizationInfo
from ..convolutions import (
    BY_GEMM,
    DECONVOLUTIONS,
    DEPTHWISE,
    FUSING,
    NCHW,
    NHWC,
    WHOLE_NUMBERS,
    Convolution,
    activate,
    as_plain_convolution,
    fused,
    of_convolution,
    steps_of,
)
from ..detours import as_f32, plain
from ..planner import Steps
from ..problem import Problem, Unsupported, holding, wanted
from ..products import LARGEST_SUM, LEAST_OLD_GAIN, NO_DOTPROD, is_signed, largest_term, test_within
from ..record import AARCH64, ALL, Detour, Fault, Need, Symptom, Where

_OVER_GEMM = (*BY_GEMM, "GEMMConv2d", *DECONVOLUTIONS)
_FAMILIES = (*_OVER_GEMM, DEPTHWISE, "Conv3D", "DirectConvolutionLayer", "GEMMDeconvolutionLayer")
_SATURATING_GAIN = 512  # any sum but 0 then leaves 8 bits
_LEAST_GAIN = 1.01 * 2**-32  # no sum reaches half a step


def _quantized(condition: Callable[[Convolution], object]) -> Callable[[Steps], object]:
    return of_convolution(lambda conv: conv.input.is_quantized and condition(conv))


def _counting_steps(operand: Operand) -> Operand:
    """The same bytes, with a scale of 1."""
    kind = operand.data_type if operand.data_type is DataType.QASYMM8 else DataType.QASYMM8_SIGNED
    return operand.view(
        data_type=kind, quantization=QuantizationInfo(1, operand.quantization.uniform().offset)
    )


def _in_f32(conv: Convolution) -> None:
    """Whole numbers are exact in F32 up to 2^24, and beyond that they round and do not wrap."""
    if "Deconvolution" in conv.family:
        as_plain_convolution(conv)
        return
    steps, output = conv.steps, conv.output
    input, weights = (as_f32(steps, _counting_steps(one)) for one in (conv.input, conv.weights))
    input.name, sums = WHOLE_NUMBERS, plain(steps, output)
    conv.afresh(input, weights, conv.biases and as_f32(steps, conv.biases), sums)
    gains = np.minimum(conv.gains, _SATURATING_GAIN).reshape(-1, *[1, 1] * (output.layout is NCHW))
    factors = steps.constant(gains, sums)
    steps.layer(
        "PixelWiseMultiplication", sums, factors, sums, 1, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    )
    steps.layer("QuantizationLayer", sums, _counting_steps(output))
    activate(conv)


_IN_F32 = Detour("the sums are made and scaled in F32", of_convolution(_in_f32))


def _pixel(
    x: Sequence[int],
    w: Any,
    gains: Sequence[float],
    result: Sequence[int],
    biases: Sequence[int] | None = None,
    kinds: tuple[str, str] = ("QASYMM8_SIGNED", "QSYMM8_PER_CHANNEL"),
    offset: int = 0,
    **named: Any,
) -> Problem:
    """A 1x1 convolution of two equal pixels, with a row of `w` for each filter."""
    scales = np.divide(gains if kinds[1] == "QSYMM8_PER_CHANNEL" else gains[0], 4).tolist()
    return Problem(
        holding([[[x, x]]], kinds[0], 4, layout=NHWC),
        holding(np.array(w)[:, None, None], kinds[1], scales, layout=NHWC),
        None if biases is None else holding(biases, "S32"),
        wanted([[[result, result]]], kinds[0], 1, offset, layout=NHWC),
        steps_of(),
        **named,
    )


def _has_far_bound(conv: Convolution) -> bool:
    info, scale = conv.option("act_info"), conv.output.quantization.uniform().scale
    return "BOUNDED" in conv.activation and max(abs(info.a()), abs(info.b())) > 2**30 * scale


def _bring_bounds_near(conv: Convolution) -> None:
    info, step = conv.option("act_info"), conv.output.quantization.uniform().scale
    a, b = np.clip([info.a(), info.b()], [-300 * step, -301 * step], [301 * step, 300 * step]).tolist()
    conv.native(act_info=fused(conv.activation, a, b))


Fault(
    "convolution-far-bound",
    "A quantized convolution wraps a bound of its fused RELU around, when that is over 2^31 steps away",
    Where(*FUSING, seen=ALL, backends="NE CL"),
    applies=_quantized(_has_far_bound),
    remedy=Detour("the bound is moved to just outside the type's range", of_convolution(_bring_bounds_near)),
    reproducer=lambda: _pixel([10], [[2]], [0.5], [13], offset=3, act_info=fused("BOUNDED_RELU", 1e30)),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "convolution-mixed-signs",
    "A convolution reads the QASYMM8_SIGNED weights of a QASYMM8 input as unsigned",
    Where(*BY_GEMM, seen="20.08", fixed="24.11"),
    applies=lambda input, weights: (
        input.data_type is DataType.QASYMM8 and weights.data_type is DataType.QASYMM8_SIGNED
    ),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10, 20], [[-1, 2]], [0.5], [15], kinds=("QASYMM8", "QASYMM8_SIGNED")),
)

Fault(
    "convolution-small-gain",
    "A quantized convolution takes a channel's sums for 0 when it requantizes them by less than 1e-5",
    Where(*_FAMILIES, seen="20.08", fixed="24.11"),
    applies=_quantized(lambda conv: any(_LEAST_GAIN < gain < LEAST_OLD_GAIN for gain in conv.gains)),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10], [[1], [2]], [1e-7, 0.5], [100, 10], [10**9, 0]),
)

Fault(
    "convolution-gain-above-one",
    "A quantized NHWC convolution refuses to requantize by 1 or more",
    Where(*_OVER_GEMM, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=_quantized(lambda conv: conv.input.layout is NHWC and max(conv.gains) > 1 - 1e-6),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([10], [[1], [2]], [2, 0.5], [20, 10]),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _room_for_bias(conv: Convolution) -> int:
    """The largest that cannot overflow. For a gain of 1 or more, ACL first shifts the sums left."""
    shift = max(int(np.frexp(max(conv.gains) * (1 + 1e-6))[1]), 0)
    return (LARGEST_SUM >> shift) - conv.terms * largest_term(conv.input, conv.weights)


Fault(
    "convolution-sums-overflow",
    "A quantized convolution's sums wrap around 32 bits when they are long, or requantized by a lot",
    Where(*_FAMILIES, seen=ALL, backends="NE CL"),
    applies=_quantized(lambda conv: _room_for_bias(conv) < 0),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([255] * 40000, [[255] * 40000], [2e-5], [255], kinds=("QASYMM8", "QASYMM8")),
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
    if not (is_by_gemm and is_signed(conv.weights) and conv.terms > 8):
        return False
    return _is_narrow(conv) or conv.steps.meets(NO_DOTPROD)


def _fits_in_f32(conv: Convolution) -> bool:
    counts = [conv.input.count, conv.weights.count, conv.output.count]
    if conv.family in DECONVOLUTIONS or (conv.family in _OVER_GEMM and not conv.can_do_without_unfolding):
        counts.append(conv.unfolded)
    return 4 * max(counts) <= MAX_BYTES


def _in_f32_if_need_be(conv: Convolution) -> None:
    """One branch serves both of the faults that depend on values."""
    steps, limits = conv.steps, [(conv.weights, 127)] * _may_square_the_least(conv)
    limits += [(conv.biases, _room_for_bias(conv))] if conv.biases else []
    if not _fits_in_f32(conv):
        for operand, limit in limits:
            steps.check_range(
                operand, -limit, limit, f"keep it within ±{limit}, or split the batch or the image"
            )
        return
    test = test_within(steps, *limits[0])
    for operand, limit in limits[1:]:
        with steps.when(test, True):
            test = test_within(steps, operand, limit)
    with steps.when(test, True):
        conv.native()
    with steps.when(test, False):
        _in_f32(conv)


_IN_F32_IF_NEED_BE = Detour(
    "the values are checked once, and if need be the sums are made and scaled in F32",
    of_convolution(_in_f32_if_need_be),
    refuses=True,
)

Fault(
    "convolution-least-squared",
    "A quantized convolution overflows 16 bits when it adds two products of -128 by -128",
    Where(*_OVER_GEMM, seen="20.08 24.11", needs=[NO_DOTPROD]),
    applies=_quantized(_may_square_the_least),
    remedy=_IN_F32_IF_NEED_BE,
    reproducer=lambda: _pixel([-128, *[0] * 7] * 2, [[-128, *[0] * 7] * 2], [1 / 512], [64]),
)


def _one_filter_of_the_least() -> Problem:
    row = [-128, *[0] * 7] * 128
    return Problem(
        holding([[[row] * 32]], "QASYMM8_SIGNED", 1, layout=NHWC),
        holding([[[row]]], "QSYMM8_PER_CHANNEL", [1], layout=NHWC),
        None,
        wanted([[[[64]] * 32]], "QASYMM8_SIGNED", 2**15, layout=NHWC),
        steps_of(),
    )


Fault(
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
    reproducer=_one_filter_of_the_least,
)

Fault(
    "convolution-bias-overflow",
    "A quantized convolution wraps around when a sum and its bias leave 32 bits",
    Where(*_FAMILIES, seen=ALL, backends="NE CL"),
    applies=_quantized(lambda conv: conv.biases and not _may_square_the_least(conv)),
    remedy=_IN_F32_IF_NEED_BE,
    reproducer=lambda: _pixel([100], [[100], [-100]], [1e-3, 1e-3], [127, -128], [2**31 - 1, -(2**31)]),
)


def _raise_scales(conv: Convolution) -> None:
    weights = conv.weights.quantization
    scales = [
        scale * max(_LEAST_GAIN / gain, 1) for scale, gain in zip(weights.scale(), conv.gains, strict=True)
    ]
    per_channel = conv.weights.data_type is DataType.QSYMM8_PER_CHANNEL
    raised = (
        QuantizationInfo(scales) if per_channel else QuantizationInfo(scales[0], weights.uniform().offset)
    )
    conv.native(weights=conv.weights.view(quantization=raised))


def _faint_volume() -> Problem:
    if not hasattr(options, "Conv3dInfo"):
        raise Unsupported("this ACL has no NEConv3D")
    layout = DataLayout.NDHWC
    return Problem(
        holding(np.full((1, 1, 1, 1, 2), 100), "QASYMM8", 1, layout=layout),
        holding(np.full((1, 1, 1, 2, 2), 100), "QASYMM8", 1e-12, layout=layout),
        None,
        wanted(np.zeros((1, 1, 1, 1, 2)), "QASYMM8", 1, layout=layout),
        options.Conv3dInfo(),
    )


Fault(
    "convolution-vanishing-gain",
    "A quantized convolution shifts by more than 31 bits when it requantizes by less than 2^-32",
    Where("Conv3D", *_OVER_GEMM, DEPTHWISE, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=_quantized(lambda conv: min(conv.gains) < _LEAST_GAIN),
    remedy=Detour("it requantizes by 2^-32, which gives 0 too", of_convolution(_raise_scales)),
    reproducer=_faint_volume,
)
