"""Reductions of floats: long sums, NaN and infinities."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType, ReductionOperation
from ..._rules.reduction import SEARCHES
from ..._values.data_types import FLOATS, LARGEST_F32
from ..._values.dimensions import around
from ..detours import activated
from ..lanes import has_tail, lanes_of
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Where
from ._axes import Axes, axes_of, merge_neighbours, native_along, reduce_in_turn, terms_of
from ._reducing import (
    LONGEST_CHAIN,
    LONGEST_F16_SUM,
    chain_of,
    detour_outside,
    f16_faults,
    filled,
    reduced,
    restore_nan,
    sum_f16,
)

_MEAN = ReductionOperation.MEAN_SUM
_SUMS = (ReductionOperation.SUM, _MEAN, ReductionOperation.SUM_SQUARE)
_EXTREMES = (ReductionOperation.MIN, ReductionOperation.MAX)
_BLOCK_CHAIN = 256

f16_faults(
    "reduce-f16-sum",
    "ReductionOperation and ReduceMean add F16 up in F16, where a sum overflows or stops growing",
    ["ReductionOperation", "ReduceMean"],
    applies=lambda input, op: input.data_type is DataType.F16 and op in _SUMS,
    remedy=Detour(
        f"in F32 for large values, and beyond {LONGEST_F16_SUM} terms",
        lambda steps, input, output, axis: sum_f16(
            steps, input, output, max(map(input.dim, axes_of(input, axis)))
        ),
    ),
    reproducer=lambda: Problem(holding(np.ones((4096, 8)), "F16"), wanted(np.ones((1, 8)), "F16"), 1, _MEAN),
)


def _sum_blocks(steps: Steps, input: Operand, axis: int, op: str) -> Operand:
    """Sums each block of the axis. Zeros fill up the last, unless a fair size divides the axis."""
    inner, terms, outer = around(input.shape, axis)
    before = [inner] * (inner > 1)
    longest = _BLOCK_CHAIN * (1 if before else 4)
    block = next((size for size in range(longest, longest // 8, -1) if terms % size == 0), longest)
    blocks = -(-terms // block)
    if terms % block:
        given, input = input, steps.temporary(input, shape=(*before, blocks * block, outer))
        padding = [(0, 0)] * len(before) + [(0, -terms % block)]
        steps.layer("PadLayer", given.view(shape=(*before, terms, outer)), input, padding)
    sums = reduced(steps, input.view(shape=(*before, block, blocks * outer)), len(before), op)
    return sums.view(shape=(inner, blocks, outer))


def _sum_in_blocks(steps: Steps, input: Operand, output: Operand, axis: Axes, op: ReductionOperation) -> None:
    source, axes = merge_neighbours(input, axis)
    if steps.family == "ReduceMean" or source.dim(axes[0]) <= 4 * _BLOCK_CHAIN:
        return reduce_in_turn(steps, input, output, axis, op)
    sums = _sum_blocks(steps, source, axes[0], "SUM" if op is _MEAN else op.name)
    result = output.view(channels=1, shape=(sums.dim(0), sums.dim(2)))
    reduce_in_turn(steps, sums, result, 1, ReductionOperation.SUM)
    if op is _MEAN:
        activated(steps, result, "LINEAR", 1 / terms_of(input, axis), into=result)


Fault(
    "reduce-long-sum",
    "ReductionOperation and ReduceMean add floats up one after another, so a long sum drifts",
    Where("ReductionOperation", "ReduceMean", seen=ALL, backends="NE CL"),
    applies=lambda input, axis, op: (
        input.data_type is DataType.F32
        and op in _SUMS
        and sum(chain_of(input, at) for at in axes_of(input, axis)) > LONGEST_CHAIN
    ),
    remedy=Detour("blocks are summed first, and then their sums", _sum_in_blocks),
    reproducer=lambda: Problem(holding(np.full((50_000, 2), 0.7)), wanted([[0.7, 0.7]]), 1, _MEAN),
)


def _pass_nan_on(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    restore_nan(
        steps,
        input,
        output,
        lambda nans: (reduced(steps, nans, axis, "MAX"), filled(steps, output, math.nan)),
    )


Fault(
    "reduce-extreme-nan",
    "ReductionOperation's MIN and MAX skip a NaN at the end of a row, or on CL anywhere",
    Where("ReductionOperation", seen="24.11 52.3.0", absent="20.08", backends="NE CL"),
    # Beyond axis 0, the threads may split a row anywhere.
    applies=lambda steps, input, axis, op: (
        input.data_type in FLOATS
        and op in _EXTREMES
        and (axis or has_tail(input, lanes_of(input)) or steps.backend == "CL")
    ),
    remedy=Detour("if the input holds a NaN, each result that it feeds is set to NaN", _pass_nan_on),
    reproducer=lambda: Problem(holding([1, np.nan, 2]), wanted([np.nan]), 0, ReductionOperation.MAX),
)


def _find_first_nan(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    def mend(nans: Operand) -> tuple[Operand, Operand]:
        steps.layer("ArgMinMaxLayer", nans, axis, first := steps.temporary(), ReductionOperation.ARG_IDX_MAX)
        return reduced(steps, nans, axis, "MAX"), first.view(data_type=output.data_type)

    if output.spec.element_size == 8:  # which Select does not take
        return steps.check_range(input, -math.inf, math.inf, "use S32 indices, which give the first NaN")
    restore_nan(steps, input, output, mend)


Fault(
    "argmax-nan",
    "The index that ArgMinMaxLayer or ReductionOperation finds among NaNs is arbitrary",
    Where("ArgMinMaxLayer", "ReductionOperation", seen=ALL, backends="NE CL"),
    applies=lambda input, op: input.data_type in FLOATS and op in SEARCHES,
    remedy=Detour("if the input holds a NaN, the first one wins, as in NumPy", _find_first_nan, refuses=True),
    reproducer=lambda: Problem(
        holding([[1, np.nan, 2]]), 0, wanted([1], "S32"), ReductionOperation.ARG_IDX_MAX
    ),
)


def _infinities_along_axis_1(steps: Steps, input: Operand, output: Operand, op: ReductionOperation) -> None:
    bounds = (-LARGEST_F32, math.inf) if op is ReductionOperation.MAX else (-math.inf, LARGEST_F32)
    columns = input.view(shape=around(input.shape, 0))
    detour_outside(steps, input, *bounds, lambda: native_along(steps, columns, output, 1))


Fault(
    "reduce-extreme-infinity",
    "ReductionOperation's MAX of a row of -inf, and MIN of a row of inf, are finite",
    Where("ReductionOperation", seen="20.08", fixed="24.11"),
    applies=lambda input, axis, op: (
        input.data_type is DataType.F32 and op in _EXTREMES and not axis and has_tail(input, lanes_of(input))
    ),
    remedy=Detour("an input with such an infinity is reduced as columns", _infinities_along_axis_1),
    reproducer=lambda: Problem(holding([-np.inf] * 3), wanted([-np.inf]), 0, ReductionOperation.MAX),
)
