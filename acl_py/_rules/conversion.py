"""Conversions between data types."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataLayout, DataType
from . import rule
from ._common import MOVABLE, QUANTIZED_8, floats
from .call import Call

_FLOATS = (DataType.F32, DataType.F16, DataType.BFLOAT16)


@rule("Cast", "DepthConvertLayer")
def cast(call: Call, input: Operand, output: Operand, policy: ConvertPolicy, shift: int = 0) -> None:
    """ACL's validate knows the pairs of types."""
    call.require(
        output.data_type is not DataType.UNKNOWN, output, "needs the type to convert to; init it first"
    )
    types = [kind for kind in MOVABLE if kind not in _FLOATS or kind in floats(call)]
    call.types(input, *types)
    call.require(output.data_type is not input.data_type, output, "has the input's type; use a Copy layer")
    call.output(output, input.shape, like=input, types=types)
    from_float = input.data_type in _FLOATS
    if shift:
        call.require(shift < 8, "shift", f"must be under 8, not {shift}")
        call.require(
            not from_float and output.data_type not in _FLOATS, "shift", "is for integer types alone"
        )


@rule("QuantizationLayer")
def quantize(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    call.output(output, input.shape, like=input, types=(*QUANTIZED_8, DataType.QASYMM16, DataType.QSYMM8))


@rule("DequantizationLayer")
def dequantize(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *QUANTIZED_8, DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL, DataType.QSYMM16)
    if input.data_type is DataType.QSYMM8_PER_CHANNEL:
        call.require(input.layout in (DataLayout.NCHW, DataLayout.NHWC), input, "must be NCHW or NHWC")
        channels = input.dim("C")
        call.require(
            len(input.quantization.scale()) == channels,
            input,
            f"needs a scale for each of its {channels} channels",
        )
    call.output(output, input.shape, like=input, types=floats(call))
