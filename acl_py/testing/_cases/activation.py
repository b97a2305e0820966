"""Activation functions."""

from __future__ import annotations

from ..._generated.enums import DataType
from .._draw import Draw
from .._problem import Problem, expect
from . import case
from ._common import ACTIVATIONS, FLOATS, activation


@case("ActivationLayer", data_type=FLOATS, function=list(ACTIVATIONS))
def floating(draw: Draw, data_type: DataType, function: str) -> Problem:
    info, reference = activation(draw, function)
    x = draw.tensor(draw.shape(1, 6), data_type, low=0 if function == "SQRT" else -4)
    return Problem(x, expect(reference(x.real), like=x), info)
