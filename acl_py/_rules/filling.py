"""Layers that make a tensor's values from numbers alone."""

from __future__ import annotations

import math

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.data_types import STORAGE
from . import rule
from ._common import floats
from .call import Call

INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)


@rule("Fill")
def fill(call: Call, tensor: Operand) -> None:
    call.require(tensor.spec.size, tensor, "needs a shape and a type; init it first")
    call.output(tensor, None, like=tensor)


@rule("Range")
def sequence(call: Call, output: Operand, start: float, end: float, step: float | None = None) -> None:
    step = 1.0 if step is None else step
    with np.errstate(all="ignore"):  # in single precision, as ACL counts
        steps = float((np.float32(end) - np.float32(start)) / np.float32(step))
    call.require(0 < steps < math.inf, "step", f"must lead from {start:g} to {end:g}, and {step:g} does not")
    count = math.ceil(steps)
    call.output(output, (count,), like=output, types=(*floats(call), *INTEGERS))
    if output.data_type in INTEGERS:
        for name, value in (("start", start), ("step", step)):
            call.require(value == int(value), name, f"must be a whole number for {output}, not {value:g}")
        limits, last = np.iinfo(STORAGE[output.data_type]), start + (count - 1) * step
        fits = limits.min <= min(start, last) and max(start, last) <= limits.max
        problem = f"can count from {limits.min} to {limits.max}, not from {start:g} to {last:g}"
        call.require(fits, output, problem)
