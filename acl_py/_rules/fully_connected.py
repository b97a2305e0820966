"""The fully connected layer, and the layers that prepare its weights."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import FullyConnectedLayerInfo
from .._values.dimensions import TensorShape, without_trailing_ones
from . import rule
from ._blocked import check_weights_type, declare_blocks, fixed_format_of
from ._common import MOVABLE, QUANTIZED_8, check_activation, floats
from ._products import check_quantized_activation
from .call import Call

_LAYOUTS = (DataLayout.NCHW, DataLayout.NHWC)


def transposes_weights(info: FullyConnectedLayerInfo) -> bool:
    return info.transpose_weights and not info.are_weights_reshaped


def _takes_images(input: Operand, output: Operand, features: int) -> bool:
    """Whether a sample is the first three dimensions, and not one row."""
    if input.dim(0) != features:
        return True
    keeps_dimensions = without_trailing_ones((1, *output.shape[1:])) == without_trailing_ones(
        (1, *input.shape[1:])
    )
    return input.rank > 3 and input.dim(1) == input.dim(2) == 1 and (output.is_empty or not keeps_dimensions)


@rule("FullyConnectedLayer")
def fully_connected(
    call: Call,
    a: Operand,
    b: Operand,
    c: Operand | None,
    d: Operand,
    info: FullyConnectedLayerInfo,
    *,
    weights_info: object = None,
) -> None:
    call.types(a, *floats(call), *QUANTIZED_8)
    if format := fixed_format_of(weights_info):
        axes = (0, 1) if transposes_weights(info) else (1, 0)
        declare_blocks(call, "weights_info", format, (a, b, d), axes, a.count // (d.count // d.dim(0)))
    check_weights_type(call, a, b)
    call.types(c, DataType.S32 if a.is_quantized else a.data_type)
    call.max_rank(2, b)
    activation = info.activation_info
    check_activation(call, "info", activation)
    check_quantized_activation(call, "info", a, activation)
    features, units = (b.dim(0), b.dim(1)) if transposes_weights(info) else (b.dim(1), b.dim(0))
    call.shape(c, (units,))
    images = _takes_images(a, d, features)
    call.require(
        not images or math.prod(a.shape[:3]) == features,
        a,
        f"must have {features} values in its first dimension or its first three, to match {b}",
    )
    call.output(d, (units, *a.shape[3 if images else 1 :]), like=a)
    if images and a.layout is not info.weights_trained_layout:
        call.require(a.layout in _LAYOUTS, a, "must be NCHW or NHWC")
        call.require(
            info.weights_trained_layout in _LAYOUTS, "info", "needs NCHW or NHWC as weights_trained_layout"
        )
    call.roles.bakes(b, c if a.is_quantized else None)


@rule("ConvertFullyConnectedWeights")
def convert_weights(
    call: Call, input: Operand, output: Operand, image: TensorShape, layout: DataLayout
) -> None:
    call.types(input, *MOVABLE)
    call.max_rank(2, input)
    call.require(layout in _LAYOUTS, "layout", "must be NCHW or NHWC")
    sizes = (*image, 1, 1, 1)[:3]
    call.require(
        len(image) and math.prod(sizes) == input.dim(1), "image", f"must have a value for each row of {input}"
    )
    call.output(output, input.shape, like=input, quantization=input.quantization)


@rule("FullyConnectedLayerReshapeWeights")
def reshape_weights(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *MOVABLE)
    call.max_rank(2, input)
    call.output(output, (input.dim(1), input.dim(0)), like=input, quantization=input.quantization)
