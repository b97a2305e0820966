"""What the detection layers share."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.data_types import LARGEST_F32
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


def check_finite(call: Call, boxes: Operand) -> None:
    if boxes.data_type in (DataType.F32, DataType.F16):
        call.check_range(
            boxes, -LARGEST_F32, LARGEST_F32, "boxes must be finite, for their overlaps to be known"
        )
