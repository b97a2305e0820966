"""Activation functions."""

from __future__ import annotations

import dataclasses

import numpy as np

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataLayout, DataType
from ..._values.data_types import STORAGE
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import ACTIVATIONS, FLOATS, LAYOUTS, QUANTIZED_8, activation, as_nchw, image, in_layout
from ._elementwise import closely, floats_within


def _tensors(draw: Draw, x: Data, output: Data) -> tuple[Data, Data | None]:
    """Now and then in place."""
    if draw.integer(0, 3) == 0 and x.quantization == output.quantization:
        return dataclasses.replace(output, values=x.values), None
    return x, output


@case("ActivationLayer", data_type=FLOATS, function=list(ACTIVATIONS))
def floating(draw: Draw, data_type: DataType, function: str) -> Problem:
    info, reference = activation(draw, function)
    reach = draw.choice([4, 4, 15, 200])
    x = floats_within(draw, draw.shape(1, 6), data_type, 0 if function == "SQRT" else -reach, reach)
    overflows_in_a_kernel = function == "SOFT_RELU" and reach > 10
    return Problem(*_tensors(draw, x, closely(reference(x.real), x)), info, may_refuse=overflows_in_a_kernel)


@case("ActivationLayer", data_type=(*QUANTIZED_8, DataType.QSYMM16), function=("LOGISTIC", "TANH"))
def quantized_sigmoid(draw: Draw, data_type: DataType, function: str) -> Problem:
    info, reference = activation(draw, function)
    x = draw.tensor(draw.shape(1, 6), data_type)
    limits = np.iinfo(STORAGE[data_type])
    if data_type is DataType.QSYMM16:
        spanning = QuantizationInfo(1 / 32768)
    elif function == "TANH":
        spanning = QuantizationInfo(1 / 128, limits.min + 128)
    else:
        spanning = QuantizationInfo(1 / 256, limits.min)
    return Problem(x, expect(reference(x.real), like=x, quantization=spanning), info)


@case(
    "ActivationLayer",
    data_type=QUANTIZED_8,
    function=("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU", "HARD_SWISH"),
)
@case("ActivationLayer", data_type=QUANTIZED_8, function=("LEAKY_RELU", "GELU"))
@case("ActivationLayer", data_type=[DataType.QSYMM16], function=["LU_BOUNDED_RELU"])
def quantized(draw: Draw, data_type: DataType, function: str) -> Problem:
    is_new = data_type is DataType.QSYMM16
    draw.needs(draw.wild or not is_new or draw.version >= (21, 0), "this release has no such kernel")
    others = [name for name in ACTIVATIONS if name not in ("SQRT", "LOGISTIC", "TANH")]
    info, reference = activation(draw, draw.choice([function] * len(others), wild=others))
    x = draw.tensor(draw.shape(1, 6), data_type)
    quantization = draw.quantization(data_type, draw.choice([4, 1.5, 8])) if draw.flag() else x.quantization
    return Problem(*_tensors(draw, x, expect(reference(x.real), like=x, quantization=quantization)), info)


@case("YOLOLayer", data_type=FLOATS, layout=LAYOUTS)
def yolo(draw: Draw, data_type: DataType, layout: DataLayout) -> Problem:
    """Each box is x, y, width, height, a confidence and the classes' scores. Width and height stay."""
    info, reference = activation(draw, draw.choice(["LOGISTIC"], wild=["RELU"]))
    classes = draw.integer(1, 6)
    channels = (classes + 5) * draw.integer(1, 3)
    x = image(draw, (draw.integer(1, 2), channels, draw.integer(1, 3), draw.width()), data_type, layout)
    stays = np.isin(np.arange(channels) % (classes + 5), (2, 3))[:, None, None]
    real = in_layout(np.where(stays, as_nchw(x), reference(as_nchw(x))), layout)
    return Problem(*_tensors(draw, x, expect(real, like=x)), info, classes)
