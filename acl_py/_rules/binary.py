"""The other element-wise layers on two tensors, and AddMulAdd."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType
from .._generated.options import ActivationLayerInfo
from . import rule
from ._broadcast import broadcast_output, check_fused
from ._common import QUANTIZED_8, check_activation, floats
from .call import Call

U8, S16, S32 = DataType.U8, DataType.S16, DataType.S32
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
    check_fused(call, act_info)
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
