"""Addition, subtraction and multiplication."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, RoundingPolicy
from .._generated.options import ActivationLayerInfo
from . import rule
from ._broadcast import broadcast_output, check_fused
from ._common import QUANTIZED_8, floats
from .call import Call

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16


def _result_types(
    call: Call, input1: Operand, input2: Operand, policy: ConvertPolicy
) -> tuple[DataType, ...]:
    """Checks the inputs of an addition, subtraction or multiplication, where U8 and S16 may mix."""
    call.types(input1, *floats(call), U8, S16, S32, *QUANTIZED_8, QSYMM16)
    if input1.is_quantized:
        call.require(policy is ConvertPolicy.SATURATE, "policy", "must be SATURATE for a quantized type")
    kinds = {input1.data_type, input2.data_type}
    if kinds <= {U8, S16}:
        return (S16,) if S16 in kinds else (U8, S16)
    call.same_type(input1, input2)
    return (input1.data_type,)


@rule("ArithmeticAddition", "ArithmeticSubtraction")
def add_or_subtract(
    call: Call,
    input1: Operand,
    input2: Operand,
    output: Operand,
    policy: ConvertPolicy,
    act_info: ActivationLayerInfo | None = None,
) -> None:
    check_fused(call, act_info)
    broadcast_output(call, input1, input2, output, *_result_types(call, input1, input2, policy))
    call.roles.allow_in_place()


def is_one_255th(scale: float) -> bool:
    return abs(scale - 1 / 255) < 1e-5


@rule("PixelWiseMultiplication")
def multiply(
    call: Call,
    input1: Operand,
    input2: Operand,
    output: Operand,
    scale: float,
    policy: ConvertPolicy,
    rounding: RoundingPolicy,
    act_info: ActivationLayerInfo | None = None,
) -> None:
    check_fused(call, act_info)
    types = _result_types(call, input1, input2, policy) + (S32,) * (input1.data_type is QSYMM16)
    broadcast_output(call, input1, input2, output, *types)
    if input1.data_type is QSYMM16 and output.data_type is S32:
        call.require(scale == 1, "scale", "must be 1 for an S32 output, which is the stored values' product")
    call.roles.allow_in_place()
    if call.backend == "NE":
        _check_scale(call, scale, rounding)


def _check_scale(call: Call, scale: float, rounding: RoundingPolicy) -> None:
    truncates = rounding is RoundingPolicy.TO_ZERO
    if is_one_255th(scale):
        call.require(
            not truncates, "rounding", "must be TO_NEAREST_UP or TO_NEAREST_EVEN at a scale of 1/255"
        )
    else:
        is_shift = math.frexp(scale)[0] == 0.5 and 2**-15 <= scale <= 1
        call.require(is_shift, "scale", f"must be 1/255, or 1/2^n for n from 0 to 15, not {scale:g}")
        call.require(truncates, "rounding", "must be TO_ZERO at a scale of 1/2^n")


@rule("ComplexPixelWiseMultiplication", channels=True)
def multiply_complex(
    call: Call, input1: Operand, input2: Operand, output: Operand, act_info: ActivationLayerInfo | None = None
) -> None:
    check_fused(call, act_info)
    for operand in (input1, input2):
        is_complex = operand.data_type is DataType.F32 and operand.spec.channels == 2
        call.require(is_complex, operand, "must be F32 with two channels, as complex64 is")
    broadcast_output(call, input1, input2, output, channels=2)
    call.roles.allow_in_place()
