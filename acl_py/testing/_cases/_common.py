"""What several families' cases share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._faults.problem import Data
from ..._generated.enums import ActivationFunction, DataLayout, DataType
from ..._generated.options import ActivationLayerInfo
from ..._values.data_types import Array
from .._draw import Draw

FLOATS = (DataType.F32, DataType.F16)
QUANTIZED_8 = (DataType.QASYMM8, DataType.QASYMM8_SIGNED)
LAYOUTS = (DataLayout.NCHW, DataLayout.NHWC)

# Name -> (a, b), and the function of x, a and b.
ACTIVATIONS: dict[str, tuple[tuple[float, float], Callable[[Array, float, float], Any]]] = {
    "ABS": ((0, 0), lambda x, a, b: abs(x)),
    "BOUNDED_RELU": ((2.5, 0), lambda x, a, b: np.clip(x, 0, a)),
    "ELU": ((0.75, 0), lambda x, a, b: np.where(x > 0, x, a * np.expm1(np.minimum(x, 0)))),
    "GELU": ((0, 0), lambda x, a, b: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
    "HARD_SWISH": ((0, 0), lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6),
    "IDENTITY": ((0, 0), lambda x, a, b: x),
    "LEAKY_RELU": ((0.25, 0), lambda x, a, b: np.where(x > 0, x, a * x)),
    "LINEAR": ((1.5, -0.5), lambda x, a, b: a * x + b),
    "LOGISTIC": ((0, 0), lambda x, a, b: sigmoid(x)),
    "LU_BOUNDED_RELU": ((2, -1), lambda x, a, b: np.clip(x, b, a)),
    "RELU": ((0, 0), lambda x, a, b: np.maximum(x, 0)),
    "SOFT_RELU": ((0, 0), lambda x, a, b: np.logaddexp(0, x)),
    "SQRT": ((0, 0), lambda x, a, b: np.sqrt(x)),
    "SQUARE": ((0, 0), lambda x, a, b: x * x),
    "SWISH": ((1.25, 0), lambda x, a, b: x * sigmoid(a * x)),
    "TANH": ((1, 1), lambda x, a, b: a * np.tanh(b * x)),
}


def sigmoid(x: Array) -> Array:
    result: Array = (1 + np.tanh(x / 2)) / 2
    return result


def activation(draw: Draw, name: str | None) -> tuple[ActivationLayerInfo, Callable[[Array], Array]]:
    """An info and its reference. None is the disabled activation."""
    if name is None:
        return ActivationLayerInfo(), lambda x: x
    draw.needs(name in ActivationFunction.__members__, f"this release has no {name}")
    (a, b), function = ACTIVATIONS[name]
    return ActivationLayerInfo(ActivationFunction[name], a, b), lambda x: np.asarray(function(x, a, b))


def fused_activation(draw: Draw) -> tuple[ActivationLayerInfo, Callable[[Array], Array]]:
    """One of those that layers commonly fuse, or none."""
    return activation(
        draw, draw.choice([None, "RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU"], wild=["TANH", "LEAKY_RELU"])
    )


def image(
    draw: Draw, nchw: tuple[int, int, int, int], data_type: DataType, layout: DataLayout, **fields: Any
) -> Data:
    """A random image, or weights, with these sizes in either layout."""
    batches, channels, height, width = nchw
    shape = nchw if layout is DataLayout.NCHW else (batches, height, width, channels)
    return draw.tensor(shape, data_type, layout=layout, **fields)


def as_nchw(data: Data) -> Array:
    """An image's real values, so that one reference serves both layouts."""
    return data.real if data.layout is DataLayout.NCHW else data.real.transpose(0, 3, 1, 2)


def in_layout(nchw: Array, layout: DataLayout) -> Array:
    return nchw if layout is DataLayout.NCHW else nchw.transpose(0, 2, 3, 1)
