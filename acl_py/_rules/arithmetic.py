"""Element-wise arithmetic on two tensors."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, RoundingPolicy
from .._generated.options import ActivationLayerInfo
from . import rule
from ._broadcast import broadcast_output
from ._common import QUANTIZED_8, check_activation, floats
from .call import Call

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16


def _check_fused(call: Call, info: ActivationLayerInfo | None) -> None:
    if call.backend == "NE" and info is not None:
        call.require(
            not info.enabled(), "act_info", "cannot be fused on the CPU; run NEActivationLayer after"
        )
    check_activation(call, "act_info", info)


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
    _check_fused(call, act_info)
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
    _check_fused(call, act_info)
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
    _check_fused(call, act_info)
    for operand in (input1, input2):
        is_complex = operand.data_type is DataType.F32 and operand.spec.channels == 2
        call.require(is_complex, operand, "must be F32 with two channels, as complex64 is")
    broadcast_output(call, input1, input2, output, channels=2)
    call.roles.allow_in_place()


_BESIDE_FLOATS = {
    "ElementwiseDivision": (S32,),
    "ElementwiseMax": (U8, S16, S32, *QUANTIZED_8),
    "ElementwiseMin": (U8, S16, S32, *QUANTIZED_8),
    "ElementwisePower": (),
    "ElementwiseSquaredDiff": (S16, S32, *QUANTIZED_8),
    "PReluLayer": (S16, S32, *QUANTIZED_8),
}


@rule(*_BESIDE_FLOATS)
def binary(
    call: Call, input1: Operand, input2: Operand, output: Operand, act_info: ActivationLayerInfo | None = None
) -> None:
    call.types(input1, *floats(call), *_BESIDE_FLOATS.get(call.family, (S32,)))
    call.same_type(input1, input2)
    _check_fused(call, act_info)
    broadcast_output(call, input1, input2, output)
    call.roles.allow_in_place()


@rule("AddMulAdd")
def add_mul_add(
    call: Call,
    input1: Operand,
    input2: Operand,
    bn_mul: Operand,
    bn_add: Operand,
    add_output: Operand | None,
    final_output: Operand,
    policy: ConvertPolicy,
    act_info: ActivationLayerInfo,
) -> None:
    call.types(input1, *floats(call), *QUANTIZED_8)
    call.same_type(input1, input2, bn_mul, bn_add)
    call.shape(input2, input1.shape)
    call.shape(bn_mul, input1.shape[:1])
    call.shape(bn_add, input1.shape[:1])
    check_activation(call, "act_info", act_info)
    call.output(add_output, input1.shape, like=input1)
    call.output(final_output, input1.shape, like=input1)
