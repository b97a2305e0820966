"""Element-wise functions of one tensor."""

from __future__ import annotations

from .._call import Call
from .._generated.enums import DataType
from .._operand import Operand
from . import rule
from ._common import QUANTIZED_8, floats


@rule("AbsLayer", "ExpLayer", "Floor", "LogLayer", "NegLayer", "RoundLayer", "RsqrtLayer", "SinLayer")
def unary(call: Call, input: Operand, output: Operand) -> None:
    integers = (DataType.S32,) if call.family in ("AbsLayer", "NegLayer") else ()
    quantized = QUANTIZED_8 if call.family != "Floor" and call.version >= (23, 5) else ()
    call.types(input, *floats(call), *integers, *quantized)
    call.output(output, input.shape, like=input)
    call.allow_in_place()
