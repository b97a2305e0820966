"""The plain recurrent layer."""

from __future__ import annotations

from ..._faults.problem import Problem
from ..._generated.enums import DataType
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, activation
from .gemm import expect_sums, factor


@case("RNNLayer", data_type=FLOATS, batch=(1, 3, 9))
def rnn(draw: Draw, data_type: DataType, batch: int) -> Problem:
    features, units, layout = draw.width(), draw.width(), draw.choice(LAYOUTS)
    x, weights, recurrent, bias, hidden = (
        factor(draw, shape, data_type, layout=layout)
        for shape in [(batch, features), (units, features), (units, units), (units,), (batch, units)]
    )
    info, function = activation(
        draw, draw.choice(["TANH", "RELU", "LOGISTIC"], wild=["IDENTITY", "ELU", "SOFT_RELU"])
    )
    result = function(x.real @ weights.real.T + hidden.real @ recurrent.real + bias.real)
    output = expect_sums(draw, result, x, features + units)
    hidden.expected, hidden.atol = output.expected, output.atol
    return Problem(x, weights, recurrent, bias, hidden, output, info)
