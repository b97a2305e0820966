"""Layers that a tensor of indices or axes steers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataType
from . import rule
from ._common import floats
from ._moving import check_indices, moved, replaced
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import ScatterInfo

_SCATTERED_INTEGERS = (DataType.S32, DataType.S16, DataType.S8, DataType.U32, DataType.U16, DataType.U8)


@rule("Reverse")
def reverse(call: Call, input: Operand, output: Operand, axis: Operand) -> None:
    call.require(input.spec.element_size <= 4, input, "must have elements of 1, 2 or 4 bytes")
    call.require(input.rank <= 4, input, "must have at most 4 dimensions")
    check_indices(call, axis, DataType.U32, DataType.S32)
    call.max_rank(1, axis)
    moved(call, output, input.shape, input)
    call.check_range(axis, -input.rank, input.rank - 1)


@rule("Gather", channels=True)
def gather(call: Call, input: Operand, indices: Operand, output: Operand, axis: int) -> None:
    check_indices(call, indices, DataType.U32, DataType.S32)
    axis = call.axis("axis", axis, input.rank)
    moved(call, output, replaced(input.shape, axis, *indices.shape), input)
    call.check_range(indices, 0, input.dim(axis) - 1)


@rule("Scatter")
def scatter(
    call: Call, src: Operand | None, updates: Operand, indices: Operand, output: Operand, info: ScatterInfo
) -> None:
    call.require(src or info.zero_initialization, "src", "is None, so info must ask for zero_initialization")
    call.types(updates, *floats(call), *_SCATTERED_INTEGERS)
    call.same_type(updates, src)
    call.types(indices, DataType.S32)
    call.output(output, None if src is None else src.shape, like=src or updates)
    shape, length = (src or output).shape, indices.dim(0)
    most = min(len(shape), 5)
    call.require(length <= most, indices, f"must have at most {most} coordinates in each index")
    call.shape(updates, (*shape[: len(shape) - length], *indices.shape[1:]) or (1,))
