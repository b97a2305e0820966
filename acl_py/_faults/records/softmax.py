"""Softmax and its logarithm."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataType
from ..._rules.softmax import LOG_RANGE
from ..detours import activated, as_f32, in_f32, through_f32
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Symptom, Where
from ._reducing import (
    LONGEST_CHAIN,
    LONGEST_F16_SUM,
    along_rows,
    chain_of,
    divide,
    f16_faults,
    merged,
    reduced,
)

_BOTH = ("SoftmaxLayer", "LogSoftmaxLayer")
_IN_F32 = Detour("in F32", in_f32)
_LONGEST_QUANTIZED_CHAIN = 2**15  # it drifts by half a step
_DRIFT = 5e-5


def _is_log(steps: Steps) -> bool:
    return steps.family == "LogSoftmaxLayer" or bool(steps.argument("is_log"))


def _merge_dimensions(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    source, axis = merged(input, axis % input.rank)
    steps.native(input=source, output=output.view(shape=source.shape), axis=axis)


Fault(
    "softmax-axes",
    "SoftmaxLayer refuses five dimensions and an axis that is a trailing 1, and counts a negative axis "
    "without trailing 1s",
    Where(*_BOTH, seen=ALL, backends="NE CL"),
    applies=lambda input, axis: (
        input.used_rank > 4 or axis >= input.used_rank or (axis < 0 and input.used_rank < input.rank)
    ),
    remedy=Detour("the dimensions on each side of the axis are merged", _merge_dimensions),
    reproducer=lambda: Problem(holding([[1, 2]]), wanted([[1, 1]]), 1.0, -1),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _negate(steps: Steps, input: Operand, output: Operand, beta: float) -> None:
    with through_f32(steps, output) as result:
        steps.native(input=activated(steps, as_f32(steps, input), "LINEAR", -1), output=result, beta=-beta)


Fault(
    "softmax-negative-beta",
    "SoftmaxLayer subtracts the largest value, which does not keep exp from overflowing if beta is negative",
    Where(*_BOTH, seen=ALL, backends="NE CL"),
    applies=lambda beta: beta < 0,
    remedy=Detour("the input and beta are negated", _negate),
    reproducer=lambda: Problem(holding([0, 100]), wanted([1, 0]), -1.0),
)

Fault(
    "softmax-log-quantization",
    "LogSoftmaxLayer demands a quantized output from 0 to 1, which cannot hold a logarithm",
    Where("LogSoftmaxLayer", seen="20.08", fixed="24.11"),
    applies=lambda input: input.is_quantized,
    remedy=_IN_F32,
    reproducer=lambda: Problem(holding([5, 5], "QASYMM8", 1.0), wanted([244, 244], "QASYMM8", 1 / 16, 255)),
    symptom=Symptom.REFUSED,
)


def _saturates(steps: Steps, input: Operand, beta: float, axis: int) -> bool:
    axis %= input.rank
    if input.data_type is not DataType.QASYMM8_SIGNED or (not axis and input.dim(0) < 16):
        return False
    far_enough = LOG_RANGE if _is_log(steps) else math.log(512 * input.dim(axis))
    return 127 * input.quantization.uniform().scale * beta < far_enough


Fault(
    "softmax-signed-distance",
    "SoftmaxLayer takes QASYMM8_SIGNED values that are over 127 steps below the largest to be 127 below",
    Where(*_BOTH, seen=ALL),
    applies=_saturates,
    remedy=Detour("in F32, where the scale makes it matter", in_f32),
    reproducer=lambda: Problem(
        holding([127] + [-128] * 15, "QASYMM8_SIGNED", 0.02),
        wanted([107] + [-127] * 15, "QASYMM8_SIGNED", 1 / 256, -128),
    ),
)

f16_faults(
    "softmax-f16-sum",
    "SoftmaxLayer adds F16 up in F16, where a long sum stops growing",
    _BOTH,
    applies=lambda input, axis: (
        input.data_type is DataType.F16 and input.dim(axis % input.rank) > LONGEST_F16_SUM
    ),
    remedy=Detour(f"in F32 beyond {LONGEST_F16_SUM} terms", in_f32),
    reproducer=lambda: Problem(
        holding(np.zeros((4096, 8)), "F16"), wanted(np.full((4096, 8), 2**-12), "F16", atol=0), 1.0, 1
    ),
)

Fault(
    "softmax-log-f16-cl",
    "CLLogSoftmaxLayer's F16 logarithm aborts Mesa's compiler",
    Where("LogSoftmaxLayer", seen="24.11", backends="CL"),
    applies=lambda input: input.data_type is DataType.F16,
    remedy=_IN_F32,
    reproducer=lambda: Problem(holding([1, 1], "F16"), wanted([-math.log(2)] * 2, "F16")),
)


def _is_long(input: Operand, axis: int) -> bool:
    return chain_of(input, axis % input.rank) > (
        _LONGEST_QUANTIZED_CHAIN if input.is_quantized else LONGEST_CHAIN
    )


def _normalize_again(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    with through_f32(steps, output) as result:
        steps.native(input=as_f32(steps, input), output=result)
        rows, axis = merged(result, axis % input.rank)
        shares = rows
        if _is_log(steps):
            steps.layer("ExpLayer", rows, shares := steps.temporary(rows))
        total = reduced(steps, shares, axis, "SUM")
        with steps.when(steps.test_range(total, 1 - _DRIFT, 1 + _DRIFT, allows_nan=True), False):
            if _is_log(steps):
                steps.layer("LogLayer", total, total)
                steps.layer("ArithmeticSubtraction", rows, total, rows, ConvertPolicy.SATURATE)
            else:
                divide(steps, rows, total, rows)


def _one_winner() -> Problem:
    """Each of the others is too small to change a sum of 1."""
    scores = np.full(100_000, -16.75)
    scores[0] = 0
    return Problem(holding(scores), wanted(np.exp(scores) / np.exp(scores).sum()))


Fault(
    "softmax-long-sum",
    "SoftmaxLayer adds its exponentials up one after another, so a long sum drifts",
    Where(*_BOTH, seen=ALL, backends="NE CL"),
    applies=_is_long,
    remedy=Detour(
        "the results are summed in blocks, and divided by that sum if it is not 1", _normalize_again
    ),
    reproducer=_one_winner,
)

Fault(
    "softmax-only-axis-0",
    "SoftmaxLayer refuses every axis but 0",
    Where(*_BOTH, seen="20.08", fixed="24.11"),
    applies=lambda axis: axis != 0,
    remedy=Detour(
        "the axis is permuted to the front and back",
        lambda steps, input, output, axis: along_rows(steps, input, output, axis % input.rank),
    ),
    reproducer=lambda: Problem(holding([[1, 2], [1, 2]]), wanted(np.full((2, 2), 0.5)), 1.0, 1),
    symptom=Symptom.REFUSED,
)
