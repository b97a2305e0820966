"""Layers that make a tensor's values from numbers alone."""

from __future__ import annotations

import numpy as np

from ..._rules.filling import INTEGERS
from ._vocabulary import *

_EXACT_IN_F32 = 2**24


def _is_beyond_f32(output: Term, start: float, step: float | None) -> bool:
    span = (output.count - 1) * (step or 1)
    return output.data_type in INTEGERS and max(abs(start), abs(start + span), abs(span)) > _EXACT_IN_F32


Precision(
    "range-large-integers",
    "Range counts the end of a row in F32, within ACL's 1%, which is not exact for integers beyond 2^24",
    on_cpu("Range"),
    applies=_is_beyond_f32,
    remedy=Refusal(f"it can count up to {_EXACT_IN_F32} either way, so add the start afterwards"),
    reproducer=lambda: Problem(expect(2**24 + np.arange(2), "S32"), 2.0**24, 2.0**24 + 2, 1.0),
)


Precision(
    "range-f16",
    "An F16 Range holds the index and the step in F16 too, within ACL's 1%",
    with_f16("Range"),
    applies=lambda output: output.is_f16,
    remedy=IN_F32,
    reproducer=lambda: Problem(expect(np.arange(-2100, 0), "F16"), -2100.0, 0.0, 1.0),
)
