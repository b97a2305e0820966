"""Element-wise functions of one tensor."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.data_types import Array
from . import rule
from ._common import QUANTIZED_8, floats
from .call import Call

_POSITIVE_NORMAL = (2.0**-126, 3.4028235e38)
# Outside these ACL's vector code gives plausible wrong numbers, such as -88 for log(0).
_DOMAINS = {
    "Floor": (-(2.0**31), 2.0**31),
    "LogLayer": _POSITIVE_NORMAL,
    "RsqrtLayer": _POSITIVE_NORMAL,
    "SinLayer": (-1e4, 1e4),
}


@rule("AbsLayer", "ExpLayer", "Floor", "LogLayer", "NegLayer", "RoundLayer", "RsqrtLayer", "SinLayer")
def unary(call: Call, input: Operand, output: Operand) -> None:
    integers = (DataType.S32,) if call.family in ("AbsLayer", "NegLayer") else ()
    quantized = QUANTIZED_8 if call.family != "Floor" and call.version >= (23, 5) else ()
    call.types(input, *floats(call), *integers, *quantized)
    call.output(output, input.shape, like=input)
    if call.backend != "CL":  # there a row's last vector overlaps the one before it
        call.roles.allow_in_place()
    if call.backend == "NE" and call.family in _DOMAINS and not input.is_quantized:
        low, high = _DOMAINS[call.family]

        def problem(values: Array) -> str | None:
            least, most = float(values.min()), float(values.max())  # NaN if there is one
            if low <= least and most <= high:
                return None
            return (
                f"holds {least:g} to {most:g}, but ACL is right from {low:g} to {high:g} only; clamp it first"
            )

        call.check_values(input, problem)
