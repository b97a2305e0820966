"""Layers that make a tensor's values from numbers alone."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._rules.filling import INTEGERS
from ..._values.data_types import STORAGE
from ..detours import through_f32
from ..planner import Steps
from ..problem import Problem, wanted
from ..record import ALL, F16, Detour, Fault, Refusal, Symptom, Where

_EXACT_IN_F32 = 2**24


def _last(output: Operand, start: float, step: float | None) -> float:
    return start + (output.count - 1) * (step or 1)


def _is_beyond_f32(output: Operand, start: float, step: float | None) -> bool:
    last = _last(output, start, step)
    return output.data_type in INTEGERS and max(abs(start), abs(last), abs(last - start)) > _EXACT_IN_F32


Fault(
    "range-large-integers",
    "Range counts the end of a row of integers in F32",
    Where("Range", seen=ALL),
    applies=_is_beyond_f32,
    remedy=Refusal(f"it can count up to {_EXACT_IN_F32} either way, so add the start afterwards"),
    reproducer=lambda: Problem(wanted(2**24 + np.arange(2), "S32"), 2.0**24, 2.0**24 + 2, 1.0),
)


def _end_is_outside(output: Operand, end: float) -> bool:
    if output.data_type not in INTEGERS:
        return False
    limits = np.iinfo(STORAGE[output.data_type])
    return end % 1 != 0 or not limits.min <= end <= limits.max


def _end_at_last(steps: Steps, output: Operand, start: float, step: float | None) -> None:
    """ACL fills the whole output, wherever the end is."""
    steps.native(end=_last(output, start, step) if output.count > 1 else start + math.copysign(1, step or 1))


Fault(
    "range-end",
    "Range refuses an end that its integer type cannot hold, though the end is never stored",
    Where("Range", seen=ALL, backends="NE CL"),
    applies=_end_is_outside,
    remedy=Detour("the last value is given as the end", _end_at_last),
    reproducer=lambda: Problem(wanted(range(250, 256), "U8"), 250.0, 256.0, 1.0),
    symptom=Symptom.REFUSED,
)


def _count_in_f32(steps: Steps, output: Operand) -> None:
    with through_f32(steps, output) as exact:
        steps.native(output=exact)


def _long_f16_range() -> Problem:
    return Problem(wanted(np.arange(-2100, 0), "F16"), -2100.0, 0.0, 1.0)


Fault(
    "range-f16",
    "Range holds the index and the step in F16 too",
    Where("Range", seen="24.11 52.3.0", needs=[F16]),
    applies=lambda output: output.data_type is DataType.F16,
    remedy=Detour("it runs in F32", _count_in_f32),
    reproducer=_long_f16_range,
)
