"""What the detection layers share."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, DataType
from .._generated.options import ActivationLayerInfo
from .._values.scalars import QuantizationInfo
from .call import Call

# The one quantization that ACL has for the coordinates of boxes.
EIGHTHS = QuantizationInfo(0.125, 0)


def check_positive(call: Call, name: str, **values: float) -> None:
    for field, value in values.items():
        call.require(0 < value < math.inf, name, f"needs {field} above 0, not {value:g}")


def check_coordinates(
    call: Call, boxes: Operand, like: Operand, quantized: DataType = DataType.QASYMM16
) -> None:
    """Boxes have the type of `like` if that is a float, and otherwise count eighths of a pixel."""
    call.types(boxes, quantized if like.is_quantized else like.data_type)
    call.require(not like.is_quantized or boxes.quantization == EIGHTHS, boxes, f"must have {EIGHTHS!r}")


def declare_coordinates(call: Call, boxes: Operand, shape: tuple[int, ...], like: Operand) -> None:
    types = [DataType.QASYMM16] if like.is_quantized else []
    call.output(boxes, shape, like=like, types=types, quantization=EIGHTHS)


def check_scores(call: Call, scores: Operand) -> None:
    if scores.data_type in (DataType.F32, DataType.F16):
        call.check_range(scores, -math.inf, math.inf, "scores must be numbers, to be ranked")


def scratch_like(call: Call, like: Operand, data_type: DataType = DataType.F32) -> Operand:
    return call.temporary(shape=like.shape, data_type=data_type, layout=like.layout)


def to_f32(call: Call, operand: Operand) -> Operand:
    """`operand` itself, or a copy with its real values."""
    if operand.data_type is DataType.F32:
        return operand
    result = scratch_like(call, operand)
    if operand.data_type is DataType.QASYMM16:  # which DequantizationLayer lacks
        wide, whole = scratch_like(call, operand, DataType.U32), scratch_like(call, operand)
        stored = operand.view(data_type=DataType.U16, quantization=QuantizationInfo())
        scale, offset = operand.quantization.uniform()
        call.layer("Cast", stored, wide, ConvertPolicy.SATURATE)
        call.layer("Cast", wide.view(data_type=DataType.S32), whole, ConvertPolicy.SATURATE)
        linear = ActivationLayerInfo(ActivationFunction.LINEAR, scale, -scale * offset)
        call.layer("ActivationLayer", whole, result, linear)
    else:
        convert(call, operand, result)
    return result


def convert(call: Call, source: Operand, target: Operand) -> None:
    """Copies real values to or from F32."""
    if source.data_type is target.data_type:
        call.layer("Copy", source, target)
    elif source.is_quantized or target.is_quantized:
        call.layer("DequantizationLayer" if source.is_quantized else "QuantizationLayer", source, target)
    else:
        call.layer("Cast", source, target, ConvertPolicy.SATURATE)
