"""Normalization layers."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import (
    ConvertPolicy,
    DataLayout,
    DataType,
    FuseBatchNormalizationType,
    ReductionOperation,
)
from .._generated.options import ActivationLayerInfo, NormalizationLayerInfo
from . import rule
from ._common import QUANTIZED_8, check_activation, check_image, floats
from ._detours import around, in_f32, is_long_f16_sum
from .call import Call

_FUSED_ACTIVATIONS = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")
_WIDEST_WINDOW = 2**16 - 1  # ACL squares the size in 32 bits


def _check_epsilon(call: Call, epsilon: float) -> None:
    call.require(0 <= epsilon < math.inf, "epsilon", f"must be 0 or more, not {epsilon:g}")


def _check_vectors(call: Call, like: Operand, length: int, *vectors: Operand | None) -> None:
    call.same_type(like, *vectors)
    for vector in vectors:
        call.shape(vector, [length])


def _centred(call: Call, input: Operand, shape: tuple[int, ...], axis: int) -> Operand:
    """The input less its mean along an axis of `shape`.

    ACL takes the variance as mean(x*x) - mean(x)^2. That is noise where the mean is far larger than the
    spread, and may be negative for a constant input, which then gives NaN.
    """
    rows = input.view(shape=shape)
    mean, centred = call.temporary(), call.temporary(rows)
    call.layer("ReductionOperation", rows, mean, axis, ReductionOperation.MEAN_SUM, True)
    call.layer("ArithmeticSubtraction", rows, mean, centred, ConvertPolicy.SATURATE)
    return centred.view(shape=input.shape)


@rule("L2NormalizeLayer")
def l2_normalize(call: Call, input: Operand, output: Operand, axis: int, epsilon: float) -> None:
    call.types(input, *floats(call))
    _check_epsilon(call, epsilon)
    shape, axis = around(input.shape, call.axis("axis", axis, input.rank))
    call.output(output, input.shape, like=input)
    inexact = call.backend == "NE" and is_long_f16_sum(input, shape[axis])
    with in_f32(call, input.view(shape=shape), output.view(shape=shape), inexact) as (source, result):
        call.native(input=source, output=result, axis=axis)


@rule("MeanStdDevNormalizationLayer")
def mean_std_dev(call: Call, input: Operand, output: Operand | None, epsilon: float) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    _check_epsilon(call, epsilon)
    output = output or call.overwrite(input, "output")
    call.output(output, input.shape, like=input)
    shape, _ = around(input.shape, 0)
    # The QASYMM8 kernel wraps around at the end of a row, and F16 cannot hold the usual epsilon.
    with in_f32(call, input.view(shape=shape), output.view(shape=shape), True) as (source, result):
        call.native(input=_centred(call, source, shape, 0), output=result)


@rule("InstanceNormalizationLayer")
def instance_normalization(
    call: Call, input: Operand, output: Operand | None, gamma: float, beta: float, epsilon: float
) -> None:
    call.types(input, *floats(call))
    check_image(call, input)
    _check_epsilon(call, epsilon)
    output = output or call.overwrite(input, "output")
    call.output(output, input.shape, like=input, layout=input.layout)
    plane, channels, batches = input.dim("H") * input.dim("W"), input.dim("C"), input.dim("N")
    axis = int(input.layout is DataLayout.NHWC)
    shape = (channels, plane, batches) if axis else (plane, channels * batches)
    with in_f32(call, input, output, True) as (source, result):
        call.native(input=_centred(call, source, shape, axis), output=result)


@rule("NormalizationLayer")
def local_response(call: Call, input: Operand, output: Operand, info: NormalizationLayerInfo) -> None:
    call.types(input, *floats(call))
    check_image(call, input)
    size = info.norm_size()
    call.require(
        size % 2 and size <= _WIDEST_WINDOW, "info", f"needs an odd norm_size to {_WIDEST_WINDOW}, not {size}"
    )
    call.require(info.alpha() >= 0 and info.kappa() >= 0, "info", "needs an alpha and a kappa of 0 or more")
    call.output(output, input.shape, like=input, layout=input.layout)
    if call.backend == "NE":  # it keeps the squares apart; a GPU reads the neighbours as it goes
        call.roles.allow_in_place()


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
    # The SVE kernel for F16 moves on by half a vector, so in place it would normalize most values twice.
    if call.backend != "NE" or input.data_type is DataType.F32 or input.layout is DataLayout.NCHW:
        call.roles.allow_in_place()
    if activation.enabled() and activation.activation().name not in _FUSED_ACTIVATIONS:
        call.native(activation=ActivationLayerInfo())
        call.layer("ActivationLayer", output, None, activation)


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
