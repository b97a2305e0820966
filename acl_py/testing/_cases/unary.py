"""Element-wise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._faults.problem import Problem, given
from ..._generated.enums import ConvertPolicy, DataType
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import FLOATS, QUANTIZED_8
from ._elementwise import closely, floats_within, result

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "AbsLayer": np.abs,
    "ExpLayer": np.exp,
    "Floor": np.floor,
    "LogLayer": np.log,
    "NegLayer": np.negative,
    "RoundLayer": np.rint,
    "RsqrtLayer": lambda x: 1 / np.sqrt(x),
    "SinLayer": np.sin,
}
_POSITIVE = ("LogLayer", "RsqrtLayer")


@case(*_FUNCTIONS, data_type=FLOATS, values=("any", "halves"))
def floating(draw: Draw, data_type: DataType, values: str) -> Problem:
    reach = draw.choice([4, 10])
    x = floats_within(draw, draw.shape(1, 6), data_type, 0.01 if draw.family in _POSITIVE else -reach, reach)
    if values == "halves":
        x = given(np.ceil(x.real * 2) / 2, data_type)
    return Problem(x, closely(_FUNCTIONS[draw.family](x.real), x))


@case("AbsLayer", "NegLayer")
def integer(draw: Draw) -> Problem:
    x = draw.tensor(draw.shape(1, 6), DataType.S32)
    return Problem(x, result(draw, _FUNCTIONS[draw.family](x.real), x, ConvertPolicy.WRAP))


@case(*(family for family in _FUNCTIONS if family != "Floor"), data_type=QUANTIZED_8)
def quantized(draw: Draw, data_type: DataType) -> Problem:
    draw.needs(draw.wild or draw.version >= (23, 5), "this release has no quantized kernel")
    quantization = draw.quantization(data_type)
    low = quantization.uniform().offset + 1 if draw.family in _POSITIVE else None
    x = draw.tensor(draw.shape(1, 6), data_type, low, quantization=quantization)
    # The value that ACL rounds is an F32, which may be a tie where the exact one is not.
    real = x.real.astype(np.float32).astype(np.float64)
    return Problem(x, result(draw, _FUNCTIONS[draw.family](real), x))
