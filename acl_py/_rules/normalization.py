"""Normalization layers."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import FuseBatchNormalizationType
from .._generated.options import ActivationLayerInfo, NormalizationLayerInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, check_image, floats
from .call import Call

L2_AXES = 3  # a negative axis wraps around this, whatever the rank
_WIDEST_WINDOW = 2**16 - 1  # ACL squares the size in 32 bits


def _check_epsilon(call: Call, epsilon: float) -> None:
    call.require(0 <= epsilon < math.inf, "epsilon", f"must be 0 or more, not {epsilon:g}")


def _check_vectors(call: Call, like: Operand, length: int, *vectors: Operand | None) -> None:
    call.same_type(like, *vectors)
    for vector in vectors:
        call.shape(vector, [length])


@rule("L2NormalizeLayer")
def l2_normalize(call: Call, input: Operand, output: Operand, axis: int, epsilon: float) -> None:
    call.types(input, *floats(call))
    _check_epsilon(call, epsilon)
    last = max(input.rank, L2_AXES) - 1
    call.require(axis <= last, "axis", f"must be at most {last}, not {axis}")
    call.output(output, input.shape, like=input)


@rule("MeanStdDevNormalizationLayer")
def mean_std_dev(call: Call, input: Operand, output: Operand | None, epsilon: float) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    _check_epsilon(call, epsilon)
    output = output or call.overwrite(input, "output")
    call.output(output, input.shape, like=input)
    call.roles.allow_in_place()


@rule("InstanceNormalizationLayer")
def instance_normalization(
    call: Call, input: Operand, output: Operand | None, gamma: float, beta: float, epsilon: float
) -> None:
    call.types(input, *floats(call))
    check_image(call, input)
    _check_epsilon(call, epsilon)
    output = output or call.overwrite(input, "output")
    call.output(output, input.shape, like=input, layout=input.layout)
    call.roles.allow_in_place()


@rule("NormalizationLayer")
def local_response(call: Call, input: Operand, output: Operand, info: NormalizationLayerInfo) -> None:
    call.types(input, *floats(call))
    check_image(call, input)
    size = info.norm_size()
    call.require(
        size % 2 and size <= _WIDEST_WINDOW, "info", f"needs an odd norm_size to {_WIDEST_WINDOW}, not {size}"
    )
    call.output(output, input.shape, like=input, layout=input.layout)


@rule("BatchNormalizationLayer")
def batch_normalization(
    call: Call,
    input: Operand,
    output: Operand | None,
    mean: Operand,
    var: Operand,
    beta: Operand | None,
    gamma: Operand | None,
    epsilon: float,
    activation: ActivationLayerInfo,
) -> None:
    call.types(input, *floats(call))
    if input.layout.name != "NDHWC":
        check_image(call, input)
    _check_vectors(call, input, input.dim("C"), mean, var, beta, gamma)
    _check_epsilon(call, epsilon)
    check_activation(call, "activation", activation)
    output = output or call.overwrite(input, "output")
    call.output(output, input.shape, like=input, layout=input.layout)
    call.roles.allow_in_place()


@rule("FuseBatchNormalization")
def fuse_batch_normalization(
    call: Call,
    weights: Operand,
    mean: Operand,
    var: Operand,
    fused_weights: Operand | None,
    fused_bias: Operand | None,
    bias: Operand | None,
    beta: Operand | None,
    gamma: Operand | None,
    epsilon: float,
    kind: FuseBatchNormalizationType,
) -> None:
    call.types(weights, *floats(call))
    check_image(call, weights)
    depthwise = kind is FuseBatchNormalizationType.DEPTHWISECONVOLUTION
    call.max_rank(3 if depthwise else 4, weights)
    channels = weights.dim("C" if depthwise else "N")
    _check_vectors(call, weights, channels, mean, var, bias, beta, gamma)
    _check_epsilon(call, epsilon)
    if fused_bias is None:
        if bias is None:
            call.refuse("fused_bias", "can be None, which means in place, only if there is an input_bias")
        fused_bias = call.overwrite(bias, "fused_bias")
    fused_weights = fused_weights or call.overwrite(weights, "fused_weights")
    call.output(fused_weights, weights.shape, like=weights, layout=weights.layout)
    call.output(fused_bias, [channels], like=mean)
