"""Activation functions."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, DataType
from .._generated.options import ActivationLayerInfo
from .._values.build import IS_ARMHF
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, check_image, floats
from .call import Call
from .conversion import dequantized

# These functions have a fixed range, and ACL demands the quantization that spans it.
_OUTPUT_QUANTIZATION = {
    ("LOGISTIC", DataType.QASYMM8): QuantizationInfo(1 / 256, 0),
    ("LOGISTIC", DataType.QASYMM8_SIGNED): QuantizationInfo(1 / 256, -128),
    ("LOGISTIC", DataType.QSYMM16): QuantizationInfo(1 / 32768),
    ("TANH", DataType.QASYMM8): QuantizationInfo(1 / 128, 128),
    ("TANH", DataType.QASYMM8_SIGNED): QuantizationInfo(1 / 128, 0),
    ("TANH", DataType.QSYMM16): QuantizationInfo(1 / 32768),
}
# From here on log(1 + e^x) is x to the type's precision, and e^x is still finite.
_SOFT_RELU_LIMIT = {DataType.F32: 16, DataType.F16: 10}


def _check_function(call: Call, info: ActivationLayerInfo) -> None:
    call.require(info.enabled(), "info", "is disabled; pass ActivationLayerInfo(function)")
    check_activation(call, "info", info)


@rule("ActivationLayer")
def activation(call: Call, input: Operand, output: Operand | None, info: ActivationLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.QSYMM16)
    _check_function(call, info)
    function = info.activation().name
    output = output or call.overwrite(input, "output")
    quantization = _OUTPUT_QUANTIZATION.get((function, input.data_type))
    call.output(output, input.shape, like=input, quantization=quantization)
    # The table look-up starts each thread's share at element 0, so in place it would map some values twice.
    by_table = (
        call.backend == "NE"
        and call.version >= (22, 8)
        and input.data_type in QUANTIZED_8
        and function != "RELU"
    )
    is_kernel = call.name.endswith("Kernel")
    if not by_table:
        call.roles.allow_in_place()
    elif is_kernel:
        call.require(
            output.storage is not input.storage,
            "output",
            f"must be a tensor of its own for a quantized {function}",
        )
    if call.backend != "NE":
        return
    call.require(not (IS_ARMHF and function == "GELU"), "info", "is GELU, which a 32-bit ACL lacks")
    if input.data_type is DataType.QSYMM16:
        call.require(function != "HARD_SWISH", "info", "is HARD_SWISH, which has no QSYMM16 kernel")
    if function == "SOFT_RELU" and not input.is_quantized:  # the vector code turns NaN into 89.13
        call.check_values(input, lambda x: "holds NaN; replace it first" if math.isnan(x.max()) else None)
    if function == "SQRT" and call.version < (21, 0):  # the vector code turns inf into NaN
        call.check_values(input, lambda x: "holds inf; clamp it first" if (x == math.inf).any() else None)
    overflows = input.data_type is DataType.F16 or (
        input.data_type is DataType.F32 and call.version < (21, 0)
    )
    if function == "SOFT_RELU" and overflows:
        soft_relu_without_overflow(call, input, output)
    elif call.version < (21, 0) and "BOUNDED" in function and is_finer(output, input):
        # The bounds would be rounded to the input's steps.
        real = dequantized(call, input)
        call.native(input=real, output=real)
        call.layer("QuantizationLayer", real, output)
    elif is_kernel and call.version < (21, 0) and input.used_rank > 3:
        # This kernel merges the outer dimensions of its window, wrongly if that is split along dimension 2.
        shape = (*input.shape[:2], math.prod(input.shape[2:]))
        call.native(input=input.view(shape=shape), output=output.view(shape=shape))


def is_finer(first: Operand, second: Operand) -> bool:
    return first.is_quantized and first.quantization.uniform().scale < second.quantization.uniform().scale


def soft_relu_without_overflow(call: Call, input: Operand, output: Operand) -> None:
    """max(x, soft_relu(min(x, limit)))"""
    capped = call.temporary(input)
    cap = ActivationLayerInfo(ActivationFunction.LU_BOUNDED_RELU, _SOFT_RELU_LIMIT[input.data_type], -1000)
    call.layer("ActivationLayer", input, capped, cap)
    call.native(input=capped, output=capped)
    call.layer("ElementwiseMax", input, capped, output)


@rule("YOLOLayer")
def yolo(
    call: Call, input: Operand, output: Operand | None, info: ActivationLayerInfo, num_classes: int
) -> None:
    call.types(input, *floats(call))
    check_image(call, input)
    _check_function(call, info)
    call.require(num_classes >= 1, "num_classes", f"must be at least 1, not {num_classes}")
    box = num_classes + 5
    call.require(input.dim("C") % box == 0, input, f"needs num_classes + 5 = {box} channels for each box")
    call.output(output or call.overwrite(input, "output"), input.shape, like=input, layout=input.layout)
    call.roles.allow_in_place()
