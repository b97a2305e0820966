"""Softmax and its logarithm."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, floats
from ._detours import around, in_f32, is_long_f16_sum, swapped
from .call import Call

_LOG_RANGE = 16  # a quantized logarithm covers -16 to 0


@rule("SoftmaxLayer", "LogSoftmaxLayer")
def softmax(
    call: Call, input: Operand, output: Operand, beta: float, axis: int, *, is_log: bool = False
) -> None:
    is_log = is_log or call.family == "LogSoftmaxLayer"
    call.types(input, *floats(call), *QUANTIZED_8)
    # ACL subtracts the largest value, which keeps exp from overflowing only if beta is not negative.
    call.require(0 <= beta < math.inf, "beta", f"must be 0 or more, not {beta:g}; negate the input instead")
    shape, axis = around(input.shape, call.axis("axis", axis, input.rank))
    lowest = -128 if input.data_type is DataType.QASYMM8_SIGNED else 0
    fixed = QuantizationInfo(_LOG_RANGE / 256, lowest + 255) if is_log else QuantizationInfo(1 / 256, lowest)
    call.output(output, input.shape, like=input, quantization=fixed)
    call.roles.allow_in_place()

    inexact = call.backend == "NE" and _is_inexact(call, input, beta, shape[axis], is_log)
    with in_f32(call, input.view(shape=shape), output.view(shape=shape), inexact) as (source, result):
        if axis and call.version < (20, 11):
            source = swapped(call, source)
            turned = call.temporary(result, shape=source.shape)
            call.native(input=source, output=turned, axis=0)
            call.layer("Permute", turned, result, (1, 0, 2))
        else:
            call.native(input=source, output=result, axis=axis)


def _is_inexact(call: Call, input: Operand, beta: float, size: int, is_log: bool) -> bool:
    if input.is_quantized and is_log and call.version < (24, 11):
        return True  # ACL demands an output from 0 to 1, which cannot hold a logarithm
    if input.data_type is DataType.QASYMM8_SIGNED:
        # The distance from the largest value saturates at 127 steps. That matters unless it is far enough.
        far_enough = _LOG_RANGE if is_log else math.log(512 * size)
        return 127 * input.quantization.uniform().scale * beta < far_enough
    return is_long_f16_sum(input, size)
