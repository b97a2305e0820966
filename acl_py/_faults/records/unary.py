"""Element-wise functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import formulas
from ..formulas import LEAST_NORMAL
from ._vocabulary import *


def _problem(function: Callable[[Any], Any], *values: float) -> Problem:
    source = given(values)
    with np.errstate(all="ignore"):
        return Problem(source, expect(function(source.real), rtol=3e-4, atol=1e-7))


Limit(
    "exp-early-overflow",
    "ExpLayer gives inf from 88.37 up, a little before F32 overflows",
    on_cpu("ExpLayer"),
    applies=lambda input: input.is_f32,
    remedy=outside(-math.inf, 88.3, built(lambda x: x.linear(0.5).native().activation("SQUARE"))),
    reproducer=lambda: _problem(np.exp, 88.4, 88.71, 89, 0),
)


def _mend_log(steps: Steps, input: Term) -> None:
    near_one = outside(1.002, 0.99, built(formulas.log_of_normal), allows_nan=False)
    normal = Range(input, LEAST_NORMAL, LARGEST_F32)
    steps.branch(
        normal, passed=lambda: steps.follow(near_one), failed=lambda: steps.follow(built(formulas.log))
    )


Limit(
    "log-ends",
    "LogLayer gives finite numbers for 0, inf, NaN and negative values, and is coarse near 1 and 0",
    on_cpu("LogLayer"),
    applies=lambda input: input.is_float,
    remedy=Detour("on a run with such values, it is built from other layers", _mend_log),
    reproducer=lambda: _problem(np.log, 0, -1, np.inf, np.nan, 1, 0.9999, 1.06, 10),
)


Limit(
    "rsqrt-ends",
    "RsqrtLayer gives NaN for 0 and inf",
    on_cpu("RsqrtLayer"),
    applies=lambda input: input.is_float,
    remedy=outside(LEAST_NORMAL, LARGEST_F32, built(lambda x: 1 / x.activation("SQRT"))),
    reproducer=lambda: _problem(lambda x: x**-0.5, 0, np.inf, -1, 4),
)


def _mend_sin(steps: Steps) -> None:
    steps.follow(
        outside(-6.28, 6.28, built(lambda x: formulas.sin(steps, x)) if steps.meets(SVE) else IN_SCALARS)
    )


Limit(
    "sin-large",
    "SinLayer's error grows with each turn; ACL tests it from -100 to 100",
    on_cpu("SinLayer"),
    applies=lambda input: input.is_float,
    remedy=Detour(
        "a run with such values takes ACL's scalar code, or on SVE takes multiples of pi off first",
        _mend_sin,
        refuses=True,
    ),
    reproducer=lambda: _problem(np.sin, 355, 1e5, -2e5, np.inf),
)


def _keep_large_values(steps: Steps, input: Term) -> None:
    limit = 2**15 - 1 if input.is_f16 else 2**23
    steps.follow(
        outside(-limit, limit, built(lambda x: (abs(x) < 2**23).select(x.native(), x)), allows_nan=False)
    )


_KEEP_LARGE = Detour(
    "large values, which are whole already, and NaN are selected into the result", _keep_large_values
)
Defect(
    "floor-large",
    "Floor goes through a 32-bit integer, so it is wrong from 2**31 up, and for NaN",
    on_cpu("Floor"),
    applies=lambda input: input.is_float,
    remedy=_KEEP_LARGE,
    reproducer=lambda: _problem(np.floor, 1e10, -np.inf, np.nan, -0.5),
    source="NEMath.inl: vfloorq_f32",
)

Limit(
    "round-32-bit",
    "A 32-bit RoundLayer turns NaN into 1, and on 20.08 cuts large values off",
    on_armhf("RoundLayer"),
    applies=lambda input: input.is_float,
    remedy=_KEEP_LARGE,
    reproducer=lambda: _problem(np.rint, 1e10, -np.inf, np.nan, 2.5),
)


def _refuse_negative(steps: Steps, input: Term) -> None:
    steps.check_range(
        input, input.offset, math.inf, f"keep the stored values at or above the offset, {input.offset}"
    )


Limit(
    "unary-quantized-negative",
    "A quantized LogLayer or RsqrtLayer turns the NaN of a negative value into a number",
    since_24_11("LogLayer", "RsqrtLayer"),
    applies=lambda input: input.is_quantized,
    remedy=Detour("a negative value is refused", _refuse_negative, refuses=True),
    reproducer=lambda: Problem(given([0], UINT8, 1, 5), expect([0], UINT8, 1, 128)),
)

Limit(
    "unary-quantized-32-bit",
    "A 32-bit build's quantized unary layers wrap large results, and compute the end of a row otherwise",
    on_armhf("ExpLayer", "LogLayer", "RsqrtLayer", "SinLayer"),
    applies=lambda input: input.is_quantized,
    remedy=IN_F32,
    reproducer=lambda: Problem(given([50] * 17, UINT8, 1), expect([math.exp(50)] * 17, UINT8, 1, 3)),
    after="unary-quantized-negative",
    symptom=EITHER,
)
