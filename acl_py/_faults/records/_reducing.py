"""What the remedies of reductions, normalizations, softmax and pooling share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._engine.operand import Operand
from ..._generated.enums import ComparisonOperation, DataType, ReductionOperation
from ..._values.data_types import LARGEST_F16
from ..._values.dimensions import around
from ..._values.scalars import QuantizationInfo
from ..detours import activated, as_f32, in_f32, plain
from ..planner import Steps
from ..record import F16, Fault, Where

# Each addition may lose 2**-24 of the running sum, so this many stay within 1e-4.
LONGEST_CHAIN = 1536
LONGEST_F16_SUM = 128  # in F16, 2048 + 1 is 2048
_ROUNDER = 1.5 * 2**23  # in F32, adding this leaves no bits for a fraction


def f16_faults(id: str, summary: str, families: Sequence[str], **fields: Any) -> None:
    """A record for the CPU, which needs F16 kernels, and one for CL, which does not."""
    Fault(id, summary, Where(*families, seen="24.11 52.3.0", needs=[F16]), **fields)
    Fault(f"{id}-cl", summary, Where(*families, seen="24.11", backends="CL"), **fields)


def chain_of(input: Operand, axis: int) -> int:
    """The additions that follow one another in a sum of F32. Axis 0 is shared among a vector's lanes."""
    return input.dim(axis) if axis else input.dim(0) // 4


def requantizes(input: Operand, output: Operand) -> bool:
    return input.is_quantized and output.is_quantized and input.quantization != output.quantization


def scale_ratio(input: Operand, output: Operand) -> float:
    return input.quantization.uniform().scale / output.quantization.uniform().scale


def merged(input: Operand, axis: int) -> tuple[Operand, int]:
    """A view of at most three dimensions, and where the axis is in it: 0 or 1."""
    inner, size, outer = around(input.shape, axis)
    if 1 in (inner, size):
        return input.view(shape=(size, inner * outer)), 0
    return input.view(shape=(inner, size, outer)), 1


def swapped(steps: Steps, input: Operand) -> Operand:
    """A copy of a tensor of three dimensions, with the first two swapped."""
    result = steps.temporary(input, shape=(input.dim(1), input.dim(0), input.dim(2)))
    steps.layer("Permute", input, result, (1, 0, 2))
    return result


def along_rows(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    """Runs a layer that keeps the shape along axis 0 instead."""
    source, axis = merged(input, axis)
    result = output.view(shape=source.shape)
    if not axis:
        return steps.native(input=source, output=result, axis=0)
    source = swapped(steps, source)
    steps.native(input=source, output=(turned := steps.temporary(result, shape=source.shape)), axis=0)
    steps.layer("Permute", turned, result, (1, 0, 2))


def reduced(steps: Steps, input: Operand, axis: int, op: str) -> Operand:
    steps.layer("ReductionOperation", input, result := steps.temporary(), axis, ReductionOperation[op], True)
    return result


def detour_outside(
    steps: Steps, input: Operand, low: float, high: float, detour: Callable[[], None], allows_nan: bool = True
) -> None:
    """ACL's own function for the runs whose values lie from `low` to `high`, and `detour` for the others."""
    test = steps.test_range(input, low, high, allows_nan=allows_nan)
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        detour()


def sum_f16(steps: Steps, input: Operand, output: Operand, terms: int) -> None:
    if terms > LONGEST_F16_SUM:
        return in_f32(steps, input, output)
    limit = LARGEST_F16 / 2 / terms
    detour_outside(steps, input, -limit, limit, lambda: in_f32(steps, input, output))


def divide(steps: Steps, dividend: Operand, divisor: Operand, output: Operand) -> None:
    steps.layer(
        "ArithmeticDivision" if steps.backend == "CL" else "ElementwiseDivision", dividend, divisor, output
    )


def counted_in_steps(steps: Steps, input: Operand) -> Operand:
    """A quantized tensor in F32, counted in its steps. Sums of those are exact, in whatever order."""
    return as_f32(steps, input.view(quantization=QuantizationInfo(1.0, input.quantization.uniform().offset)))


def round_into(steps: Steps, values: Operand, factor: float, output: Operand) -> None:
    """`values` times `factor` are output steps. Quantizing alone rounds a row's last ties apart."""
    values = values.view(shape=(values.count,))
    for a, b in [(factor, 0.0)] * (factor != 1) + [(1.0, _ROUNDER), (1.0, -_ROUNDER)]:
        activated(steps, values, "LINEAR", a, b, into=values)
    unit = QuantizationInfo(1.0, output.quantization.uniform().offset)
    steps.layer("QuantizationLayer", values, output.view(shape=values.shape, quantization=unit))


def differing(steps: Steps, first: Operand, second: Operand) -> Operand:
    """A mask, as QASYMM8 so that it can be reduced and pooled. NaN alone differs from itself."""
    mask = plain(steps, first, DataType.U8)
    family = "Comparison" if steps.backend == "CL" else "ElementwiseComparison"
    steps.layer(family, first, second, mask, ComparisonOperation.NotEqual)
    return mask.view(data_type=DataType.QASYMM8, quantization=QuantizationInfo(1.0, 0))


def filled(steps: Steps, like: Operand, value: float) -> Operand:
    steps.layer("Fill", result := steps.temporary(like), value)
    return result


def select(steps: Steps, mask: Operand, chosen: Operand, other: Operand, output: Operand) -> None:
    flat = (output.count,)
    mask = mask.view(shape=flat, data_type=DataType.U8, quantization=QuantizationInfo())
    steps.layer("Select", mask, *(one.view(shape=flat) for one in (chosen, other, output)))


def restore_nan(
    steps: Steps, input: Operand, output: Operand, mend: Callable[[Operand], tuple[Operand, Operand]]
) -> None:
    """If there is a NaN, `mend` turns a mask of them into a mask of the output, and the values for there."""
    test, mended = steps.test_range(input, -math.inf, math.inf), None
    with steps.when(test, False):
        mended = mend(differing(steps, input, input))
    steps.native()
    if mended is not None:  # a hopeful plan lacks it
        with steps.when(test, False):
            select(steps, *mended, output, output)
