"""CL's own faults in the element-wise layers.

A borrowed reproducer is wrapped in a lambda, as a record's topic is the file of its reproducer.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, ConvertPolicy, DataType, RoundingPolicy
from ..._generated.options import ActivationLayerInfo
from ..._rules._common import QUANTIZED_8
from ..._values.data_types import FLOATS
from .. import formulas
from ..detours import activated, plain, through_f32
from ..formulas import Term
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Apart, Detour, Fault, Symptom, Where
from .activation import (
    IN_F32,
    activation,
    finer_bounds,
    is_one_of,
    is_soft_relu,
    large_soft_relu,
    misrounds_bounds,
)
from .arithmetic import PAIR_IN_F32, large_f16_product, scales_f16
from .binary import EXTREMES, nan_on_either_side
from .conversion import FROM_F32

S16, S32 = DataType.S16, DataType.S32
SATURATE = ConvertPolicy.SATURATE
_RELUS = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU", "LEAKY_RELU")
_FUSING = (
    "ArithmeticAddition",
    "ArithmeticDivision",
    "ArithmeticSubtraction",
    "ComplexPixelWiseMultiplication",
    "ElementwisePower",
    "ElementwiseSquaredDiff",
    "PixelWiseMultiplication",
    *EXTREMES,
)
_UNARY = (
    "NegLayer",
    "AbsLayer",
    "ExpLayer",
    "LogLayer",
    "RoundLayer",
    "RsqrtLayer",
    "SinLayer",
    "LogicalNot",
)


def _on_cl(*families: str) -> Where:
    return Where(*families, seen="24.11", backends="CL")


def _swish(steps: Steps, input: Operand, output: Operand, info: ActivationLayerInfo) -> None:
    formulas.write(steps, output, lambda x: x * x.linear(info.a()).activation("LOGISTIC"), input)


Fault(
    "activation-cl-swish",
    "CLActivationLayer accepts SWISH, for which it has no kernel",
    _on_cl("ActivationLayer"),
    applies=lambda input, info: not input.is_quantized and is_one_of(info, "SWISH"),
    remedy=Detour("it is built from other layers", _swish),
    reproducer=lambda: activation(holding([0, 1]), wanted([0, 0.731059]), "SWISH", 1),
    symptom=Symptom.REFUSED | Symptom.WRONG,
)

Fault(
    "activation-cl-quantized-gelu",
    "CLActivationLayer has no GELU for 8-bit types",
    _on_cl("ActivationLayer"),
    applies=lambda input, info: input.data_type in QUANTIZED_8 and is_one_of(info, "GELU"),
    remedy=IN_F32,
    reproducer=lambda: activation(holding([100], "QASYMM8", 0.01), wanted([84], "QASYMM8", 0.01), "GELU"),
    symptom=Symptom.REFUSED,
)

Fault(
    "activation-cl-soft-relu",
    "CLActivationLayer's SOFT_RELU overflows, and loses small results",
    _on_cl("ActivationLayer"),
    applies=is_soft_relu,
    remedy=Detour(
        "it is built from other layers",
        lambda steps, input, output: formulas.write(steps, output, formulas.soft_relu, input),
    ),
    reproducer=lambda: large_soft_relu(),
)

Fault(
    "activation-cl-quantized-bounds",
    "CLActivationLayer rounds the bounds of a quantized RELU to the input's steps",
    _on_cl("ActivationLayer"),
    applies=misrounds_bounds,
    remedy=IN_F32,
    reproducer=lambda: finer_bounds(),
)


def _activate_after(steps: Steps, output: Operand, act_info: ActivationLayerInfo) -> None:
    steps.native(output=(result := steps.temporary(output)), act_info=ActivationLayerInfo())
    parts: dict[str, Any] = {
        "channels": 1,
        "shape": (output.dim(0) * output.spec.channels, *output.shape[1:]),
    }
    steps.layer("ActivationLayer", result.view(**parts), output.view(**parts), act_info)


Fault(
    "arithmetic-cl-fused-activation",
    "In CL's arithmetic a fused SOFT_RELU overflows, SWISH does not compile, and a RELU drops NaN",
    _on_cl(*_FUSING),
    applies=lambda output, act_info: (
        output.data_type in FLOATS and is_one_of(act_info, "SOFT_RELU", "SWISH", *_RELUS)
    ),
    remedy=Detour("the activation is a step of its own", _activate_after),
    reproducer=lambda: Problem(
        holding([50]),
        holding([50]),
        wanted([100]),
        SATURATE,
        ActivationLayerInfo(ActivationFunction.SOFT_RELU),
    ),
)


def _restore_nan(steps: Steps, source: Term, result: Operand, output: Operand) -> None:
    """With no check of the values, for which the host would have to wait."""
    is_number = source.layer("Equal", source)
    steps.layer("Select", is_number.operand, result, source.operand, output)


def _activate_with_nan(steps: Steps, input: Operand, output: Operand) -> None:
    steps.native(output=(result := steps.temporary(output)))
    _restore_nan(steps, Term(steps, input), result, output)


Fault(
    "activation-cl-relu-nan",
    "CLActivationLayer's RELU family turns NaN into a number",
    _on_cl("ActivationLayer"),
    applies=lambda input, info: not input.is_quantized and is_one_of(info, *_RELUS),
    remedy=Detour("the input's NaNs are selected into the result", _activate_with_nan),
    reproducer=lambda: activation(holding([np.nan, -1, 2]), wanted([np.nan, 0, 2]), "RELU"),
)


def _pick_with_nan(steps: Steps, input1: Operand, input2: Operand, output: Operand) -> None:
    steps.native(output=(result := steps.temporary(output)))
    _restore_nan(steps, abs(Term(steps, input1)) + abs(Term(steps, input2)), result, output)


Fault(
    "extreme-cl-nan",
    "CLElementwiseMax and CLElementwiseMin drop NaN",
    _on_cl(*EXTREMES),
    applies=lambda output: output.data_type in FLOATS,
    remedy=Detour("the inputs' NaNs are selected into the result", _pick_with_nan),
    reproducer=lambda: nan_on_either_side(),
)


def _shifts_integers(input1: Operand, input2: Operand, scale: float, rounding: RoundingPolicy) -> bool:
    kinds = {input1.data_type, input2.data_type}
    is_shift = math.frexp(scale)[0] == 0.5 and 2**-15 <= scale < 1 and kinds <= {DataType.U8, S16, S32}
    return is_shift and (kinds != {DataType.U8} or rounding is not RoundingPolicy.TO_ZERO)


def _divide_product(
    steps: Steps,
    input1: Operand,
    output: Operand,
    scale: float,
    policy: ConvertPolicy,
    rounding: RoundingPolicy,
) -> None:
    if rounding is not RoundingPolicy.TO_ZERO:
        steps.refuse("the rounding must be TO_ZERO")
    if input1.data_type is S32:
        steps.refuse("for S32 use a scale of 1, and CLArithmeticDivision")
    steps.native(output=(exact := plain(steps, output, S32)), scale=1.0)
    steps.layer("ArithmeticDivision", exact, steps.constant(np.array([1 / scale]), exact), exact)
    steps.layer("Cast", exact, output, policy)


Fault(
    "multiply-cl-shift",
    "At a scale of 1/2^n, CLPixelWiseMultiplication rounds integers down whatever the policy",
    _on_cl("PixelWiseMultiplication"),
    applies=_shifts_integers,
    remedy=Detour(
        "the S32 product is divided; S32 and other roundings are refused", _divide_product, refuses=True
    ),
    reproducer=lambda: Problem(
        holding([-3], "S16"), holding([1], "S16"), wanted([-1], "S16"), 0.5, SATURATE, RoundingPolicy.TO_ZERO
    ),
)

Fault(
    "multiply-cl-f16-overflow",
    "An F16 CLPixelWiseMultiplication overflows before it applies the scale",
    _on_cl("PixelWiseMultiplication"),
    applies=scales_f16,
    remedy=PAIR_IN_F32,
    reproducer=lambda: large_f16_product(),
)

Fault(
    "log-cl-f16",
    "CLLogLayer's F16 kernel makes Mesa's compiler abort",
    _on_cl("LogLayer"),
    applies=lambda input: input.data_type is DataType.F16,
    remedy=IN_F32,
    reproducer=lambda: Problem(holding([1, 2], "F16"), wanted([0, 0.6931], "F16")),
)


def _negated_in_place() -> Problem:
    values = np.ones(4 * 1024 + 1, np.float32)
    both = dataclasses.replace(wanted(-values), values=values)
    return Problem(both, both)


Fault(
    "unary-cl-in-place",
    "In CL's unary layers a row's last vector overlaps the one before, so in place it maps values twice",
    _on_cl(*_UNARY),
    applies=lambda input: input.dim(0) * input.spec.element_size % 16,
    remedy=Apart(),
    reproducer=_negated_in_place,
)

Fault(
    "quantize-cl-f16",
    "CLQuantizationLayer rounds the scale and the quotient to F16",
    _on_cl("QuantizationLayer"),
    applies=lambda input: input.data_type is DataType.F16,
    remedy=FROM_F32,
    reproducer=lambda: Problem(holding([3] * 8, "F16"), wanted([42857] * 8, "QASYMM16", 7e-5)),
)


def _is_inexact(output: Operand, start: float, step: float | None) -> bool:
    is_cut = any(np.float32(f"{value:f}") != np.float32(value) for value in (start, step or 1))
    return output.data_type is DataType.F16 or (output.data_type is DataType.F32 and is_cut)


def _scale_a_count(steps: Steps, output: Operand, start: float, step: float | None) -> None:
    steps.native(output=(count := plain(steps, output)), start=0.0, end=float(output.count), step=1.0)
    with through_f32(steps, output) as result:
        activated(steps, count, "LINEAR", step or 1, start, into=result)


Fault(
    "range-cl-precision",
    "CLRange keeps six decimals of the start and the step, and counts F16 in F16",
    _on_cl("Range"),
    applies=_is_inexact,
    remedy=Detour("whole numbers are counted in F32, and scaled", _scale_a_count),
    reproducer=lambda: Problem(wanted(np.arange(4) * 2.0**-22, atol=0), 0.0, 2.0**-20, 2.0**-22),
)
