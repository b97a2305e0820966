"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.dimensions import without_trailing_ones
from .._values.scalars import QuantizationInfo
from . import rule
from ._broadcast import broadcast_output
from ._common import MOVABLE, QUANTIZED_8, floats
from .call import Call

_UNSIGNED = {1: DataType.U8, 2: DataType.U16, 4: DataType.U32}  # by size


@rule("ElementwiseComparison", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")
def compare(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    call.types(input1, *floats(call), DataType.U8, DataType.S16, DataType.S32, *QUANTIZED_8)
    call.same_type(input1, input2)
    broadcast_output(call, input1, input2, output, DataType.U8)


@rule("LogicalAnd", "LogicalOr", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def combine(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    call.types(input1, DataType.U8)
    call.same_type(input1, input2)
    if call.family.startswith("Bitwise"):
        call.shape(input2, input1.shape)
    broadcast_output(call, input1, input2, output)
    call.roles.allow_in_place()


@rule("LogicalNot", "BitwiseNot")
def invert(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, DataType.U8)
    call.output(output, input.shape, like=input)
    if call.name != "CLLogicalNot":  # there a row's last vector overlaps the one before it
        call.roles.allow_in_place()


@rule("Select")
def select(call: Call, c: Operand, x: Operand, y: Operand, output: Operand) -> None:
    call.types(c, DataType.U8)
    call.types(x, *MOVABLE)
    call.require(x.spec.element_size in _UNSIGNED, x, "must have a type of at most 32 bits")
    call.same_type(x, y)
    call.shape(y, x.shape)
    call.require(not x.is_quantized or y.quantization == x.quantization, y, f"must have {x.quantization!r}")
    call.output(output, x.shape, like=x, quantization=x.quantization)
    call.roles.allow_in_place()
    shape, rank = x.shape, 0
    if without_trailing_ones(c.shape) != without_trailing_ones(shape):
        by_slice = c.count == c.dim(0) and c.count in (shape[-1], x.dim(x.used_rank - 1))
        call.require(
            by_slice, c, f"must have the shape of {x}, or one value for each of its outermost slices"
        )
        shape, rank = (x.count // c.count, c.count), 2  # a single slice keeps its dimension
    # ACL has kernels for plain types alone.
    first, second, result = (
        operand.view(
            keep_rank=rank,
            shape=shape,
            data_type=_UNSIGNED[x.spec.element_size],
            quantization=QuantizationInfo(),
        )
        for operand in (x, y, output)
    )
    call.native(x=first, y=second, output=result)
