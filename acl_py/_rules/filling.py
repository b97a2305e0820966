"""Layers that make a tensor's values from numbers alone."""

from __future__ import annotations

import math

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, DataType
from .._values.data_types import STORAGE
from . import rule
from ._common import floats
from .call import Call

_INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)
_EXACT_IN_F32 = 2**24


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
    call.output(output, (count,), like=output, types=(*floats(call), *_INTEGERS))
    if output.data_type in _INTEGERS:
        for name, value in (("start", start), ("step", step)):
            call.require(value == int(value), name, f"must be a whole number for {output}, not {value:g}")
        limits, last = np.iinfo(STORAGE[output.data_type]), start + (count - 1) * step
        low, high = max(limits.min, -_EXACT_IN_F32), min(limits.max, _EXACT_IN_F32)
        fits = low <= min(start, last) and max(start, last) <= high and abs(last - start) <= _EXACT_IN_F32
        call.require(fits, output, f"can count from {low} to {high}, not from {start:g} to {last:g}")
        # ACL wants the end to fit the type, though it is never stored, and fills the output regardless.
        call.native(end=last if count > 1 else start + math.copysign(1, step))
    elif output.data_type is DataType.F16 and call.backend == "NE":
        # The F16 kernel holds the index and the step in F16 too.
        exact = call.temporary(shape=(count,), data_type=DataType.F32)
        call.native(output=exact)
        call.layer("Cast", exact, output, ConvertPolicy.SATURATE)
