"""What the remedies of reductions, normalizations, softmax and pooling share."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..._generated.enums import DataType
from ..._values.data_types import LARGEST_F16
from ..._values.dimensions import around
from ..planner import Steps
from ..record import Detour, Turn, Where, on_cl, with_f16
from ..remedies import AROUND_AXIS, in_f32
from ..term import Term

# Each addition may lose 2**-24 of the running sum, so this many stay within 1e-4.
LONGEST_CHAIN = 1536
LONGEST_F16_SUM = 128  # in F16, 2048 + 1 is 2048


def summing_f16(*families: str) -> tuple[Where, Where]:
    return with_f16(*families), on_cl(*families)


def chain_of(input: Term, axis: int) -> int:
    """The additions that follow one another in a sum of F32. Axis 0 is shared among a vector's lanes."""
    return input.dim(axis) if axis else input.dim(0) // 4


def requantizes(input: Term, output: Term) -> bool:
    return input.is_quantized and output.is_quantized and input.quantization != output.quantization


def store_steps(values: Term, scale: float, output: Term) -> None:
    """Quantizes F32 values, each of which counts steps of `scale`."""
    values.linear(scale / output.scale, into=values).store(output.in_steps())


def merged(input: Term, axis: int) -> tuple[Term, int]:
    """A view of at most three dimensions, and where the axis is in it: 0 or 1."""
    inner, size, outer = around(input.shape, axis)
    if 1 in (inner, size):
        return input.shaped(size, inner * outer), 0
    return input.shaped(inner, size, outer), 1


def _merge_around_axis(steps: Steps, input: Term, output: Term, axis: int) -> None:
    source, axis = merged(input, axis + input.rank if axis < 0 else axis)
    steps.native(input=source, output=output.view(shape=source.shape), axis=axis)


MERGE_AROUND_AXIS = Detour(AROUND_AXIS, _merge_around_axis, turn=Turn.FIRST)


def along_rows(steps: Steps, input: Term, output: Term, axis: int) -> None:
    """Runs a layer that keeps the shape along axis 0 instead."""
    source, axis = merged(input, axis)
    result = output.view(shape=source.shape)
    if not axis:
        return steps.native(input=source, output=result, axis=0)
    source = source.permuted(1, 0, 2)
    steps.native(input=source, output=(turned := result.blank(shape=source.shape)), axis=0)
    turned.permuted(1, 0, 2, into=result)


def sum_f16(steps: Steps, input: Term, terms: int) -> None:
    if terms > LONGEST_F16_SUM:
        return in_f32(steps)
    steps.native_if(input.within(LARGEST_F16 / 2 / terms, True), otherwise=lambda: in_f32(steps))


def differing(first: Term, second: Term | float) -> Term:
    """A mask, as QASYMM8 so that it can be reduced and pooled. NaN alone differs from itself."""
    return first.combined("NotEqual", second).typed(DataType.QASYMM8, 1)


def restore_nan(steps: Steps, input: Term, mend: Callable[[Term], tuple[Term, Term]]) -> None:
    """If there is a NaN, `mend` turns a mask of them into a mask of the output, and the values for there."""

    def detour() -> None:
        mask, values = mend(differing(input, input))
        steps.native()
        mask.select(values, steps.output, steps.output)

    steps.native_if(input.within(math.inf), otherwise=detour)
