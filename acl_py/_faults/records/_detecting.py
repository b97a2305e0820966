"""What the remedies of the detection layers share."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ComparisonOperation, ConvertPolicy, DataType
from ..._values.scalars import QuantizationInfo
from ..detours import activated, as_f32, plain
from ..planner import Steps


def scratch(steps: Steps, *shape: int, data_type: DataType = DataType.F32) -> Operand:
    return steps.temporary(shape=shape, data_type=data_type)


def numbers(steps: Steps, values: Any) -> Operand:
    return steps.constant(np.atleast_1d(values), data_type=DataType.F32)


def real_coordinates(steps: Steps, boxes: Operand) -> Operand:
    """As as_f32, but also for QASYMM16, which DequantizationLayer lacks."""
    if boxes.data_type is not DataType.QASYMM16:
        return as_f32(steps, boxes)
    stored, wide = (
        boxes.view(data_type=DataType.U16, quantization=QuantizationInfo()),
        plain(steps, boxes, DataType.U32),
    )
    steps.layer("Cast", stored, wide, ConvertPolicy.SATURATE)
    return activated(
        steps, as_f32(steps, wide.view(data_type=DataType.S32)), "LINEAR", boxes.quantization.uniform().scale
    )


def compared(steps: Steps, tested: Operand, operation: str, bound: float) -> Operand:
    mask = plain(steps, tested, DataType.U8)
    limit = numbers(steps, bound).view(layout=tested.layout)
    family = "Comparison" if steps.backend == "CL" else "ElementwiseComparison"
    steps.layer(family, tested, limit, mask, ComparisonOperation[operation])
    return mask


def selected(steps: Steps, mask: Operand, then: Operand, otherwise: Operand) -> Operand:
    result = steps.temporary(then)
    steps.layer("Select", mask, then, otherwise, result)
    return result


def fitting(steps: Steps, boxes: Operand, min_size: float, image: tuple[float, ...] = ()) -> Operand:
    """A mask of the boxes that are large enough, and whose centres are inside an image of that size."""
    count = boxes.count // 4
    planes, masks = scratch(steps, count, 4), []
    steps.layer("Transpose", boxes.view(shape=(4, count)), planes)
    for axis in range(2):
        low, high = (planes.part((count,), (0, row)) for row in (axis, axis + 2))
        extent = scratch(steps, count)
        steps.layer("ArithmeticSubtraction", high, low, extent, ConvertPolicy.SATURATE)
        masks.append(compared(steps, extent, "GreaterEqual", min_size - 1))  # a box includes its last pixel
        if image:
            middle = scratch(steps, count)
            steps.layer("ArithmeticAddition", high, low, middle, ConvertPolicy.SATURATE)
            masks.append(compared(steps, middle, "Less", 2 * image[axis] - 1))
    result = masks[0]
    for mask in masks[1:]:
        result = selected(steps, result, mask, result)
    return result
