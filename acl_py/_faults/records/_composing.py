"""What the records of the recurrent and the detection layers share."""

from __future__ import annotations

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, RoundingPolicy
from ..planner import Steps


def added(steps: Steps, first: Operand, second: Operand) -> Operand:
    result = steps.temporary(first, shape=())
    steps.layer("ArithmeticAddition", first, second, result, ConvertPolicy.SATURATE)
    return result


def multiplied(steps: Steps, first: Operand, second: Operand) -> Operand:
    result = steps.temporary(first)
    steps.layer(
        "PixelWiseMultiplication", first, second, result, 1, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    )
    return result
