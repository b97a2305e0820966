"""Softmax and its logarithm."""

from __future__ import annotations

import math

import numpy as np

from ..._rules.softmax import LOG_RANGE
from ._reducing import (
    LONGEST_CHAIN,
    LONGEST_F16_SUM,
    MERGE_AROUND_AXIS,
    along_rows,
    chain_of,
    merged,
    summing_f16,
)
from ._vocabulary import *

_BOTH = ("SoftmaxLayer", "LogSoftmaxLayer")
_LONGEST_QUANTIZED_CHAIN = 2**15  # it drifts by half a step
_DRIFT = 5e-5


def _is_log(steps: Steps) -> bool:
    return steps.family == "LogSoftmaxLayer" or bool(steps.argument("is_log"))


def _merge_axes(steps: Steps, input: Term, output: Term, axis: int) -> None:
    """Rows of one float are slow in ACL, and their result is a constant or NaN."""
    if steps.backend != "NE" or not input.is_float or input.dim(axis + input.rank if axis < 0 else axis) > 1:
        steps.follow(MERGE_AROUND_AXIS)
    elif _is_log(steps):
        input.minus(input, into=output)
    else:
        input.linear(0, 1, into=output)


Limit(
    "softmax-axes",
    "SoftmaxLayer refuses five dimensions and an axis that is a trailing 1, and counts a negative axis "
    "without trailing 1s",
    on_cpu_and_cl(*_BOTH),
    applies=lambda input, axis: (
        input.used_rank > 4 or axis >= input.used_rank or (axis < 0 and input.used_rank < input.rank)
    ),
    remedy=MERGE_AROUND_AXIS._replace(function=_merge_axes),
    reproducer=lambda: Problem(given([[1, 2]]), expect([[1, 1]]), 1.0, -1),
    symptom=EITHER,
)


Limit(
    "softmax-negative-beta",
    "SoftmaxLayer subtracts the largest value, which does not keep exp from overflowing if beta is negative",
    on_cpu_and_cl(*_BOTH),
    applies=lambda beta: beta < 0,
    remedy=Detour(
        "the input and beta are negated",
        lambda steps, input, beta: in_f32(steps, input=input.as_f32().linear(-1), beta=-beta),
    ),
    reproducer=lambda: Problem(given([0, 100]), expect([1, 0]), -1.0),
)

Limit(
    "softmax-log-quantization",
    "LogSoftmaxLayer demands a quantized output from 0 to 1, which cannot hold a logarithm",
    before_24_11("LogSoftmaxLayer"),
    applies=lambda input: input.is_quantized,
    remedy=IN_F32,
    reproducer=lambda: Problem(given([5, 5], UINT8, 1), expect([-math.log(2)] * 2, UINT8, 1 / 16, 255)),
    symptom=REFUSED,
)


def _saturates(steps: Steps, input: Term, beta: float, axis: int) -> bool:
    axis %= input.rank
    if input.data_type is not DataType.QASYMM8_SIGNED or (not axis and input.dim(0) < 16):
        return False
    far_enough = LOG_RANGE if _is_log(steps) else math.log(512 * input.dim(axis))
    return 127 * input.scale * beta < far_enough


Defect(
    "softmax-signed-distance",
    "SoftmaxLayer takes QASYMM8_SIGNED values that are over 127 steps below the largest to be 127 below",
    on_cpu(*_BOTH),
    applies=_saturates,
    remedy=IN_F32,
    reproducer=lambda: Problem(
        given([127] + [-128] * 15, INT8, 0.02), expect([0.917] + [0.0056] * 15, INT8, 1 / 256, -128)
    ),
    source="softmax/generic/neon/impl.cpp: neon_softmax_x_quantized",
    usual=True,
)


def _lost_terms() -> Problem:
    """In F16, 1 + exp(-8) is 1."""
    x = np.array([[0] * 8] + [[-8] * 8] * 1500)
    return Problem(given(x, "F16"), expect(np.exp(x) / np.exp(x).sum(0), "F16"), 1.0, 1)


Precision(
    "softmax-f16-sum",
    f"SoftmaxLayer adds F16 up in F16, where a sum of over {LONGEST_F16_SUM} terms drifts or stops growing",
    *summing_f16(*_BOTH),
    applies=lambda input, axis: input.is_f16 and input.dim(axis % input.rank) > LONGEST_F16_SUM,
    remedy=IN_F32,
    reproducer=_lost_terms,
)


def _is_long(input: Term, axis: int) -> bool:
    return chain_of(input, axis % input.rank) > (
        _LONGEST_QUANTIZED_CHAIN if input.is_quantized else LONGEST_CHAIN
    )


def _normalize_again(steps: Steps, input: Term, output: Term, axis: int) -> None:
    with output.through_f32() as result:
        steps.native(input=input.as_f32(), output=result)
        rows, axis = merged(result, axis % input.rank)
        total = (rows.layer("ExpLayer") if _is_log(steps) else rows).reduced(axis, "SUM")

        def divide() -> Term:
            return rows.minus(total.layer("LogLayer"), rows) if _is_log(steps) else rows.over(total, rows)

        steps.branch(Range(total, 1 - _DRIFT, 1 + _DRIFT, True), failed=divide)


def _one_winner() -> Problem:
    """Each of the others is too small to change a sum of 1."""
    scores = np.full(100_000, -16.75)
    scores[0] = 0
    return Problem(given(scores), expect(np.exp(scores) / np.exp(scores).sum()))


Precision(
    "softmax-long-sum",
    "SoftmaxLayer adds its exponentials up one after another, so a long sum drifts",
    on_cpu_and_cl(*_BOTH),
    applies=_is_long,
    remedy=Detour(
        "the results are summed in blocks, and divided by that sum if it is not 1", _normalize_again
    ),
    reproducer=_one_winner,
)

Limit(
    "softmax-only-axis-0",
    "SoftmaxLayer refuses every axis but 0",
    before_24_11(*_BOTH),
    applies=lambda axis: axis != 0,
    remedy=Detour(
        "the axis is permuted to the front and back",
        lambda steps, input, output, axis: along_rows(steps, input, output, axis % input.rank),
    ),
    reproducer=lambda: Problem(given([[1, 2], [1, 2]]), expect(np.full((2, 2), 0.5)), 1.0, 1),
    symptom=REFUSED,
)
