"""Conversions between data types."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataType
from ..._rules._common import QUANTIZED_8
from ..._values.build import IS_ARMHF
from ..._values.data_types import LARGEST_F32
from ..detours import activated, as_f32, plain
from ..formulas import in_steps, reach
from ..lanes import alike, has_tail, in_whole_vectors, unless_within
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Symptom, Where

_FLOATS = (DataType.F32, DataType.F16)
_CASTS, _QUANTIZE = ("Cast", "DepthConvertLayer"), "QuantizationLayer"
_INT8 = "QASYMM8_SIGNED"
SATURATE = ConvertPolicy.SATURATE


def _refuse_nan(steps: Steps, input: Operand) -> None:
    steps.check_range(input, -math.inf, math.inf, "no integer stands for NaN, so replace it first")


Fault(
    "cast-nan",
    "A cast to an integer type turns NaN into a number",
    Where(*_CASTS, seen=ALL, backends="NE CL"),
    applies=lambda input, output: input.data_type in _FLOATS and output.data_type not in _FLOATS,
    remedy=Detour("NaN is refused", _refuse_nan, refuses=True),
    reproducer=lambda: Problem(holding([np.nan] * 2), wanted([-1, 1], "S32"), SATURATE),  # nothing is right
)


def _cast_through_s32(steps: Steps, output: Operand) -> None:
    steps.native(output=(whole := plain(steps, output, DataType.S32)))
    steps.layer("Cast", whole, output, SATURATE)


_THROUGH_S32 = Detour("it goes through S32", _cast_through_s32)

Fault(
    "cast-tail-rounding",
    "A cast from a float to 8 bits rounds the end of a row, and truncates the rest",
    Where(*_CASTS, seen="20.08", fixed="24.11"),
    applies=lambda input, output: (
        input.data_type in _FLOATS and output.spec.element_size == 1 and has_tail(input)
    ),
    remedy=_THROUGH_S32,
    reproducer=lambda: Problem(holding([2.75] * 17), wanted([2] * 17, "U8"), SATURATE),
)

Fault(
    "cast-signed-rows",
    "A cast from QASYMM8_SIGNED to F32 stores every vector at the start of its row",
    Where(*_CASTS, seen="20.08", fixed="24.11"),
    applies=lambda input, output: (
        input.data_type is DataType.QASYMM8_SIGNED and output.data_type is DataType.F32 and input.dim(0) >= 32
    ),
    remedy=_THROUGH_S32,
    reproducer=lambda: Problem(holding(range(32), _INT8, 1), wanted(range(32)), SATURATE),
)

Fault(
    "quantize-qsymm8",
    "QuantizationLayer refuses QSYMM8, or gets only the end of a row right",
    Where(_QUANTIZE, seen=ALL, backends="NE CL"),
    applies=lambda output: output.data_type is DataType.QSYMM8,
    remedy=Detour(
        "the same bytes are written as QASYMM8_SIGNED",
        lambda steps, output: steps.native(output=output.view(data_type=DataType.QASYMM8_SIGNED)),
    ),
    reproducer=lambda: Problem(holding([3] * 16), wanted([6] * 16, "QSYMM8", 0.5)),
    symptom=Symptom.REFUSED | Symptom.WRONG,
)

FROM_F32 = Detour(
    "the input goes to F32 first", lambda steps, input: steps.native(input=as_f32(steps, input))
)

Fault(
    "quantize-again-precision",
    "Requantizing to far finer steps loses the offset, or wraps",
    Where(_QUANTIZE, seen=ALL, backends="NE CL"),
    applies=lambda input, output: input.data_type in QUANTIZED_8 and in_steps(reach(input), output) > 2**20,
    remedy=FROM_F32,
    reproducer=lambda: Problem(
        holding([100, 200] * 9, "QASYMM8", 1, 100), wanted([3, 255] * 9, "QASYMM8", 1e-8, 3)
    ),
)

Fault(
    "quantize-again-offset",
    "Requantizing truncates the new offset, and can be two steps off",
    Where(_QUANTIZE, seen="20.08", fixed="24.11"),
    applies=lambda input: input.data_type in QUANTIZED_8,
    remedy=FROM_F32,
    reproducer=lambda: Problem(holding([-7] * 17, _INT8, 1, -7), wanted([5] * 17, _INT8, 8, 5, atol=0)),
)


def _saturate(steps: Steps, input: Operand, output: Operand) -> None:
    limit = min(2**30 * output.quantization.uniform().scale, LARGEST_F32)

    def detour() -> None:
        _refuse_nan(steps, input)
        steps.native(input=activated(steps, as_f32(steps, input), "LU_BOUNDED_RELU", limit, -limit))

    unless_within(steps, detour, (input, -limit, limit))


Fault(
    "quantize-overflow",
    "QuantizationLayer wraps inf and values from 2^31 steps, and turns NaN into a number",
    Where(_QUANTIZE, seen=ALL, backends="NE CL"),
    applies=lambda input: input.data_type in _FLOATS,
    remedy=Detour("a run with such values clamps them first; NaN is refused", _saturate, refuses=True),
    reproducer=lambda: Problem(
        holding([-LARGEST_F32, -np.inf, np.inf] * 6), wanted([-128, -128, 127] * 6, _INT8, 0.05, 3)
    ),
)


def _rounds_tail_otherwise(input: Operand, output: Operand) -> bool:
    """The vector code multiplies by the scale's reciprocal, where the scalar code divides."""
    after = output.quantization.uniform()
    if input.is_quantized:
        return input.quantization.uniform().scale != after.scale
    return math.frexp(after.scale)[0] != 0.5 or after.offset != 0


def _near_a_step() -> Problem:
    value = 1.3 if IS_ARMHF else 1.55  # a 32-bit ACL truncates
    return Problem(holding([value] * 17), alike(wanted([value * 10] * 17, _INT8, 0.1)))


Fault(
    "quantize-tail-rounding",
    "QuantizationLayer rounds the end of a row, or of a thread's share, in another way",
    Where(_QUANTIZE, seen=ALL),
    applies=_rounds_tail_otherwise,
    remedy=Detour(
        "it runs as whole vectors",
        lambda steps, input, output: in_whole_vectors(steps, input=input, output=output),
    ),
    reproducer=_near_a_step,
)
