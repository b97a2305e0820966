"""Reductions: the axes and types that ACL refuses, and integers."""

from __future__ import annotations

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataType, ReductionOperation
from ..._values.dimensions import Coordinates, around
from ..detours import as_f32, plain
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import AARCH64, ALL, ARMHF, Detour, Fault, Setup, Symptom, Where
from . import reduction_floats  # noqa: F401
from ._axes import Axes, axes_of, merge_neighbours, native_along, reduce_in_turn, terms_of
from ._reducing import counted_in_steps, reduced, requantizes, round_into, scale_ratio, swapped

_MEANS = ("ReductionOperation", "ReduceMean")
_SUM, _MEAN = ReductionOperation.SUM, ReductionOperation.MEAN_SUM
_SQUARES, _PROD = ReductionOperation.SUM_SQUARE, ReductionOperation.PROD
_MOST_BYTES = 2**23  # that 32 bits can add up
_MOST_BYTES_IN_F32 = 2**16
_INT32_MAX = 2**31 - 1


def _is_awkward(
    steps: Steps, input: Operand, output: Operand, axis: int, op: ReductionOperation, keep_dims: bool
) -> bool:
    if input.spec.channels == 2:
        return axis != 2 or not keep_dims
    if keep_dims or not 0 <= axis < min(input.used_rank, 4):
        return not 0 <= axis < 4 or not keep_dims
    # The axis is dropped by reshaping a tensor with the input's quantization, or of S32.
    is_retyped = requantizes(input, output) or output.data_type is DataType.U32
    return steps.family == "ReductionOperation" and is_retyped


def _merge_dimensions(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    source, (axis,) = merge_neighbours(input, axis)
    native_along(steps, source, output, axis)


Fault(
    "reduce-axes",
    "ReductionOperation and ArgMinMaxLayer refuse an axis that is negative, above 3 or a trailing 1, most "
    "axes of complex numbers, and some outputs without the axis",
    Where("ReductionOperation", "ArgMinMaxLayer", seen=ALL, backends="NE CL"),
    applies=_is_awkward,
    remedy=Detour("the dimensions on each side of the axis are merged", _merge_dimensions),
    reproducer=lambda: Problem(holding(np.ones((2, 1, 1, 1, 3))), wanted([[[[[2, 2, 2]]]]]), 4, _SUM),
    symptom=Symptom.REFUSED,
)


Fault(
    "reduce-memory-manager",
    "With a memory manager, ReductionOperation crashes if it drops the axis",
    Where("ReductionOperation", seen="20.08", fixed="24.11"),
    applies=lambda steps, keep_dims: steps.is_managed and not keep_dims,
    remedy=Detour("the output is written as if it kept the axis", _merge_dimensions),
    reproducer=lambda: Setup([Problem(holding([[1, 2]]), wanted([3]), 0, _SUM, False)], managed=True),
)


def _exactly(steps: Steps, input: Operand, output: Operand, axis: Axes, op: ReductionOperation) -> None:
    ratio, result = scale_ratio(input, output), plain(steps, output)
    if op is _PROD:
        reduce_in_turn(steps, as_f32(steps, input), result, axis, op)
        return round_into(steps, result, 1 / output.quantization.uniform().scale, output)
    reduce_in_turn(steps, counted_in_steps(steps, input), result, axis, _SUM if op is _MEAN else op)
    factor = {_MEAN: 1 / terms_of(input, axis), _SQUARES: input.quantization.uniform().scale}.get(op, 1)
    round_into(steps, result, ratio * factor, output)


_IN_F32 = Detour("computed in F32, and rounded once", _exactly)


def _mean_by_reductions(steps: Steps, input: Operand, output: Operand, axis: Axes) -> None:
    is_rounded_twice = input.is_quantized and len(merge_neighbours(input, axis)[1]) > 1
    (_exactly if is_rounded_twice else reduce_in_turn)(steps, input, output, axis, _MEAN)


def _has_awkward_axes(input: Operand, axis: Coordinates) -> bool:
    counts_ones = min(axis) < 0 and input.used_rank < input.rank
    return counts_ones or max(axes_of(input, axis)) >= min(input.used_rank, 4)


Fault(
    "mean-axes",
    "ReduceMean refuses an axis that is above 3 or a trailing 1, and counts a negative one without trailing "
    "1s",
    Where("ReduceMean", seen=ALL, backends="NE CL"),
    applies=_has_awkward_axes,
    remedy=Detour("a ReductionOperation for each run of neighbouring axes", _mean_by_reductions),
    reproducer=lambda: Problem(holding([[1, 3]]), [1], True, wanted([[1, 3]])),
    symptom=Symptom.REFUSED,
)

Fault(
    "mean-rounds-each-axis",
    "ReduceMean rounds, and may saturate, quantized values after each axis",
    Where("ReduceMean", seen=ALL, backends="NE CL"),
    applies=lambda input, axis: input.is_quantized and len(axis) > 1,
    remedy=Detour("neighbouring axes are merged, and others are reduced in F32", _mean_by_reductions),
    reproducer=lambda: Problem(
        holding([[[1, 1], [1, 1], [0, 0]], [[0, 1], [0, 1], [0, 0]]], "QASYMM8", 1.0),
        [0, 1],
        True,
        wanted([[[1]], [[0]]], "QASYMM8", 1.0, atol=0),
    ),
)


def _through_s32(steps: Steps, output: Operand) -> None:
    if output.data_type is DataType.U32:
        return steps.native(output=output.view(data_type=DataType.S32))
    wide = output.view(data_type=DataType.S64)
    if steps.backend == "CL":
        return steps.native(output=wide)
    steps.native(output=(narrow := plain(steps, output, DataType.S32)))
    steps.layer("Cast", narrow, wide, ConvertPolicy.SATURATE)


Fault(
    "argmax-index-types",
    "ArgMinMaxLayer's validate refuses the unsigned and, on the CPU, the 64-bit indices that its header "
    "lists",
    Where("ArgMinMaxLayer", seen=ALL, backends="NE CL"),
    applies=lambda output: output.data_type is not DataType.S32,
    remedy=Detour("signed indices are written, and widened if need be", _through_s32),
    reproducer=lambda: Problem(holding([[1, 3]]), 0, wanted([1], "U32"), ReductionOperation.ARG_IDX_MAX),
    symptom=Symptom.REFUSED,
)

Fault(
    "reduce-quantized-products",
    "ReductionOperation has no quantized SUM_SQUARE, and its quantized PROD is steps off or wraps",
    Where("ReductionOperation", seen=ALL, backends="NE CL"),
    applies=lambda input, op: input.is_quantized and op in (_SQUARES, _PROD),
    remedy=_IN_F32,
    reproducer=lambda: Problem(holding([3, 4], "QASYMM8", 1.0), wanted([25], "QASYMM8", 1.0), 0, _SQUARES),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _misses_quantization(input: Operand, output: Operand, op: ReductionOperation) -> bool:
    # A mean heeds it, by a factor and an offset that cancel in F32 if they are large.
    return requantizes(input, output) and (op is not _MEAN or scale_ratio(input, output) > 1000)


Fault(
    "reduce-requantize",
    "ReductionOperation ignores or refuses an output with a quantization of its own",
    Where(*_MEANS, seen=ALL, backends="NE CL"),
    applies=_misses_quantization,
    remedy=_IN_F32,
    reproducer=lambda: Problem(holding([3, 4], "QASYMM8", 1.0), wanted([14], "QASYMM8", 0.5), 0, _SUM),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)

Fault(
    "reduce-quantized-sum-tail",
    "In the last columns of a quantized SUM beyond axis 0, ReductionOperation takes the offset as unsigned, "
    "and keeps 24 bits",
    Where("ReductionOperation", seen="24.11 52.3.0", absent="20.08"),
    applies=lambda input, axis, op: (
        input.is_quantized
        and op is _SUM
        and axis
        and (input.quantization.uniform().offset < 0 or input.dim(axis) > _MOST_BYTES_IN_F32)
    ),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        holding([[-7, -7], [0, 0]], "QASYMM8_SIGNED", 1.0, -10),
        wanted([[3, 3]], "QASYMM8_SIGNED", 1.0, -10),
        1,
        _SUM,
    ),
)

Fault(
    "reduce-quantized-overflow",
    "ReductionOperation and ReduceMean add quantized values up in 32 bits, which 9 million overflow",
    Where(*_MEANS, seen=ALL),
    applies=lambda input, axis, op: (
        input.is_quantized and op in (_SUM, _MEAN) and terms_of(input, axis) > _MOST_BYTES
    ),
    remedy=_IN_F32,
    reproducer=lambda: Problem(
        holding(np.full(9_000_000, 250, np.uint8), "QASYMM8", 0.1), wanted([250], "QASYMM8", 0.1), 0, _MEAN
    ),
)


def _is_quantized_mean(input: Operand, op: ReductionOperation) -> bool:
    return input.is_quantized and op is _MEAN


def _mean_of_thirds() -> Problem:
    columns = holding([[0] * 16, [1] * 16, [1] * 16], "QASYMM8", 1.0)
    return Problem(columns, wanted([[1] * 16], "QASYMM8", 1.0, atol=0), 1, _MEAN)


Fault(
    "reduce-mean-truncates",
    "ReductionOperation and ReduceMean truncate a quantized mean, by up to a whole step and unlike on each "
    "axis",
    Where(*_MEANS, seen="20.08", fixed="24.11", needs=[AARCH64]),
    applies=_is_quantized_mean,
    remedy=_IN_F32,
    reproducer=_mean_of_thirds,
)

Fault(
    "reduce-mean-truncates-32-bit",
    "ReductionOperation and ReduceMean round a quantized mean along axis 0, and truncate it along the others",
    Where(*_MEANS, seen="20.08 24.11", needs=[ARMHF]),
    applies=_is_quantized_mean,
    remedy=_IN_F32,
    reproducer=_mean_of_thirds,
)

Fault(
    "reduce-mean-truncates-cl",
    "CLReductionOperation and CLReduceMean truncate a quantized mean, and may refuse to requantize it",
    Where(*_MEANS, seen="24.11", backends="CL"),
    applies=_is_quantized_mean,
    remedy=_IN_F32,
    reproducer=_mean_of_thirds,
)


def _may_tie_along_rows(input: Operand, output: Operand, axis: Axes, op: ReductionOperation) -> bool:
    if not _is_quantized_mean(input, op) or axes_of(input, axis) != [0]:
        return False
    # The mean of an odd number of integers misses a half by more than F32 errs, unless they are many.
    return input.dim(0) % 2 == 0 or input.dim(0) > 4096 or requantizes(input, output)


def _mean_of_columns(steps: Steps, input: Operand, output: Operand) -> None:
    _, terms, rows = around(input.shape, 0)
    columns = input.view(shape=(rows, terms))
    if min(rows, terms) > 1:
        columns = steps.temporary(columns)
        steps.layer("Transpose", input.view(shape=(terms, rows)), columns)
    steps.layer("ReductionOperation", columns, output.view(shape=(rows, 1)), 1, _MEAN, True)


Fault(
    "reduce-mean-ties",
    "ReductionOperation and ReduceMean round a quantized mean's ties up along axis 0, and to even along the "
    "others",
    Where(*_MEANS, seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=_may_tie_along_rows,
    remedy=Detour("the rows are transposed, and reduced along axis 1", _mean_of_columns),
    reproducer=lambda: Problem(
        holding([0, 0, 1, 1], "QASYMM8", 1.0), wanted([0], "QASYMM8", 1.0, atol=0), 0, _MEAN
    ),
)


def _along_axis_0(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    inner, terms, outer = shape = around(input.shape, axis)
    rows = input if 1 in (inner, terms) else swapped(steps, input.view(shape=shape))
    native_along(steps, rows.view(shape=(terms, inner * outer)), output, 0)


Fault(
    "reduce-s32-columns",
    "Beyond axis 0, ReductionOperation and ArgMinMaxLayer pass the last columns of S32 through a float of "
    "24 bits",
    Where("ReductionOperation", "ArgMinMaxLayer", seen="24.11 52.3.0", absent="20.08"),
    applies=lambda input, axis: input.data_type is DataType.S32 and axis,
    remedy=Detour("the axis is permuted to the front", _along_axis_0),
    reproducer=lambda: Problem(
        holding([[2**27] * 2, [1] * 2], "S32"), wanted([[2**27 + 1] * 2], "S32"), 1, _SUM
    ),
)


def _mean_of_sums_from_0(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    steps.check_range(reduced(steps, input, axis, "SUM"), 0, _INT32_MAX, "cast it to F32 first")
    _along_axis_0(steps, input, output, axis)


Fault(
    "reduce-s32-mean",
    "ReductionOperation's mean of S32 is right only along axis 0, and for sums that are not negative",
    Where("ReductionOperation", seen=ALL),
    applies=lambda input, op: input.data_type is DataType.S32 and op is _MEAN,
    remedy=Detour(
        "the axis is permuted to the front, and the sums are checked", _mean_of_sums_from_0, refuses=True
    ),
    reproducer=lambda: Problem(holding([-1, -2, -4], "S32"), wanted([-2], "S32"), 0, _MEAN),
)


def _refuse_wrapped(steps: Steps, input: Operand, output: Operand, axis: int, op: ReductionOperation) -> None:
    terms = input.dim(axis)
    roots = {_SQUARES: (_INT32_MAX / terms) ** 0.5, _PROD: _INT32_MAX ** (1 / terms)}
    harmless = int(roots.get(op, _INT32_MAX / terms))
    with steps.when(steps.test_range(input, -harmless, harmless), False):
        # What has wrapped is a multiple of 2**32 away from a rough result. That is NaN for inf times 0.
        rough = reduced(steps, as_f32(steps, input), axis, op.name)
        steps.native(output=(exact := steps.temporary(output)))
        loss = steps.temporary(rough)
        wrapped = as_f32(steps, exact).view(shape=rough.shape)
        steps.layer("ArithmeticSubtraction", rough, wrapped, loss, ConvertPolicy.SATURATE)
        loss.name = "the part of the result that is lost"
        steps.check_range(loss, -(2**30), 2**30, "cast the input to F32 first", allows_nan=True)
    steps.native()


Fault(
    "reduce-s32-overflow",
    "ReductionOperation's sums and products of S32 wrap around",
    Where("ReductionOperation", seen=ALL, backends="NE CL"),
    applies=lambda input, op: input.data_type is DataType.S32 and op in (_SUM, _SQUARES, _PROD),
    remedy=Detour(
        "large values are also reduced in F32, to refuse an overflow", _refuse_wrapped, refuses=True
    ),
    reproducer=lambda: Problem(holding([2**30] * 2, "S32"), wanted([_INT32_MAX], "S32"), 0, _SUM),
)
