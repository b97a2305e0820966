"""Element-wise arithmetic on two tensors."""

from __future__ import annotations

import math

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType, RoundingPolicy
from .._generated.options import ActivationLayerInfo, CPUInfo
from .._values.build import IS_ARMHF
from .._values.data_types import STORAGE, Array
from .._values.scalars import QuantizationInfo
from . import rule
from ._broadcast import at_full_width, broadcast_output
from ._common import QUANTIZED_8, check_activation, floats
from .call import Call
from .conversion import dequantized

U8, S16, S32, QSYMM16 = DataType.U8, DataType.S16, DataType.S32, DataType.QSYMM16


def _check_fused(call: Call, info: ActivationLayerInfo | None) -> None:
    if call.backend == "NE" and info is not None:
        call.require(
            not info.enabled(), "act_info", "cannot be fused on the CPU; run NEActivationLayer after"
        )
    overflows = info is not None and info.enabled() and info.activation().name == "SOFT_RELU"
    call.require(
        not overflows, "act_info", "is SOFT_RELU, which would overflow; run an activation layer after"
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


def _as_s16(call: Call, operand: Operand) -> Operand:
    if operand.data_type is S16:
        return operand
    wide = call.temporary(shape=operand.shape, data_type=S16)
    call.layer("Cast", operand, wide, ConvertPolicy.SATURATE)
    return wide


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
    if call.backend != "NE":
        return
    if output.data_type is S16:  # the kernels for mixed types are gone from newer releases
        input1, input2 = _as_s16(call, input1), _as_s16(call, input2)
    if (
        call.family == "ArithmeticSubtraction"
        and call.version < (21, 0)
        and input1.data_type not in floats(call)
    ):
        _subtract_at_full_width(call, input1, input2, output)
    elif input1.is_quantized:
        # When the first input is the one broadcast along dimension 0, ACL swaps the two scales.
        call.native(input1=at_full_width(call, input1, output), input2=input2)
    else:
        call.native(input1=input1, input2=input2)


def _subtract_at_full_width(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    """Avoids a kernel that gets signs wrong, and that ACL picks for any input of width 1."""
    wide = output if output.dim(0) > 1 else call.temporary(output, shape=(2, *output.shape[1:]))
    call.native(
        input1=at_full_width(call, input1, wide), input2=at_full_width(call, input2, wide), output=wide
    )
    if wide is not output:
        call.layer("Copy", wide.part(output.shape, (0,) * output.rank), output)


def _is_one_255th(scale: float) -> bool:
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
    if call.backend != "NE":
        return
    _check_scale(call, scale, rounding)
    old = call.version < (21, 0)
    if input1.data_type in (U8, S16, QSYMM16) or (old and input1.is_quantized):
        input1, input2 = at_full_width(call, input1, output), at_full_width(call, input2, output)
    if _is_one_255th(scale) and S16 in (input1.data_type, input2.data_type):
        # The S16 kernel rounds negative products the wrong way. The QSYMM16 one is right, but cannot wrap.
        call.require(not IS_ARMHF, "scale", "must be 1/2^n for S16, as a 32-bit ACL misrounds at 1/255")
        call.require(
            policy is ConvertPolicy.SATURATE, "policy", "must be SATURATE for S16 at a scale of 1/255"
        )
        first, second, result = (
            _as_s16(call, operand).view(data_type=QSYMM16, quantization=QuantizationInfo(1))
            for operand in (input1, input2, output)
        )
        call.native(input1=first, input2=second, output=result)
    elif old and output.data_type is U8 and output.dim(0) >= 32:
        # The U8 kernel stores every vector at the start of its row.
        product = call.temporary(shape=output.shape, data_type=S16)
        call.native(input1=input1, input2=input2, output=product)
        call.layer("Cast", product, output, policy)
    else:
        call.native(input1=input1, input2=input2)


def _check_scale(call: Call, scale: float, rounding: RoundingPolicy) -> None:
    truncates = rounding is RoundingPolicy.TO_ZERO
    if _is_one_255th(scale):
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
    if call.backend == "NE":
        call.native(input1=at_full_width(call, input1, output), input2=at_full_width(call, input2, output))


@rule("ElementwiseMax", "ElementwiseMin", "ElementwiseSquaredDiff", "ElementwiseDivision", "PReluLayer")
def binary(
    call: Call, input1: Operand, input2: Operand, output: Operand, act_info: ActivationLayerInfo | None = None
) -> None:
    others = (S32,) if call.family == "ElementwiseDivision" else (S16, S32, *QUANTIZED_8)
    _declare_binary(call, input1, input2, output, act_info, *others)
    rounds_right = call.version >= (24, 11) and not output.quantization.uniform().offset
    if call.backend == "NE" and output.data_type is DataType.QASYMM8_SIGNED and not rounds_right:
        # The signed kernel truncates, or rounds by the sign that a result has before its offset is added.
        real = call.temporary(shape=output.shape, data_type=DataType.F32)
        call.native(input1=dequantized(call, input1), input2=dequantized(call, input2), output=real)
        call.layer("QuantizationLayer", real, output)


def _declare_binary(
    call: Call,
    input1: Operand,
    input2: Operand,
    output: Operand,
    act_info: ActivationLayerInfo | None,
    *other_types: DataType,
) -> None:
    call.types(input1, *floats(call), *other_types)
    call.same_type(input1, input2)
    _check_fused(call, act_info)
    broadcast_output(call, input1, input2, output)
    call.roles.allow_in_place()


@rule("ElementwisePower")
def power(
    call: Call, base: Operand, exponent: Operand, output: Operand, act_info: ActivationLayerInfo | None = None
) -> None:
    """The vector code is exp(y * log(x)), which is garbage for x < 0. The code for a row's tail is right."""
    _declare_binary(call, base, exponent, output, act_info)
    if call.backend != "NE":
        return
    has_tails = call.version < (21, 0) or not CPUInfo().has_sve()
    axes = [axis for axis, size in enumerate(output.shape) if size > 1]
    if has_tails and len(axes) < 6:
        x, y, result = (
            operand.view(shape=(1, *map(operand.dim, axes))) for operand in (base, exponent, output)
        )
        call.native(base=x, exponent=y, output=result)
    else:
        call.check_values(base, _negative_base)


def _negative_base(values: Array) -> str | None:
    if (values < 0).any():
        return "has a negative value, which ACL cannot raise to a power here; run NEAbsLayer first"
    return None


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
    if input1.is_quantized:
        call.roles.unmanaged()  # its run() does not acquire the workspace
        total = _reach(input1) + _reach(input2)
        _check_steps(call, add_output, total)
        _check_steps(call, final_output, total * _reach(bn_mul) + _reach(bn_add))


def _reach(operand: Operand) -> float:
    """The largest magnitude that a quantized tensor can stand for."""
    limits, uniform = np.iinfo(STORAGE[operand.data_type]), operand.quantization.uniform()
    return uniform.scale * max(limits.max - uniform.offset, uniform.offset - limits.min)


def _check_steps(call: Call, output: Operand | None, reach: float) -> None:
    """AddMulAdd narrows its results to 16 bits before it saturates them."""
    if output is not None:
        least = reach / 32000
        call.require(
            output.quantization.uniform().scale >= least,
            output,
            f"needs a scale of at least {least:.3g} for these inputs",
        )
