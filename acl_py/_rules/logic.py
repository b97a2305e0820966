"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.dimensions import without_trailing_ones
from . import rule
from ._broadcast import broadcast_output
from ._common import MOVABLE, QUANTIZED_8, floats
from .call import Call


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
    call.roles.allow_in_place()


@rule("Select")
def select(call: Call, c: Operand, x: Operand, y: Operand, output: Operand) -> None:
    call.types(c, DataType.U8)
    call.types(x, *MOVABLE)
    call.same_type(x, y)
    call.shape(y, x.shape)
    call.require(not x.is_quantized or y.quantization == x.quantization, y, f"must have {x.quantization!r}")
    call.output(output, x.shape, like=x, quantization=x.quantization)
    call.roles.allow_in_place()
    if without_trailing_ones(c.shape) != without_trailing_ones(x.shape):
        by_slice = c.count == c.dim(0) and c.count in (x.shape[-1], x.dim(x.used_rank - 1))
        call.require(
            by_slice, c, f"must have the shape of {x}, or one value for each of its outermost slices"
        )
