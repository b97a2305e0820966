"""Element-wise functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._values.data_types import LARGEST_F32
from .. import formulas
from ..detours import in_f32
from ..formulas import LEAST_NORMAL, Term
from ..lanes import in_scalars, unless_within
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, ARMHF, SVE, Detour, Fault, Symptom, Where

_BUILT = "a run with such values builds it from other layers"
_SCALAR = "a run with such values takes ACL's scalar code"


def _is_float(input: Operand) -> bool:
    return not input.is_quantized


def _problem(function: Callable[[Any], Any], *values: float) -> Problem:
    source = holding(values)
    with np.errstate(all="ignore"):
        return Problem(source, wanted(function(source.real), rtol=3e-4, atol=1e-7))


def _by(formula: Callable[[Term], Term], steps: Steps, input: Operand, output: Operand) -> Callable[[], None]:
    return lambda: formulas.write(steps, output, formula, input)


def _mend_exp(steps: Steps, input: Operand, output: Operand) -> None:
    unless_within(steps, _by(formulas.exp, steps, input, output), (input, -math.inf, 88.3), allows_nan=True)


Fault(
    "exp-early-overflow",
    "ExpLayer gives inf for the last values before it should",
    Where("ExpLayer", seen=ALL),
    applies=lambda input: input.data_type is DataType.F32,
    remedy=Detour(_BUILT, _mend_exp),
    reproducer=lambda: _problem(np.exp, 88.4, 88.71, 89, 0),
)


def _mend_log(steps: Steps, input: Operand, output: Operand) -> None:
    away_from_one = (input, 1.002, 0.99)
    is_normal = steps.test_range(input, LEAST_NORMAL, LARGEST_F32)
    with steps.when(is_normal, True):
        unless_within(steps, _by(formulas.log_of_normal, steps, input, output), away_from_one)
    with steps.when(is_normal, False):
        formulas.write(steps, output, formulas.log, input)


Fault(
    "log-ends",
    "LogLayer gives finite numbers for 0, inf, NaN and negative values, and is coarse near 1 and 0",
    Where("LogLayer", seen=ALL),
    applies=_is_float,
    remedy=Detour(_BUILT, _mend_log),
    reproducer=lambda: _problem(np.log, 0, -1, np.inf, np.nan, 1, 0.9999, 1.06, 10),
)


def _mend_rsqrt(steps: Steps, input: Operand, output: Operand) -> None:
    detour = _by(formulas.rsqrt, steps, input, output)
    unless_within(steps, detour, (input, LEAST_NORMAL, LARGEST_F32), allows_nan=True)


Fault(
    "rsqrt-ends",
    "RsqrtLayer gives NaN for 0 and inf",
    Where("RsqrtLayer", seen=ALL),
    applies=_is_float,
    remedy=Detour(_BUILT, _mend_rsqrt),
    reproducer=lambda: _problem(lambda x: x**-0.5, 0, np.inf, -1, 4),
)


def _mend_sin(steps: Steps, input: Operand, output: Operand) -> None:
    built = _by(formulas.sin, steps, input, output)
    detour = built if steps.meets(SVE) else lambda: in_scalars(steps, input, output)
    unless_within(steps, detour, (input, -6.28, 6.28), allows_nan=True)


Fault(
    "sin-large",
    "SinLayer's error grows with each turn, until the result is not even between -1 and 1",
    Where("SinLayer", seen=ALL),
    applies=_is_float,
    remedy=Detour(f"{_SCALAR}, or on SVE takes multiples of pi off first", _mend_sin, refuses=True),
    reproducer=lambda: _problem(np.sin, 355, 1e5, -2e5, np.inf),
)


def _in_scalars_unless_small(steps: Steps, input: Operand, output: Operand) -> None:
    limit = 2**15 - 1 if input.data_type is DataType.F16 else 2**23
    unless_within(steps, lambda: in_scalars(steps, input, output), (input, -limit, limit))


Fault(
    "floor-large",
    "Floor goes through an integer, which holds neither large values nor NaN",
    Where("Floor", seen=ALL),
    applies=_is_float,
    remedy=Detour(_SCALAR, _in_scalars_unless_small),
    reproducer=lambda: _problem(np.floor, 1e10, -np.inf, np.nan, -0.5),
)

Fault(
    "round-32-bit",
    "A 32-bit RoundLayer turns NaN into 1, and on 20.08 cuts large values off",
    Where("RoundLayer", seen="20.08 24.11", needs=[ARMHF]),
    applies=_is_float,
    remedy=Detour(_SCALAR, _in_scalars_unless_small),
    reproducer=lambda: _problem(np.rint, 1e10, -np.inf, np.nan, 2.5),
)


def _refuse_negative(steps: Steps, input: Operand) -> None:
    zero = input.quantization.uniform().offset
    steps.check_range(input, zero, math.inf, f"keep the stored values at or above the offset, {zero}")


Fault(
    "unary-quantized-negative",
    "A quantized LogLayer or RsqrtLayer turns the NaN of a negative value into a number",
    Where("LogLayer", "RsqrtLayer", seen="24.11 52.3.0", absent="20.08"),
    applies=lambda input: input.is_quantized,
    remedy=Detour("a negative value is refused", _refuse_negative, refuses=True),
    reproducer=lambda: Problem(holding([0], "QASYMM8", 1, 5), wanted([128], "QASYMM8", 1, 128)),
)

Fault(
    "unary-quantized-32-bit",
    "A 32-bit build's quantized unary layers wrap large results, and compute the end of a row otherwise",
    Where("ExpLayer", "LogLayer", "RsqrtLayer", "SinLayer", seen="20.08 24.11", needs=[ARMHF]),
    applies=lambda input: input.is_quantized,
    remedy=Detour("it runs in F32", in_f32),
    reproducer=lambda: Problem(holding([50] * 17, "QASYMM8", 1), wanted([255] * 17, "QASYMM8", 1, 3)),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
