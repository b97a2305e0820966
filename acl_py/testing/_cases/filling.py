"""Layers that make a tensor's values from numbers alone."""

from __future__ import annotations

import numpy as np

from ..._faults.problem import Data, Problem, store
from ..._generated.enums import DataType
from ..._values.data_types import STORAGE
from ..._values.scalars import PixelValue
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8

_INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)
_STEPS: dict[str, list[float]] = {"f": [1, 0.25, -0.375, 3], "i": [1, -1], "u": [1, 3]}


@case("Fill", data_type=(*FLOATS, *_INTEGERS, DataType.S64, *QUANTIZED_8))
def fill(draw: Draw, data_type: DataType) -> Problem:
    quantization, kind = draw.quantization(data_type), STORAGE[data_type].kind
    value = draw.integer(0 if kind == "u" else -100, 100) / (8 if kind == "f" else 1)
    expected = store(np.full(draw.shape(1, 6), value), data_type)
    pixel = PixelValue(value)
    if data_type in QUANTIZED_8 and draw.flag():
        uniform = quantization.uniform()
        pixel = PixelValue((value - uniform.offset) * uniform.scale, data_type, quantization)
    output = Data(data_type, expected=expected, quantization=quantization, rtol=0, atol=0, inferable=False)
    return Problem(output, pixel)


@case("Range", data_type=(*FLOATS, *_INTEGERS))
def sequence(draw: Draw, data_type: DataType) -> Problem:
    kind = STORAGE[data_type].kind
    step = draw.choice(_STEPS[kind])
    start = draw.integer(0 if kind == "u" else -40, 40) / (4 if kind == "f" else 1)
    count = draw.width()
    end = start + step * (count - draw.choice([0, 0.5] if kind == "f" else [0], wild=[0.5]))
    output = Data(data_type, expected=store(np.arange(start, end, step), data_type))
    return Problem(output, start, end, *[float(step)] * (step != 1 or draw.flag()))
