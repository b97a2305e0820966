"""Comparisons, logical and bitwise operations, and selection."""

from __future__ import annotations

from ..._generated.enums import ComparisonOperation
from ..._rules._common import computes_in_f16
from ..lanes import NEON
from ._vocabulary import *

_COMPARISONS = ("ElementwiseComparison", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")


Defect(
    "compare-u8-overrun",
    "A comparison of U8 tensors writes up to 8 bytes past each row (20.08 refuses it)",
    on_cpu(*_COMPARISONS, needs=[NEON]),
    applies=lambda input1: input1.data_type is DataType.U8,
    remedy=viewing("the same bytes are compared as QASYMM8", Term.in_steps, "input1", "input2"),
    reproducer=lambda: Problem(
        given([1] * 16, "U8"), given([1] * 16, "U8"), expect([0] * 16, "U8"), ComparisonOperation.NotEqual
    ),
    symptom=CRASH | REFUSED,
    source="elementwise_binary/generic/neon/impl.h: elementwise_op",
)


def _selection(kind: str, *quantization: float) -> Problem:
    x, y = given([1, 2], kind, *quantization), given([3, 4], kind, *quantization)
    return Problem(given([1, 0], "U8"), x, y, expect([x.real[0], y.real[1]], x, atol=0))


Defect(
    "select-64-bit",
    "Select accepts 64-bit types, for which it has no kernel",
    on_cpu("Select"),
    applies=lambda x: x.spec.element_size == 8,
    remedy=Refusal("use a type of at most 32 bits"),
    reproducer=lambda: _selection("S64"),
    symptom=CRASH,
    source="NESelectKernel.cpp: validate",
)


Defect(
    "select-types",
    "Select accepts quantized types and BFLOAT16, for which it has no kernel",
    on_cpu("Select"),
    applies=lambda x: (
        x.is_quantized or x.data_type is DataType.BFLOAT16 or (x.is_f16 and not computes_in_f16("NE"))
    ),
    remedy=viewing("the same bytes are selected as unsigned integers", Term.bits),
    reproducer=lambda: _selection(UINT8, 0.5),
    symptom=CRASH,
    source="NESelectKernel.cpp: validate",
    usual=True,
)

Limit(
    "select-single-slice",
    "Select refuses one condition for an outermost dimension of 1, which ACL has dropped",
    on_cpu_and_cl("Select"),
    applies=lambda c, x: c.count == 1 < x.count,
    remedy=viewing(
        "ACL is shown that dimension",
        lambda tensor: tensor.view(shape=(tensor.count, 1), keep_rank=2),
        "x",
        "y",
        "output",
    ),
    reproducer=lambda: Problem(given([0], "U8"), given([[1, 2]]), given([[3, 4]]), expect([[3, 4]])),
    symptom=REFUSED,
)
