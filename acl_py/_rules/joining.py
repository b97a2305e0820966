"""Layers that join tensors, or cut one into several."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.dimensions import MAX_RANK
from . import rule
from ._common import MOVABLE, QUANTIZED_8
from ._moving import KERNEL_RANK, copy, folded, moved, padded, replaced
from .call import Call


def concatenates_along(axis: int, operand: Operand) -> bool:
    """Whether NE's kernel for this axis takes the type."""
    common = operand.data_type in (DataType.F32, DataType.F16, *QUANTIZED_8) and operand.spec.channels == 1
    return axis < 2 or (axis < KERNEL_RANK and common)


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
    whole = padded(first.shape, max(one.rank for one in inputs))
    shape = replaced(whole, axis, sum(one.dim(axis) for one in inputs))
    if may_requantize:
        call.output(output, shape, like=first, channels=first.spec.channels)
    else:
        moved(call, output, shape, first)
    # Along axis 3, ACL requantizes the first 16 elements of a row over and over, and skips the others.
    # Along axis 1, CL requantizes signed values as unsigned.
    is_faulty = axis == 3 or (axis == 1 and call.backend == "CL")
    skips = is_faulty and any(one.quantization != output.quantization for one in inputs)
    if len(inputs) == 1:
        copy(call, first, output)
    elif skips or not concatenates_along(axis, first) or (call.backend == "CL" and output.used_rank > 4):
        call.native(
            inputs=tuple(_rows(one, axis + 1) for one in inputs), output=_rows(output, axis + 1), axis=0
        )


def _rows(operand: Operand, rank: int) -> Operand:
    """A matrix, each of whose rows is the first `rank` dimensions."""
    width = math.prod(operand.shape[:rank])
    return operand.view(shape=(width, operand.count // width), keep_rank=2)


@rule("StackLayer", channels=True)
def stack(call: Call, inputs: tuple[Operand, ...], axis: int, output: Operand) -> None:
    _check_alike(call, inputs)
    first = inputs[0]
    for other in inputs:
        call.shape(other, first.shape)
    axis = call.axis("axis", axis, first.rank + 1)
    moved(call, output, (*first.shape[:axis], len(inputs), *first.shape[axis:]), first)
    if axis <= first.used_rank <= KERNEL_RANK:
        call.native(axis=axis)
    else:
        call.native(inputs=tuple(_rows(one, axis) for one in inputs), axis=1, output=folded(output, axis))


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
    if max(axis, 1) < input.used_rank <= KERNEL_RANK:
        call.native(axis=axis)
    else:
        call.native(input=folded(input, axis), outputs=tuple(_rows(one, axis) for one in outputs), axis=1)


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
    if len(outputs) == 1:
        copy(call, input, outputs[0])
    elif input.used_rank > KERNEL_RANK:
        call.native(input=folded(input, axis), outputs=tuple(folded(one, axis) for one in outputs), axis=1)
    else:
        # ACL takes nothing from the trailing 1s that an output has dropped.
        call.native(outputs=tuple(one.view(keep_rank=input.used_rank) for one in outputs))
