"""Reductions: the axes and types that ACL refuses, and integers."""

from __future__ import annotations

import numpy as np

from ..._generated.enums import ReductionOperation
from ..._values.dimensions import Coordinates
from . import reduction_floats  # noqa: F401
from ._axes import Axes, axes_of, merge_neighbours, native_along, reduce_in_turn, terms_of
from ._reducing import requantizes, store_steps
from ._vocabulary import *

_MEANS = ("ReductionOperation", "ReduceMean")
_SUM, _MEAN = ReductionOperation.SUM, ReductionOperation.MEAN_SUM
_SQUARES, _PROD = ReductionOperation.SUM_SQUARE, ReductionOperation.PROD
_MOST_BYTES = 2**23  # that 32 bits can add up
_MOST_BYTES_IN_F32 = 2**16
_INT32_MAX = 2**31 - 1


def _is_awkward(
    steps: Steps, input: Term, output: Term, axis: int, op: ReductionOperation, keep_dims: bool
) -> bool:
    if input.spec.channels == 2:
        return axis != 2 or not keep_dims
    if keep_dims or not 0 <= axis < min(input.used_rank, 4):
        return not 0 <= axis < 4 or not keep_dims
    # The axis is dropped by reshaping a tensor with the input's quantization, or of S32.
    is_retyped = requantizes(input, output) or output.data_type is DataType.U32
    return steps.family == "ReductionOperation" and is_retyped


def _merge_dimensions(steps: Steps, input: Term, output: Term, axis: int) -> None:
    source, (axis,) = merge_neighbours(input, axis)
    native_along(steps, source, output, axis)


Limit(
    "reduce-axes",
    "ReductionOperation and ArgMinMaxLayer refuse an axis that is negative, above 3 or a trailing 1, "
    "most axes of complex numbers, and some outputs without the axis",
    on_cpu_and_cl("ReductionOperation", "ArgMinMaxLayer"),
    applies=_is_awkward,
    remedy=Detour(AROUND_AXIS, _merge_dimensions, turn=Turn.FIRST),
    reproducer=lambda: Problem(given(np.ones((2, 1, 1, 1, 3))), expect([[[[[2, 2, 2]]]]]), 4, _SUM),
    symptom=REFUSED,
)

Defect(
    "reduce-memory-manager",
    "With a memory manager, ReductionOperation crashes if it drops the axis",
    before_24_11("ReductionOperation"),
    applies=lambda steps, keep_dims: steps.is_managed and not keep_dims,
    remedy=Detour("the output is written as if it kept the axis", _merge_dimensions),
    reproducer=lambda: Setup([Problem(given([[1, 2]]), expect([3]), 0, _SUM, False)], managed=True),
    symptom=CRASH,
    source="NEReductionOperation.cpp: run",
    usual=True,
)


def _exactly(input: Term, output: Term, axis: Axes, op: ReductionOperation) -> None:
    result, source = output.plain(), input if op is _PROD else input.in_steps()
    reduce_in_turn(source.as_f32(), result, axis, "SUM" if op is _MEAN else op.name)
    scales = {_PROD: 1, _MEAN: input.scale / terms_of(input, axis), _SQUARES: input.scale**2}
    store_steps(result, scales.get(op, input.scale), output)


_IN_F32 = Detour("computed in F32, and rounded once", _exactly)


def _mean_by_reductions(input: Term, output: Term, axis: Axes) -> None:
    if input.is_quantized and len(merge_neighbours(input, axis)[1]) > 1:
        return _exactly(input, output, axis, _MEAN)
    reduce_in_turn(input, output, axis, "MEAN_SUM")


def _has_awkward_axes(input: Term, axis: Coordinates) -> bool:
    counts_ones = min(axis) < 0 and input.used_rank < input.rank
    return counts_ones or max(axes_of(input, axis)) >= min(input.used_rank, 4)


Limit(
    "mean-axes",
    "ReduceMean refuses an axis that is above 3 or a trailing 1, and counts a negative one without "
    "trailing 1s",
    on_cpu_and_cl("ReduceMean"),
    applies=_has_awkward_axes,
    remedy=Detour("a ReductionOperation for each run of neighbouring axes", _mean_by_reductions),
    reproducer=lambda: Problem(given([[1, 3]]), [1], True, expect([[1, 3]])),
    symptom=REFUSED,
)


def _four_means() -> Problem:
    """Each is 0.4 of a step more than what is kept."""
    x = (np.indices((5, 5, 5, 5)) > 2).sum(0)
    return Problem(given(x, UINT8, 1), [0, 1, 2, 3], True, expect([1.6], UINT8, 1))


Precision(
    "mean-rounds-each-axis",
    "ReduceMean rounds, and may saturate, quantized values after each axis, which can add up to several "
    "steps",
    on_cpu_and_cl("ReduceMean"),
    applies=lambda input, axis: input.is_quantized and len(axis) > 1,
    remedy=Detour("neighbouring axes are merged, and others are reduced in F32", _mean_by_reductions),
    reproducer=_four_means,
)


def _through_s32(steps: Steps, output: Term) -> None:
    signed = output.typed(DataType.S32 if output.data_type is DataType.U32 else DataType.S64)
    if signed.data_type is DataType.S32 or steps.backend == "CL":
        return steps.native(output=signed)
    steps.native(output=(narrow := output.plain(DataType.S32)))
    narrow.store(signed)


Defect(
    "argmax-index-types",
    "ArgMinMaxLayer's validate refuses the unsigned and, on the CPU, the 64-bit indices that its header "
    "lists",
    on_cpu_and_cl("ArgMinMaxLayer"),
    applies=lambda output: output.data_type is not DataType.S32,
    remedy=Detour("signed indices are written, and widened if need be", _through_s32),
    reproducer=lambda: Problem(given([[1, 3]]), 0, expect([1], "U32"), ReductionOperation.ARG_IDX_MAX),
    symptom=REFUSED,
    source="NEReductionOperation.cpp: validate",
    usual=True,
)

Defect(
    "reduce-quantized-products",
    "ReductionOperation accepts a quantized SUM_SQUARE and throws when it runs, and its quantized PROD "
    "is steps off or wraps",
    on_cpu_and_cl("ReductionOperation"),
    applies=lambda input, op: input.is_quantized and op in (_SQUARES, _PROD),
    remedy=_IN_F32,
    reproducer=lambda: Problem(given([3, 4], UINT8, 1), expect([25], UINT8, 1), 0, _SQUARES),
    symptom=THROWS | REFUSED,
    source="reduction_layer/generic/neon/impl.h: RedOpX_quantized",
)


def _misses_quantization(input: Term, output: Term, op: ReductionOperation) -> bool:
    # A mean heeds it, by a factor and an offset that cancel in F32 if they are large.
    return requantizes(input, output) and (op is not _MEAN or input.scale > 1000 * output.scale)


Defect(
    "reduce-requantize",
    "Except for a mean, NEReductionOperation ignores an output's own quantization; CL refuses it",
    on_cpu_and_cl(*_MEANS),
    applies=_misses_quantization,
    remedy=_IN_F32,
    reproducer=lambda: Problem(given([3, 4], UINT8, 1), expect([7], UINT8, 0.5), 0, _SUM),
    symptom=EITHER,
    source="reduction_layer/generic/neon/impl.h: RedOpX_quantized",
    usual=True,
)

Limit(
    "mean-requantize",
    "A quantized mean refuses an output with a quantization of its own",
    before_24_11(*_MEANS),
    on_cl(*_MEANS),
    applies=lambda input, output, op: op is _MEAN and requantizes(input, output),
    remedy=_IN_F32,
    reproducer=lambda: Problem(given([[2], [4]], UINT8, 1), expect([[3]], UINT8, 0.5), 1, _MEAN),
    symptom=REFUSED,
)

Defect(
    "reduce-quantized-sum-tail",
    "In the last columns of a quantized SUM beyond axis 0, ReductionOperation takes the offset as "
    "unsigned, and keeps 24 bits",
    since_24_11("ReductionOperation"),
    applies=lambda input, axis, op: (
        input.is_quantized
        and op is _SUM
        and axis
        and (input.offset < 0 or input.dim(axis) > _MOST_BYTES_IN_F32)
    ),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        given([[-7, -7], [0, 0]], INT8, 1, -10), expect([[13, 13]], INT8, 1, -10), 1, _SUM
    ),
    source="reduction_layer/generic/neon/impl.h: RedOpYZW_quantized",
    usual=True,
)

Limit(
    "reduce-quantized-overflow",
    "ReductionOperation and ReduceMean add quantized values up in 32 bits, which 9 million overflow",
    on_cpu(*_MEANS),
    applies=lambda input, axis, op: (
        input.is_quantized and op in (_SUM, _MEAN) and terms_of(input, axis) > _MOST_BYTES
    ),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        given(np.full(9_000_000, 250, np.uint8), UINT8, 0.1), expect([25], UINT8, 0.1), 0, _MEAN
    ),
)


def _along_axis_0(steps: Steps, input: Term, output: Term, axis: int) -> None:
    inner, terms, outer = around(input.shape, axis)
    rows = input if 1 in (inner, terms) else input.shaped(inner, terms, outer).permuted(1, 0, 2)
    native_along(steps, rows.shaped(terms, inner * outer), output, 0)


Defect(
    "reduce-s32-columns",
    "Beyond axis 0, ReductionOperation and ArgMinMaxLayer pass the last columns of S32 through a float "
    "of 24 bits",
    since_24_11("ReductionOperation", "ArgMinMaxLayer"),
    applies=lambda input, axis: input.data_type is DataType.S32 and axis,
    remedy=Detour("the axis is permuted to the front", _along_axis_0),
    reproducer=lambda: Problem(
        given([[2**27] * 2, [1] * 2], "S32"), expect([[2**27 + 1] * 2], "S32"), 1, _SUM
    ),
    source="reduction_layer/generic/neon/impl.h: RedOpYZW",
)


def _mean_of_sums_from_0(steps: Steps, input: Term, output: Term, axis: int) -> None:
    steps.check_range(input.reduced(axis, "SUM"), 0, _INT32_MAX, "cast it to F32 first")
    _along_axis_0(steps, input, output, axis)


Defect(
    "reduce-s32-mean",
    "ReductionOperation's mean of S32 is right only along axis 0, and for sums that are not negative",
    on_cpu("ReductionOperation"),
    applies=lambda input, op: input.data_type is DataType.S32 and op is _MEAN,
    remedy=Detour(
        "the axis is permuted to the front, and the sums are checked", _mean_of_sums_from_0, refuses=True
    ),
    reproducer=lambda: Problem(given([-1, -2, -4], "S32"), expect([-2], "S32"), 0, _MEAN),
    source="reduction_layer/generic/neon/impl.h: RedOpX",
)


def _refuse_wrapped(steps: Steps, input: Term, output: Term, axis: int, op: ReductionOperation) -> None:
    def check() -> None:
        # What has wrapped is a multiple of 2**32 away from a rough result. That is NaN for inf times 0.
        rough = input.as_f32().reduced(axis, op.name)
        steps.native(output=(exact := output.blank()))
        loss = rough - exact.as_f32().view(shape=rough.shape)
        loss.name = "the part of the result that is lost"
        steps.check_range(loss, -(2**30), 2**30, "cast the input to F32 first", allows_nan=True)

    terms = input.dim(axis)
    roots = {_SQUARES: (_INT32_MAX / terms) ** 0.5, _PROD: _INT32_MAX ** (1 / terms)}
    steps.branch(input.within(int(roots.get(op, _INT32_MAX / terms))), failed=check)
    steps.native()


Limit(
    "reduce-s32-overflow",
    "ReductionOperation's sums and products of S32 wrap around",
    on_cpu_and_cl("ReductionOperation"),
    applies=lambda input, op: input.data_type is DataType.S32 and op in (_SUM, _SQUARES, _PROD),
    remedy=Detour(
        "large values are also reduced in F32, to refuse an overflow", _refuse_wrapped, refuses=True
    ),
    reproducer=lambda: Problem(given([2**30] * 2, "S32"), expect([_INT32_MAX], "S32"), 0, _SUM),
)
