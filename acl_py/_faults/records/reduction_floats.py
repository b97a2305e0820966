"""Reductions of floats: long sums, NaN and infinities."""

from __future__ import annotations

import math

import numpy as np

from ..._generated.enums import ReductionOperation
from ..._rules.reduction import SEARCHES
from ._axes import Axes, axes_of, merge_neighbours, native_along, reduce_in_turn, terms_of
from ._reducing import LONGEST_CHAIN, LONGEST_F16_SUM, chain_of, restore_nan, sum_f16, summing_f16
from ._vocabulary import *

_MEAN = ReductionOperation.MEAN_SUM
_SUMS = (ReductionOperation.SUM, _MEAN, ReductionOperation.SUM_SQUARE)
_EXTREMES = (ReductionOperation.MIN, ReductionOperation.MAX)
_BLOCK_CHAIN = 256

Precision(
    "reduce-f16-sum",
    "ReductionOperation and ReduceMean add F16 up in F16, where a sum overflows or stops growing",
    *summing_f16("ReductionOperation", "ReduceMean"),
    applies=lambda input, op: input.is_f16 and op in _SUMS,
    remedy=Detour(
        f"it runs in F32 for large values, and beyond {LONGEST_F16_SUM} terms",
        lambda steps, input, axis: sum_f16(steps, input, max(map(input.dim, axes_of(input, axis)))),
    ),
    reproducer=lambda: Problem(given(np.ones((4096, 8)), "F16"), expect(np.ones((1, 8)), "F16"), 1, _MEAN),
)


def _sum_blocks(input: Term, axis: int, op: str) -> Term:
    """Sums each block of the axis. Zeros fill up the last, unless a fair size divides the axis."""
    inner, terms, outer = around(input.shape, axis)
    before, longest = ([inner], _BLOCK_CHAIN) if inner > 1 else ([], 4 * _BLOCK_CHAIN)
    block = next((size for size in range(longest, longest // 8, -1) if terms % size == 0), longest)
    blocks = math.ceil(terms / block)
    if terms % block:
        input = input.shaped(*before, terms, outer).padded([(0, 0)] * len(before) + [(0, -terms % block)])
    return input.shaped(*before, block, blocks * outer).reduced(len(before), op).shaped(inner, blocks, outer)


def _sum_in_blocks(steps: Steps, input: Term, output: Term, axis: Axes, op: ReductionOperation) -> None:
    source, axes = merge_neighbours(input, axis)
    if steps.family == "ReduceMean" or source.dim(axes[0]) <= 4 * _BLOCK_CHAIN:
        return reduce_in_turn(input, output, axis, op.name)
    sums = _sum_blocks(source, axes[0], "SUM" if op is _MEAN else op.name)
    result = output.view(channels=1, shape=(sums.dim(0), sums.dim(2)))
    reduce_in_turn(sums, result, 1, "SUM")
    if op is _MEAN:
        result.linear(1 / terms_of(input, axis), into=result)


Precision(
    "reduce-long-sum",
    "ReductionOperation and ReduceMean add floats up one after another, so a long sum drifts",
    on_cpu_and_cl("ReductionOperation", "ReduceMean"),
    applies=lambda input, axis, op: (
        input.is_f32
        and op in _SUMS
        and sum(chain_of(input, at) for at in axes_of(input, axis)) > LONGEST_CHAIN
    ),
    remedy=Detour("blocks are summed first, and then their sums", _sum_in_blocks),
    reproducer=lambda: Problem(given(np.full((50_000, 2), 0.7)), expect([[0.7, 0.7]]), 1, _MEAN),
)


def _pass_nan_on(steps: Steps, input: Term, output: Term, axis: int) -> None:
    restore_nan(steps, input, lambda nans: (nans.reduced(axis, "MAX"), output.filled(math.nan)))


Limit(
    "reduce-extreme-nan",
    "ReductionOperation's MIN and MAX skip a NaN at the end of a row, or on CL anywhere",
    since_24_11("ReductionOperation", backends="NE CL"),
    applies=lambda steps, input, axis, op: (
        input.is_float and op in _EXTREMES and (axis or input.has_tail or steps.backend == "CL")
    ),
    remedy=Detour("if the input holds a NaN, each result that it feeds is set to NaN", _pass_nan_on),
    reproducer=lambda: Problem(given([1, np.nan, 2]), expect([np.nan]), 0, ReductionOperation.MAX),
)


def _find_first_nan(steps: Steps, input: Term, output: Term, axis: int) -> None:
    def mend(nans: Term) -> tuple[Term, Term]:
        steps.layer("ArgMinMaxLayer", nans, axis, first := steps.temporary(), ReductionOperation.ARG_IDX_MAX)
        return nans.reduced(axis, "MAX"), first.view(data_type=output.data_type)

    if output.spec.element_size == 8:  # which Select does not take
        return steps.check_range(input, -math.inf, math.inf, "use S32 indices, which give the first NaN")
    restore_nan(steps, input, mend)


Limit(
    "argmax-nan",
    "The index that ArgMinMaxLayer or ReductionOperation finds among NaNs is arbitrary",
    on_cpu_and_cl("ArgMinMaxLayer", "ReductionOperation"),
    applies=lambda input, op: input.is_float and op in SEARCHES,
    remedy=Detour("if the input holds a NaN, the first one wins, as in NumPy", _find_first_nan, refuses=True),
    reproducer=lambda: Problem(
        given([[1, np.nan, 2]]), 0, expect([1], "S32"), ReductionOperation.ARG_IDX_MAX
    ),
)


def _infinities_along_axis_1(steps: Steps, input: Term, output: Term, op: ReductionOperation) -> None:
    bounds = (-LARGEST_F32, math.inf) if op is ReductionOperation.MAX else (-math.inf, LARGEST_F32)
    columns = input.view(shape=around(input.shape, 0))
    steps.native_if(Range(input, *bounds, True), otherwise=lambda: native_along(steps, columns, output, 1))


Limit(
    "reduce-extreme-infinity",
    "ReductionOperation's MAX of a row of -inf, and MIN of a row of inf, are finite",
    before_24_11("ReductionOperation"),
    applies=lambda input, axis, op: input.is_f32 and op in _EXTREMES and not axis and input.has_tail,
    remedy=Detour("an input with such an infinity is reduced as columns", _infinities_along_axis_1),
    reproducer=lambda: Problem(given([-np.inf] * 3), expect([-np.inf]), 0, ReductionOperation.MAX),
)
