"""The GC* classes. ACL checks their arguments only in asserts, so what has no shader is stated here."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.enums import (
    ActivationFunction,
    ConvertPolicy,
    DataLayout,
    DataType,
    InterpolationPolicy,
    NormType,
)
from .._generated.options import (
    ActivationLayerInfo,
    FullyConnectedLayerInfo,
    GEMMInfo,
    NormalizationLayerInfo,
    PadStrideInfo,
    PoolingLayerInfo,
    ScaleKernelInfo,
    Size2D,
    WeightsInfo,
)
from . import rule
from ._common import check_image
from .call import Call
from .convolution import convolution as any_convolution
from .convolution_variants import depthwise_convolution

F16, F32 = DataType.F16, DataType.F32
_WORK_GROUPS = 65535  # along one axis: all that OpenGL ES promises


def _check(
    call: Call, *operands: Operand | None, types: tuple[DataType, ...] = (F32, F16), rank: int = 4
) -> None:
    for operand in operands:
        if operand is not None and not operand.is_empty:
            call.types(operand, *types)
            call.max_rank(rank, operand)
            call.require(operand.spec.channels == 1, operand, "must have one channel")
            fits = max(operand.shape[:3]) <= _WORK_GROUPS
            call.require(
                fits, operand, f"needs at most {_WORK_GROUPS} work groups along an axis; reshape or split it"
            )


def _check_nchw(call: Call, image: Operand) -> None:
    call.require(image.layout is DataLayout.NCHW, image, "must be NCHW")


def _check_even_padding(call: Call, info: PadStrideInfo) -> None:
    call.require(info.padding_is_symmetric(), "the padding", "must be the same on both sides")


def _check_unfused(call: Call, info: ActivationLayerInfo) -> None:
    call.require(not info.enabled(), "the activation", "cannot be fused here; add a GCActivationLayer")


@rule("ActivationLayer", backend="GC", adds=True)
def activation(call: Call, input: Operand, output: Operand | None, info: ActivationLayerInfo) -> None:
    _check(call, input, rank=6)
    call.require(
        info.activation() is not ActivationFunction.HARD_SWISH, "info", "is HARD_SWISH, which has no shader"
    )


@rule("AbsoluteDifference", backend="GC", adds=True)
def absolute_difference(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    _check(call, input1, input2, output, types=(DataType.U8,))


@rule("ArithmeticAddition", backend="GC")
def addition(
    call: Call,
    input1: Operand,
    input2: Operand,
    output: Operand,
    policy: ConvertPolicy,
    info: ActivationLayerInfo,
) -> None:
    _check(call, input1, input2, types=(F16,), rank=6)
    _check_unfused(call, info)
    call.shape(input2, input1.shape)
    call.output(output, input1.shape, like=input1)


@rule("PixelWiseMultiplication", backend="GC")
def multiplication(
    call: Call, input1: Operand, input2: Operand, output: Operand, scale: float, info: ActivationLayerInfo
) -> None:
    _check(call, input1, input2, types=(F32,), rank=6)
    _check_unfused(call, info)
    call.require(0 <= scale < math.inf, "scale", f"must be 0 or more, not {scale:g}")
    call.shape(input2, input1.shape)
    call.output(output, input1.shape, like=input1)


@rule("BatchNormalizationLayer", backend="GC", adds=True)
def batch_normalization(call: Call, input: Operand) -> None:
    _check(call, input)
    _check_nchw(call, input)


@rule("NormalizationLayer", backend="GC", adds=True)
def normalization(call: Call, input: Operand, output: Operand, info: NormalizationLayerInfo) -> None:
    _check(call, input, types=(F32,))
    _check_nchw(call, input)
    call.require(info.type() is not NormType.IN_MAP_2D, "info", "is IN_MAP_2D, which has no shader")


@rule("NormalizePlanarYUVLayer")
def normalize_planar(call: Call, input: Operand, output: Operand, mean: Operand, std: Operand) -> None:
    if call.backend == "GC":
        _check(call, input, types=(F16,))
        _check_nchw(call, input)
    call.types(input, F32, F16)
    check_image(call, input)
    call.same_type(input, mean, std)
    for vector in (mean, std):
        call.shape(vector, (input.dim("C"),))
    call.output(output, input.shape, like=input, layout=input.layout)


@rule("SoftmaxLayer", backend="GC")
def softmax(call: Call, input: Operand, output: Operand, beta: float, axis: int) -> None:
    _check(call, input, rank=6)
    call.require(beta == 1, "beta", "must be 1")
    call.require(call.axis("axis", axis, input.rank) == 0, "axis", "must be 0, NumPy's last")
    call.output(output, input.shape, like=input)


@rule("ConcatenateLayer", backend="GC", adds=True)
def concatenate(call: Call, inputs: tuple[Operand, ...], output: Operand, axis: int) -> None:
    _check(call, *inputs)
    call.require(len(inputs) > 1, "inputs", "must have two tensors or more")
    call.require(axis == 2, "axis", "must be 2, the channels")


@rule("Transpose", "FullyConnectedLayerReshapeWeights", backend="GC")
def transpose(call: Call, input: Operand, output: Operand) -> None:
    _check(call, input, rank=2)
    call.output(output, (input.dim(1), input.dim(0)), like=input)


@rule("GEMMInterleave4x4", "GEMMTranspose1xW", backend="GC", adds=True)
def matrix_reshape(call: Call, input: Operand) -> None:
    _check(call, input, rank=2)


@rule("ConvolutionLayerReshapeWeights", backend="GC", adds=True)
def reshape_filters(call: Call, weights: Operand) -> None:
    _check(call, weights)
    _check_nchw(call, weights)


@rule("GEMM", backend="GC", adds=True)
def gemm(
    call: Call,
    a: Operand,
    b: Operand,
    c: Operand | None,
    d: Operand,
    alpha: float,
    beta: float,
    info: GEMMInfo,
) -> None:
    _check(call, a, b, rank=2)
    _check_unfused(call, info.activation_info())
    plain = not (info.depth_output_gemm3d() or info.reinterpret_input_as_3d())
    call.require(plain, "info", "cannot treat a matrix as 3-D")
    if beta:
        _check(call, c, types=(F32,))
        call.shape(c, (b.dim(0), a.dim(1)))


@rule("FullyConnectedLayer", backend="GC", adds=True)
def fully_connected(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    info: FullyConnectedLayerInfo,
) -> None:
    _check(call, input, weights)
    _check_nchw(call, input)
    _check_unfused(call, info.activation_info)
    call.require(
        info.weights_trained_layout is DataLayout.NCHW, "info", "needs NCHW as weights_trained_layout"
    )


@rule("ConvolutionLayer", backend="GC")
def convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    weights_info: WeightsInfo,
    dilation: Size2D,
    act_info: ActivationLayerInfo,
    num_groups: int,
) -> None:
    _check(call, input, weights)
    _check_nchw(call, input)
    call.require(num_groups == 1, "num_groups", "must be 1")
    any_convolution(call, input, weights, biases, output, conv_info, weights_info, dilation, act_info)
    call.roles.bakes(biases)
    rows = max(output.dim(0) * output.dim(1), weights.count // weights.dim(3) + 1)
    call.require(
        rows <= _WORK_GROUPS, output, f"needs {rows} work groups, of {_WORK_GROUPS}; split the image"
    )


@rule("DirectConvolutionLayer", backend="GC", adds=True)
def direct_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    _check(call, input, weights)
    _check_nchw(call, input)
    _check_even_padding(call, conv_info)
    size = weights.dim(0)
    call.require(size == weights.dim(1) in (1, 3, 5), weights, "must be 1x1, 3x3 or 5x5")
    call.require(size != 3 or conv_info.stride()[0] <= 2, "conv_info", "can have a stride of 1 or 2 with 3x3")


@rule("DepthwiseConvolutionLayer3x3")
def depthwise_3x3(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    depth_multiplier: int,
    act_info: ActivationLayerInfo,
    dilation: Size2D,
) -> None:
    _check(call, input, weights, types=(F16,))
    _check_nchw(call, input)
    call.require(weights.dim(0) == weights.dim(1) == 3, weights, "must be 3x3")
    call.require(dilation == Size2D(1, 1), "dilation", "must be 1")
    call.require(conv_info.stride()[0] <= 3, "conv_info", "can have a stride of 3 at most")
    depthwise_convolution(
        call, input, weights, biases, output, conv_info, depth_multiplier, act_info, dilation
    )


@rule("PoolingLayer", backend="GC", adds=True)
def pooling(
    call: Call, input: Operand, output: Operand, info: PoolingLayerInfo, indices: Operand | None
) -> None:
    _check(call, input)
    _check_nchw(call, input)
    call.require(indices is None, "indices", "must be None")


@rule("Scale", backend="GC", adds=True, having="info")
def scale(call: Call, input: Operand, output: Operand, info: ScaleKernelInfo) -> None:
    scale_by_arguments(call, input, output, info.interpolation_policy, align_corners=info.align_corners)


@rule("Scale", backend="GC", adds=True, having="policy")
def scale_by_arguments(
    call: Call, input: Operand, output: Operand, policy: InterpolationPolicy, *, align_corners: bool
) -> None:
    _check(call, input, output, types=(F16,))
    _check_nchw(call, input)
    nearest = policy is InterpolationPolicy.NEAREST_NEIGHBOR
    call.require(
        nearest and not align_corners, "the interpolation", "must be NEAREST_NEIGHBOR, without align_corners"
    )


@rule("DropoutLayer")
def dropout(call: Call, input: Operand, mask: Operand, output: Operand, ratio: float, forward: bool) -> None:
    _check(call, input, rank=3)  # the shader draws a mask from three coordinates
    call.require(0 <= ratio < 1, "ratio", f"must be at least 0 and below 1, not {ratio:g}")
    if forward:
        call.output(mask, input.shape, like=input)
    else:
        call.same_type(input, mask)
        call.shape(mask, input.shape)
    call.output(output, input.shape, like=input)


@rule("FillBorder", "TensorShift", backend="GC")
def on_padding(call: Call, tensor: Operand) -> None:
    """These act on padding, which no tensor here has, so they change nothing."""
    _check(call, tensor)
