"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from typing import Any

from ..._engine.operand import Operand
from ..._generated.enums import ComparisonOperation, DataType
from ..._rules._common import computes_in_f16
from ..._values.scalars import QuantizationInfo
from ..lanes import NEON
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Refusal, Symptom, Where

_COMPARISONS = ("ElementwiseComparison", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")
_UNSIGNED = {1: DataType.U8, 2: DataType.U16, 4: DataType.U32}  # by size


def _compare_as_quantized(steps: Steps, input1: Operand, input2: Operand) -> None:
    first, second = (
        one.view(data_type=DataType.QASYMM8, quantization=QuantizationInfo(1)) for one in (input1, input2)
    )
    steps.native(input1=first, input2=second)


Fault(
    "compare-u8-overrun",
    "A comparison of U8 tensors is refused, or writes up to 8 bytes past each row",
    Where(*_COMPARISONS, seen=ALL, needs=[NEON]),
    applies=lambda input1: input1.data_type is DataType.U8,
    remedy=Detour("the same bytes are compared as QASYMM8", _compare_as_quantized),
    reproducer=lambda: Problem(
        holding([1] * 16, "U8"), holding([1] * 16, "U8"), wanted([0] * 16, "U8"), ComparisonOperation.NotEqual
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _selection(kind: str, *quantization: float) -> Problem:
    x, y = holding([1, 2], kind, *quantization), holding([3, 4], kind, *quantization)
    return Problem(holding([1, 0], "U8"), x, y, wanted([1, 4], kind, *quantization, atol=0))


Fault(
    "select-64-bit",
    "Select accepts 64-bit types, for which it has no kernel",
    Where("Select", seen=ALL),
    applies=lambda x: x.spec.element_size not in _UNSIGNED,
    remedy=Refusal("use a type of at most 32 bits"),
    reproducer=lambda: _selection("S64"),
)


def _select_as(steps: Steps, x: Operand, y: Operand, output: Operand, **fields: Any) -> None:
    steps.native(x=x.view(**fields), y=y.view(**fields), output=output.view(**fields))


def _select_bits(steps: Steps, x: Operand, y: Operand, output: Operand) -> None:
    _select_as(steps, x, y, output, data_type=_UNSIGNED[x.spec.element_size], quantization=QuantizationInfo())


Fault(
    "select-types",
    "Select has no kernel for quantized types or BFLOAT16, nor for F16 without F16 arithmetic",
    Where("Select", seen=ALL),
    applies=lambda x: (
        x.is_quantized
        or x.data_type is DataType.BFLOAT16
        or (x.data_type is DataType.F16 and not computes_in_f16("NE"))
    ),
    remedy=Detour("the same bytes are selected as unsigned integers", _select_bits),
    reproducer=lambda: _selection("QASYMM8", 0.5),
)

Fault(
    "select-single-slice",
    "Select refuses one condition for an outermost dimension of 1, which ACL has dropped",
    Where("Select", seen=ALL, backends="NE CL"),
    applies=lambda c, x: c.count == 1 < x.count,
    remedy=Detour(
        "ACL is shown that dimension",
        lambda steps, x, y, output: _select_as(steps, x, y, output, shape=(x.count, 1), keep_rank=2),
    ),
    reproducer=lambda: Problem(holding([0], "U8"), holding([[1, 2]]), holding([[3, 4]]), wanted([[3, 4]])),
    symptom=Symptom.REFUSED,
)
