"""Layers that join tensors, or cut one into several."""

from __future__ import annotations

from .._engine.operand import Operand
from .._values.dimensions import MAX_RANK
from . import rule
from ._common import MOVABLE, QUANTIZED_8
from ._moving import moved, replaced, with_trailing_ones
from .call import Call


def _check_alike(call: Call, inputs: tuple[Operand, ...], *, requantizes: bool = False) -> None:
    call.require(inputs, "inputs", "is empty; pass at least one tensor")
    first = inputs[0]
    call.types(first, *MOVABLE)
    call.same_type(*inputs)
    for other in inputs:
        call.require(other.spec.channels == first.spec.channels, other, f"must have the channels of {first}")
        same = not first.is_quantized or other.quantization == first.quantization
        call.require(same or requantizes, other, f"must have the quantization of {first}")


@rule("ConcatenateLayer", channels=True)
def concatenate(call: Call, inputs: tuple[Operand, ...], output: Operand, axis: int) -> None:
    may_requantize = len(inputs) > 1 and inputs[0].data_type in QUANTIZED_8
    _check_alike(call, inputs, requantizes=may_requantize)
    call.require(axis < MAX_RANK, "axis", f"must be from 0 to {MAX_RANK - 1}, not {axis}")
    first = inputs[0]
    for other in inputs:
        call.shape(other, replaced(first.shape, axis, other.dim(axis)))
    whole = with_trailing_ones(first.shape, max(one.rank for one in inputs))
    shape = replaced(whole, axis, sum(one.dim(axis) for one in inputs))
    if may_requantize:
        call.output(output, shape, like=first, channels=first.spec.channels)
    else:
        moved(call, output, shape, first)


@rule("StackLayer", channels=True)
def stack(call: Call, inputs: tuple[Operand, ...], axis: int, output: Operand) -> None:
    _check_alike(call, inputs)
    first = inputs[0]
    for other in inputs:
        call.shape(other, first.shape)
    axis = call.axis("axis", axis, first.rank + 1)
    moved(call, output, (*first.shape[:axis], len(inputs), *first.shape[axis:]), first)


@rule("Unstack", channels=True)
def unstack(call: Call, input: Operand, outputs: tuple[Operand, ...], axis: int) -> None:
    axis = call.axis("axis", axis, input.rank)
    call.require(
        1 <= len(outputs) <= input.dim(axis),
        "outputs",
        f"must have from 1 to {input.dim(axis)} tensors, the size of axis {axis}, and has {len(outputs)}",
    )
    for output in outputs:
        moved(call, output, replaced(input.shape, axis), input)


@rule("Split", channels=True)
def split(call: Call, input: Operand, outputs: tuple[Operand, ...], axis: int) -> None:
    axis = call.axis("axis", axis, input.rank)
    call.require(outputs, "outputs", "is empty; pass at least one tensor")
    size = input.dim(axis)
    if any(one.is_empty for one in outputs):
        sizes = [size // len(outputs)] * len(outputs)
        mend = f"cannot share the {size} along axis {axis} equally; init each with its shape"
    else:
        sizes = [one.dim(axis) for one in outputs]
        mend = f"have the sizes {sizes} along axis {axis}, which must add up to {size}"
    call.require(sum(sizes) == size, "outputs", mend)
    for output, part in zip(outputs, sizes, strict=True):
        moved(call, output, replaced(input.shape, axis, part), input)
