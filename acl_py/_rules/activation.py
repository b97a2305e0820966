"""Activation functions."""

from __future__ import annotations

from .._call import Call
from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo
from .._operand import Operand
from . import rule
from ._common import QUANTIZED_8, check_activation, floats


@rule("ActivationLayer")
def activation(call: Call, input: Operand, output: Operand | None, info: ActivationLayerInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.QSYMM16)
    call.require(info.enabled(), "info", "is disabled; pass ActivationLayerInfo(function)")
    check_activation(call, "info", info)
    call.output(output or call.overwrite(input, "output"), input.shape, like=input)
    call.allow_in_place()
