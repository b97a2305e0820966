"""Where the 32-bit arithmetic of quantized convolutions gives out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated import options
from ..._generated.enums import ConvertPolicy, DataLayout, DataType, RoundingPolicy
from ..._values.data_types import STORAGE
from ..._values.scalars import QuantizationInfo
from ..convolutions import (
    BY_GEMM,
    DECONVOLUTIONS,
    DEPTHWISE,
    NCHW,
    NHWC,
    Convolution,
    activate,
    as_plain_convolution,
    of_convolution,
    steps_of,
)
from ..detours import as_f32, plain
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import AARCH64, Detour, Fault, Symptom, Where

_OVER_GEMM = (*BY_GEMM, "GEMMConv2d", *DECONVOLUTIONS)
_ALL = (*_OVER_GEMM, DEPTHWISE, "Conv3D", "DirectConvolutionLayer", "GEMMDeconvolutionLayer")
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
    sums = plain(steps, output)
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
) -> Problem:
    """A 1x1 convolution of two equal pixels, with a row of `w` for each filter."""
    scales = np.divide(gains if kinds[1] == "QSYMM8_PER_CHANNEL" else gains[0], 4).tolist()
    return Problem(
        holding([[[x, x]]], kinds[0], 4, layout=NHWC),
        holding(np.array(w)[:, None, None], kinds[1], scales, layout=NHWC),
        None if biases is None else holding(biases, "S32"),
        wanted([[[result, result]]], kinds[0], 1, layout=NHWC),
        steps_of(),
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
    Where(*_ALL, seen="20.08", fixed="24.11"),
    applies=_quantized(lambda conv: any(_LEAST_GAIN < gain < 1.0001e-5 for gain in conv.gains)),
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


def _reach(operand: Operand) -> int:
    limits, offset = np.iinfo(STORAGE[operand.data_type]), operand.quantization.uniform().offset
    return int(max(limits.max - offset, offset - limits.min))


def _room_for_bias(conv: Convolution) -> int:
    """The largest that cannot overflow. For a gain of 1 or more, ACL first shifts the sums left."""
    shift = max(int(np.frexp(max(conv.gains) * (1 + 1e-6))[1]), 0)
    return (2**31 - 1024 >> shift) - conv.terms * _reach(conv.input) * _reach(conv.weights)


Fault(
    "convolution-sums-overflow",
    "A quantized convolution's sums wrap around 32 bits when they are long, or requantized by a lot",
    Where(*_ALL, seen="20.08 24.11 52.3.0", backends="NE CL"),
    applies=_quantized(lambda conv: _room_for_bias(conv) < 0),
    remedy=_IN_F32,
    reproducer=lambda: _pixel([255] * 40000, [[255] * 40000], [2e-5], [255], kinds=("QASYMM8", "QASYMM8")),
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
    Where("Conv3D", seen="24.11 52.3.0"),
    applies=_quantized(lambda conv: min(conv.gains) < _LEAST_GAIN),
    remedy=Detour("it requantizes by 2^-32, which gives 0 too", of_convolution(_raise_scales)),
    reproducer=_faint_volume,
)
