"""The fully connected layer, and the layers that prepare its weights."""

from __future__ import annotations

import copy
import math

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, FullyConnectedLayerInfo
from .._values.dimensions import TensorShape, without_trailing_ones
from . import rule
from ._common import MOVABLE, QUANTIZED_8, check_activation, floats
from ._products import (
    activate,
    as_rows,
    check_gain,
    check_plain_weights,
    check_quantized_activation,
    is_clamp,
)
from .call import Call

_LAYOUTS = (DataLayout.NCHW, DataLayout.NHWC)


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
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    info: FullyConnectedLayerInfo,
    *,
    weights_info: object = None,
) -> None:
    if call.name == "CpuFullyConnected":  # it takes only fixed-format weights, and crashes without a bias
        call.layer("FullyConnectedLayer", input, weights, biases, output, info, weights_info)
        return
    call.types(input, *floats(call), *QUANTIZED_8)
    call.same_type(input, weights)
    call.types(biases, DataType.S32 if input.is_quantized else input.data_type)
    call.max_rank(2, weights)
    check_plain_weights(call, "weights_info", weights_info)
    activation = copy.copy(info.activation_info)
    check_activation(call, "info", activation)
    check_quantized_activation(call, "info", input, activation)
    transposes = info.transpose_weights and not info.are_weights_reshaped
    features, units = (weights.dim(0), weights.dim(1)) if transposes else (weights.dim(1), weights.dim(0))
    call.shape(biases, (units,))
    images = _takes_images(input, output, features)
    call.require(
        not images or math.prod(input.shape[:3]) == features,
        input,
        f"must have {features} values in its first dimension or its first three, to match {weights}",
    )
    call.output(output, (units, *input.shape[3 if images else 1 :]), like=input)
    check_gain(call, input, weights, output, features)

    # ACL guesses from the output's shape whether it has images, so it sees them only to reorder the weights.
    samples, reorders = input.view(shape=(features, input.count // features)), False
    if images and input.layout is not info.weights_trained_layout:
        call.require(input.layout in _LAYOUTS, input, "must be NCHW or NHWC")
        call.require(
            info.weights_trained_layout in _LAYOUTS, "info", "needs NCHW or NHWC as weights_trained_layout"
        )
        reorders = 1 < input.dim("C") < features
        if reorders:
            samples = input.view(shape=(*map(input.dim, range(3)), input.count // features))
    dynamic = (
        call.backend == "NE"
        and call.version >= (24, 0)
        and call.changes(weights)
        and not (reorders or input.is_quantized)
    )
    if not dynamic:
        call.roles.bakes(weights, biases if input.is_quantized else None)
    elif call.version >= (25, 0):
        call.roles.unmanaged()  # it would prepare the weights in scratch memory that it has not acquired
    # Old releases read a negative bound of a signed type as a positive one.
    fused = is_clamp(activation) and not (
        call.version < (22, 0) and input.data_type is DataType.QASYMM8_SIGNED
    )
    info = copy.copy(info)
    info.retain_internal_weights = False  # a fresh native layer has none to retain
    info.activation_info = activation if fused else ActivationLayerInfo()
    call.native(input=samples, weights=weights.view(dynamic=dynamic), output=as_rows(output), info=info)
    if not fused:
        activate(call, output, activation)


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
    call.native(input=input.view(keep_rank=2), output=output.view(keep_rank=2))


@rule("FullyConnectedLayerReshapeWeights")
def reshape_weights(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *MOVABLE)
    call.max_rank(2, input)
    call.output(output, (input.dim(1), input.dim(0)), like=input, quantization=input.quantization)
