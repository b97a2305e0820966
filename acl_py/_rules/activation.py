"""Activation functions."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, check_image, floats
from .call import Call

# These functions have a fixed range, and ACL demands the quantization that spans it.
_OUTPUT_QUANTIZATION = {
    ("LOGISTIC", DataType.QASYMM8): QuantizationInfo(1 / 256, 0),
    ("LOGISTIC", DataType.QASYMM8_SIGNED): QuantizationInfo(1 / 256, -128),
    ("LOGISTIC", DataType.QSYMM16): QuantizationInfo(1 / 32768),
    ("TANH", DataType.QASYMM8): QuantizationInfo(1 / 128, 128),
    ("TANH", DataType.QASYMM8_SIGNED): QuantizationInfo(1 / 128, 0),
    ("TANH", DataType.QSYMM16): QuantizationInfo(1 / 32768),
}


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
    call.roles.allow_in_place()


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
