"""Where CL's element-wise layers and normalizations need more than the shared rules."""

from __future__ import annotations

from typing import Any

from .._engine.operand import Operand
from .._generated.enums import DataType
from . import rule
from ._detours import in_f32, is_long_f16_sum
from .call import Call

F16, F32, S16, S32 = DataType.F16, DataType.F32, DataType.S16, DataType.S32


def _redo_in_f32(call: Call, input: Operand, output: Operand, *options: Any) -> None:
    """The same layer in single precision, for an output that is like the input."""
    call.output(output, input.shape, like=input)
    with in_f32(call, input, output, True) as (source, result):
        call.layer(call.family, source, result, *options)


@rule("SoftmaxLayer", "LogSoftmaxLayer", backend="CL")
def softmax(call: Call, input: Operand, output: Operand, beta: float, axis: int) -> None:
    size = input.dim(call.axis("axis", axis, input.rank))
    if is_long_f16_sum(input, size) or (input.data_type is F16 and call.family == "LogSoftmaxLayer"):
        _redo_in_f32(call, input, output, beta, axis)
    else:
        call.follow_shared_rule()


@rule("L2NormalizeLayer", backend="CL")
def l2_normalize(call: Call, input: Operand, output: Operand, axis: int, epsilon: float) -> None:
    if input.data_type is F16:  # ACL makes an integer of epsilon, and the kernel reads its bits as F16
        _redo_in_f32(call, input, output, axis, epsilon)
    else:
        call.follow_shared_rule()
