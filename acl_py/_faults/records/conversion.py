"""Conversions between data types."""

from __future__ import annotations

import math

import numpy as np

from ..._rules._common import QUANTIZED_8
from ._vocabulary import *

_CASTS, _QUANTIZE = ("Cast", "DepthConvertLayer"), "QuantizationLayer"


_NO_NAN = refusing("a NaN", -math.inf, math.inf, "no integer stands for NaN, so replace it first", "input")
Limit(
    "cast-nan",
    "A cast to an integer type turns NaN into a number",
    on_cpu_and_cl(*_CASTS),
    applies=lambda input, output: input.is_float and not output.is_float,
    remedy=_NO_NAN,
    reproducer=lambda: Problem(given([np.nan] * 2), expect([-1, 1], "S32"), SATURATE),  # nothing is right
)


def _cast_through_s32(steps: Steps, output: Term) -> None:
    steps.native(output=(whole := output.plain(DataType.S32)))
    whole.layer("Cast", SATURATE, into=output)


_THROUGH_S32 = Detour("it goes through S32", _cast_through_s32)

Precision(
    "cast-tail-rounding",
    "A cast from a float to 8 bits rounds the end of a row and truncates the rest, one step apart",
    before_24_11(*_CASTS),
    applies=lambda input, output: input.is_float and output.spec.element_size == 1 and input.dim(0) % 16,
    remedy=_THROUGH_S32,
    reproducer=lambda: Problem(given([2.75] * 17), expect([2] * 17, "U8"), SATURATE),
)

Defect(
    "cast-signed-rows",
    "A cast from QASYMM8_SIGNED to F32 loads every vector from the start of its row",
    before_24_11(*_CASTS),
    applies=lambda input, output: (
        input.data_type is DataType.QASYMM8_SIGNED and output.is_f32 and input.dim(0) >= 32
    ),
    remedy=_THROUGH_S32,
    reproducer=lambda: Problem(given(range(32), INT8, 1), expect(range(32)), SATURATE),
    source="NEDepthConvertLayerKernel.cpp: run",
    usual=True,
)

Limit(
    "quantize-qsymm8",
    "QuantizationLayer does not list QSYMM8: it refuses it, or gets only the end of a row right",
    on_cpu_and_cl(_QUANTIZE),
    applies=lambda output: output.data_type is DataType.QSYMM8,
    remedy=retyping(DataType.QASYMM8_SIGNED, "output"),
    reproducer=lambda: Problem(given([3] * 16), expect([3] * 16, "QSYMM8", 0.5)),
    symptom=EITHER,
)

FROM_F32 = viewing("the input goes to F32 first", Term.as_f32, "input")

Limit(
    "quantize-again-precision",
    "Requantizing works in F32 and 32 bits, which does not reach steps a million times finer",
    on_cpu_and_cl(_QUANTIZE),
    applies=lambda input, output: input.data_type in QUANTIZED_8 and input.reach > 2**20 * output.scale,
    remedy=FROM_F32,
    reproducer=lambda: Problem(given([100, 200] * 9, UINT8, 1, 100), expect([0, 100] * 9, UINT8, 1e-8, 3)),
)

Precision(
    "quantize-again-offset",
    "Requantizing truncates the new offset, which with the rounding adds up to two steps",
    before_24_11(_QUANTIZE),
    applies=lambda input: input.data_type in QUANTIZED_8,
    remedy=FROM_F32,
    reproducer=lambda: Problem(given([3] * 16, INT8, 0.03, -10), expect([0.39] * 16, INT8, 0.02)),
)


def _saturate(steps: Steps, input: Term, output: Term) -> None:
    limit = min(2**30 * output.scale, LARGEST_F32)

    def detour() -> None:
        steps.follow(_NO_NAN)
        steps.native(input=input.as_f32().clamped(-limit, limit))

    steps.native_if(input.within(limit), otherwise=detour)


Limit(
    "quantize-overflow",
    "QuantizationLayer rounds through 32 bits, so values from 2^31 steps, inf and NaN are unspecified",
    on_cpu_and_cl(_QUANTIZE),
    applies=lambda input: input.is_float,
    remedy=Detour("a run with such values clamps them first; NaN is refused", _saturate, refuses=True),
    reproducer=lambda: Problem(
        given([-LARGEST_F32, -np.inf, np.inf] * 6), expect([-99, -99, 99] * 6, INT8, 0.05, 3)
    ),
)
