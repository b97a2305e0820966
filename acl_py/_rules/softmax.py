"""Softmax and its logarithm."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, floats
from .call import Call

LOG_RANGE = 16  # a quantized logarithm covers -16 to 0


@rule("SoftmaxLayer", "LogSoftmaxLayer")
def softmax(
    call: Call, input: Operand, output: Operand, beta: float, axis: int, *, is_log: bool = False
) -> None:
    is_log = is_log or call.family == "LogSoftmaxLayer"
    call.types(input, *floats(call), *QUANTIZED_8)
    call.require(math.isfinite(beta), "beta", f"must be finite, not {beta:g}")
    call.axis("axis", axis, input.rank)
    lowest = -128 if input.data_type is DataType.QASYMM8_SIGNED else 0
    fixed = QuantizationInfo(LOG_RANGE / 256, lowest + 255) if is_log else QuantizationInfo(1 / 256, lowest)
    call.output(output, input.shape, like=input, quantization=fixed)
    call.roles.allow_in_place()
