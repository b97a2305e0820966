"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from ..._engine.operand import Operand
from ..._generated.enums import ComparisonOperation, DataType
from ..._values.scalars import QuantizationInfo
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Where

_COMPARISONS = ("ElementwiseComparison", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")


def _compare_as_quantized(steps: Steps, input1: Operand, input2: Operand) -> None:
    first, second = (
        one.view(data_type=DataType.QASYMM8, quantization=QuantizationInfo(1)) for one in (input1, input2)
    )
    steps.native(input1=first, input2=second)


Fault(
    "compare-u8-overrun",
    "A comparison of U8 tensors writes up to 8 bytes past each row",
    Where(*_COMPARISONS, seen="24.11"),
    applies=lambda input1: input1.data_type is DataType.U8,
    remedy=Detour("the same bytes are compared as QASYMM8", _compare_as_quantized),
    reproducer=lambda: Problem(
        holding([1] * 16, "U8"), holding([1] * 16, "U8"), wanted([0] * 16, "U8"), ComparisonOperation.NotEqual
    ),
)
