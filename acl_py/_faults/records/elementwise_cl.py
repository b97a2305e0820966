"""CL's own faults in the element-wise layers."""

from __future__ import annotations

import numpy as np

from ._vocabulary import *
from .activation import SOFT_RELU, activation, is_soft_relu, large_soft_relu
from .binary import EXTREMES
from .conversion import FROM_F32

_RELUS = (*CLAMPS, "LEAKY_RELU")
_FUSING = (
    "ArithmeticAddition",
    "ArithmeticSubtraction",
    "ElementwiseDivision",
    "ElementwisePower",
    "ElementwiseSquaredDiff",
    "PixelWiseMultiplication",
    "ComplexPixelWiseMultiplication",
    *EXTREMES,
)
_UNARY = ("NegLayer", "AbsLayer", "ExpLayer", "LogLayer", "RoundLayer", "RsqrtLayer", "SinLayer")


Defect(
    "activation-cl-swish",
    "CLActivationLayer accepts SWISH, for which it has no kernel",
    on_cl("ActivationLayer"),
    applies=lambda input, info: not input.is_quantized and function_of(info) == "SWISH",
    remedy=Detour(
        "it is built from other layers",
        lambda input, output, info: input.times(input.linear(info.a()).activation("LOGISTIC"), output),
    ),
    reproducer=lambda: activation(given([0, 1]), expect([0, 0.731059]), "SWISH", 1),
    symptom=THROWS | REFUSED,
    source="ClActivationKernel.cpp: validate_arguments",
    usual=True,
)

Defect(
    "activation-cl-soft-relu",
    "CLActivationLayer's SOFT_RELU overflows from 88.7, and in F16 from 11.1",
    on_cl("ActivationLayer"),
    applies=is_soft_relu,
    remedy=SOFT_RELU,
    reproducer=large_soft_relu,
    source="activation_float_helpers.h: srelu_op",
    usual=True,
)


Defect(
    "arithmetic-cl-fused-activation",
    "In CL's arithmetic a fused SOFT_RELU overflows, and SWISH does not compile",
    on_cl(*_FUSING),
    applies=lambda output, act_info: (
        output.is_float and function_of(act_info) in ("SOFT_RELU", "SWISH", *_RELUS)
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(given([50]), given([50]), expect([100]), SATURATE, fused("SOFT_RELU")),
    source="activation_float_helpers.h: srelu_op",
)


def _select_nan(steps: Steps, output: Term) -> None:
    """With no check of the values, for which the host would have to wait."""
    steps.native(output=(result := output.blank()))
    first, *others, _ = steps.tensors()
    source = abs(first) + abs(others[0]) if others else first
    source.equals(source).select(result, source, output)


Limit(
    "maximum-cl-nan",
    "On CL the RELU family, ElementwiseMax and ElementwiseMin give a number for NaN",
    on_cl("ActivationLayer", *EXTREMES),
    applies=lambda steps, output: (
        output.is_float and (steps.family in EXTREMES or function_of(steps.argument("info")) in _RELUS)
    ),
    remedy=Detour("the NaNs of the input are selected into the result", _select_nan),
    reproducer=lambda: activation(given([np.nan, -1, 2]), expect([np.nan, 0, 2]), "RELU"),
)


Limit(
    "log-cl-f16",
    "Mesa's compiler aborts on the F16 logarithm in CLLogLayer and CLLogSoftmaxLayer",
    on_cl("LogLayer", "LogSoftmaxLayer"),
    applies=lambda input: input.is_f16,
    remedy=IN_F32,
    reproducer=lambda: Problem(given([1, 2], "F16"), expect([0, 0.6931], "F16")),
)


def _negated_in_place() -> Problem:
    both = expect(-np.ones(4097), values=np.ones(4097, np.float32))
    return Problem(both, both)


Limit(
    "unary-cl-in-place",
    "CL's unary layers do not promise to work in place: a row's last vector overlaps the one before",
    on_cl(*_UNARY, "LogicalNot"),
    applies=lambda input: input.has_tail,
    remedy=Apart(),
    reproducer=_negated_in_place,
)

Limit(
    "quantize-cl-f16",
    "CLQuantizationLayer divides an F16 input in F16, which keeps 11 bits of the result",
    on_cl("QuantizationLayer"),
    applies=lambda input: input.is_f16,
    remedy=FROM_F32,
    reproducer=lambda: Problem(given([3] * 8, "F16"), expect([3] * 8, "QASYMM16", 7e-5)),
)


def _is_inexact(output: Term, start: float, step: float | None) -> bool:
    is_cut = any(np.float32(f"{value:f}") != np.float32(value) for value in (start, step or 1))
    return output.is_f16 or (output.is_f32 and is_cut)


def _scale_a_count(steps: Steps, output: Term, start: float, step: float | None) -> None:
    steps.native(output=(count := output.plain()), start=0.0, end=float(output.count), step=1.0)
    with output.through_f32() as result:
        count.linear(step or 1, start, into=result)


Precision(
    "range-cl-precision",
    "CLRange keeps six decimals of the start and the step, and counts F16 in F16",
    on_cl("Range"),
    applies=_is_inexact,
    remedy=Detour("whole numbers are counted in F32, and scaled", _scale_a_count),
    reproducer=lambda: Problem(expect(np.arange(4) * 2.0**-22, atol=0), 0.0, 2.0**-20, 2.0**-22),
)
