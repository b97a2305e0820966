"""Where CL's element-wise layers and normalizations need more than the shared rules."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, DataType, RoundingPolicy
from .._generated.options import ActivationLayerInfo
from . import rule
from ._detecting import convert, scratch_like, to_f32
from ._detours import in_f32
from .activation import is_finer, soft_relu_without_overflow
from .call import Call

F16, F32, S16, S32 = DataType.F16, DataType.F32, DataType.S16, DataType.S32


def _redo_in_f32(call: Call, input: Operand, output: Operand, *options: Any) -> None:
    """The same layer in single precision, for an output that is like the input."""
    call.output(output, input.shape, like=input)
    with in_f32(call, input, output, True) as (source, result):
        call.layer(call.family, source, result, *options)


@rule("ActivationLayer", backend="CL")
def activation(call: Call, input: Operand, output: Operand | None, info: ActivationLayerInfo) -> None:
    output = output or call.overwrite(input, "output")
    call.follow_shared_rule()
    function = info.activation().name
    if function == "SWISH" and not input.is_quantized:  # there is no kernel
        gate = call.temporary(input)
        call.layer(
            "ActivationLayer", input, gate, ActivationLayerInfo(ActivationFunction.LINEAR, info.a(), 0)
        )
        call.layer("ActivationLayer", gate, None, ActivationLayerInfo(ActivationFunction.LOGISTIC))
        exactly = 1.0, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
        call.layer("PixelWiseMultiplication", input, gate, output, *exactly)
    elif function == "SOFT_RELU" and input.data_type is F32:
        soft_relu_without_overflow(call, input, output)
    elif (function == "SOFT_RELU" and input.data_type is F16) or (
        "BOUNDED" in function and input.data_type is not DataType.QSYMM16 and is_finer(output, input)
    ):  # for the logarithm; or as the bounds would be rounded to the input's steps
        _redo_in_f32(call, input, output, info)


@rule("PixelWiseMultiplication", backend="CL")
def multiply(
    call: Call,
    input1: Operand,
    input2: Operand,
    output: Operand,
    scale: float,
    policy: ConvertPolicy,
    rounding: RoundingPolicy,
) -> None:
    """ACL scales integers by 1/2^n with a shift, which rounds down whatever the policy."""
    call.follow_shared_rule()
    is_shift = math.frexp(scale)[0] == 0.5 and 2**-15 <= scale < 1
    if not is_shift or input1.data_type not in (DataType.U8, S16, S32):
        return
    call.require(rounding is RoundingPolicy.TO_ZERO, "rounding", "must be TO_ZERO at a scale of 1/2^n")
    call.require(input1.data_type is not S32, "scale", "cannot be 1/2^n for S32; use CLArithmeticDivision")
    if S16 in (input1.data_type, input2.data_type):
        exact = scratch_like(call, output, S32)
        call.native(output=exact, scale=1.0)
        call.layer("ArithmeticDivision", exact, call.constant(np.array([1 / scale]), exact), exact)
        call.layer("Cast", exact, output, policy)


@rule("LogLayer", backend="CL")
def logarithm(call: Call, input: Operand, output: Operand) -> None:
    if input.data_type is F16:  # Mesa's compiler aborts on an F16 logarithm
        _redo_in_f32(call, input, output)
    else:
        call.follow_shared_rule()


@rule("QuantizationLayer", backend="CL")
def quantize(call: Call, input: Operand, output: Operand) -> None:
    if input.data_type is F16:  # ACL would round the scale and the quotient to F16
        call.layer("QuantizationLayer", to_f32(call, input), output)
    else:
        call.follow_shared_rule()


@rule("Range", backend="CL")
def sequence(call: Call, output: Operand, start: float, end: float, step: float | None = None) -> None:
    """ACL hands its kernel the start and the step with six decimals, and counts in the output's type."""
    call.follow_shared_rule()
    step = 1.0 if step is None else step
    is_cut = any(np.float32(f"{value:f}") != np.float32(value) for value in (start, step))
    if output.data_type is F16 or (output.data_type is F32 and is_cut):
        values = scratch_like(call, output)
        call.native(output=values, start=0.0, end=float(output.count), step=1.0)
        call.layer(
            "ActivationLayer", values, None, ActivationLayerInfo(ActivationFunction.LINEAR, step, start)
        )
        convert(call, values, output)
