"""The plain recurrent layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataType
from ..._values.data_types import Array
from .._draw import Draw
from . import case
from ._common import FLOATS, LAYOUTS, activation


def feature_count(draw: Draw) -> int:
    return draw.length(0, 20_000) or draw.width()


def features_of(draw: Draw, shape: tuple[int, ...], data_type: DataType, **fields: Any) -> Data:
    """The one tensor that gets hard values. In F16 their sums would overflow."""
    draw.needs(data_type is DataType.F32 or draw.hard in ("", "specials"), "F16 cannot hold such sums")
    return draw.tensor(shape, data_type, *(() if draw.hard else (-1, 1)), **fields)


def weights_of(draw: Draw, shape: tuple[int, ...], data_type: DataType, reach: float, **fields: Any) -> Data:
    """Those of a long row are nearly equal, as its sum then drifts most."""
    bounds = (0.999 / shape[-1], 1 / shape[-1]) if shape[-1] > 1000 else (-reach, reach)
    return draw.tensor(shape, data_type, *bounds, **fields)


def expect_after_sums(draw: Draw, real: Array, x: Data, **fields: Any) -> Data:
    """An activation hides how large the terms were that cancelled."""
    if draw.hard and x.data_type is DataType.F32:
        fields["atol"] = 1e-4 * abs(x.real[np.isfinite(x.real)]).max(initial=1)
    return expect(real, x, **fields)


@case("RNNLayer", data_type=FLOATS, batch=(1, 3, 9, 40))
def rnn(draw: Draw, data_type: DataType, batch: int) -> Problem:
    features, units, layout = feature_count(draw), draw.width(), draw.choice(LAYOUTS)
    batch, units = (min(batch, 3), min(units, 7)) if draw.hard == "long" else (batch, units)
    x = features_of(draw, (batch, features), data_type, layout=layout)
    weights, recurrent, bias, hidden = (
        weights_of(draw, shape, data_type, 1, layout=layout)
        for shape in [(units, features), (units, units), (units,), (batch, units)]
    )
    info, function = activation(
        draw, draw.choice(["TANH", "RELU", "LOGISTIC"], wild=["IDENTITY", "ELU", "SOFT_RELU"])
    )
    result = function(x.real @ weights.real.T + hidden.real @ recurrent.real + bias.real)
    # ACL rounds each partial sum to F16.
    atol = 0.01 + 0.001 * (features + units) if data_type is DataType.F16 else None
    output = expect_after_sums(draw, result, x, atol=atol)
    hidden.expected, hidden.atol = output.expected, output.atol
    return Problem(x, weights, recurrent, bias, hidden, output, info)
