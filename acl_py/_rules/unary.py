"""Element-wise functions of one tensor."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from . import rule
from ._common import QUANTIZED_8, floats
from .call import Call


@rule("AbsLayer", "ExpLayer", "Floor", "LogLayer", "NegLayer", "RoundLayer", "RsqrtLayer", "SinLayer")
def unary(call: Call, input: Operand, output: Operand) -> None:
    integers = (DataType.S32,) if call.family in ("AbsLayer", "NegLayer") else ()
    quantized = QUANTIZED_8 if call.family != "Floor" else ()
    call.types(input, *floats(call), *integers, *quantized)
    call.output(output, input.shape, like=input)
    call.roles.allow_in_place()
