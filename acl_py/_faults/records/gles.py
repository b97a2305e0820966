"""The GC* classes, whose shaders have faults of their own."""

from __future__ import annotations

import math

import numpy as np

from ..._generated.enums import DimensionRoundingType, NormType, PoolingType
from ..._generated.options import ActivationLayerInfo, NormalizationLayerInfo, PadStrideInfo, PoolingLayerInfo
from ..._rules.fully_connected import transposes_weights
from ..._values.data_types import LARGEST_F16, Array
from ._pools import cells_of, is_padded, overhangs, pool
from ._vocabulary import *

_LOSE_NAN = (*CLAMPS, "TANH")


def _check_soft_relu(steps: Steps, input: Term) -> None:
    limit = 11 if input.is_f16 else 88
    steps.check_range(input, -math.inf, limit, f"above {limit} it equals RELU", allows_nan=True)


Limit(
    "activation-gc-soft-relu",
    "GCActivationLayer computes SOFT_RELU as log(1 + exp(x)), which overflows to inf",
    on_gles("ActivationLayer"),
    applies=lambda info: function_of(info) == "SOFT_RELU",
    remedy=Detour("a value above 88, or 11 in F16, is refused", _check_soft_relu, refuses=True),
    reproducer=lambda: Problem(given([100]), expect([100]), fused("SOFT_RELU")),
)


Limit(
    "activation-gc-nan",
    "GCActivationLayer's RELUs and TANH turn a NaN into a number",
    on_gles("ActivationLayer"),
    applies=lambda info: function_of(info) in _LOSE_NAN,
    remedy=refusing_nan("input"),
    reproducer=lambda: Problem(given([np.nan]), expect([np.nan]), fused("RELU")),
)


def _linear_near_zero(steps: Steps, input: Term, output: Term, info: ActivationLayerInfo) -> None:
    """On each side of this limit, the error is under 1e-4 of the largest result."""
    near_zero = input.within(0.015 / abs(info.b()))
    steps.branch(
        near_zero, passed=lambda: input.linear(info.a() * info.b(), into=output), failed=steps.native
    )


Precision(
    "activation-gc-small-tanh",
    "GCActivationLayer adds 1e-6 to the argument of TANH, which swamps a tensor of small values",
    on_gles("ActivationLayer"),
    applies=lambda info: function_of(info) == "TANH",
    remedy=Detour("a tensor whose values are all near 0 gets a LINEAR activation", _linear_near_zero),
    reproducer=lambda: Problem(given([1e-6]), expect([1e-6], atol=1e-10), fused("TANH", 1, 1)),
)


def _activate_apart(steps: Steps, output: Term, act_info: ActivationLayerInfo) -> None:
    steps.native(**fusing(steps))
    if function_of(act_info) in _LOSE_NAN:
        steps.check_range(output, -math.inf, math.inf, "look for a NaN or an infinity in the inputs")
    activate(steps)


_APART = Detour("an ActivationLayer follows", _activate_apart, refuses=True)

Limit(
    "batch-norm-gc-activations",
    "GCBatchNormalizationLayer supports no activation but the RELUs, which turn a NaN into a number",
    on_gles("BatchNormalizationLayer"),
    applies=lambda act_info: act_info.enabled(),
    remedy=_APART,
    reproducer=lambda: Problem(
        *(given([-2]), expect([2]), given([0]), given([1]), None, None, 0.0), fused("ABS")
    ),
)


Limit(
    "local-norm-gc-nan",
    "GCNormalizationLayer gives a number or an infinity beside a NaN",
    on_gles("NormalizationLayer"),
    applies=lambda: True,
    remedy=refusing_non_finite("input"),
    reproducer=lambda: Problem(
        given([1, np.nan]), expect([np.nan] * 2), NormalizationLayerInfo(NormType.IN_MAP_1D, 3)
    ),
)

Defect(
    "pool-gc-f16-ceil",
    "In F16, GCPoolingLayer reads other rows where CEIL takes a window beyond the padding",
    on_gles("PoolingLayer"),
    applies=lambda input, info: input.is_f16 and overhangs(input, info),
    remedy=Refusal("use F32, or FLOOR"),
    reproducer=lambda: Problem(
        given(-numbered(4, 3), "F16"),
        expect([[-1], [-7]], "F16"),
        pool("MAX", 3, "NCHW", 2, 2, 0, 0, DimensionRoundingType.CEIL),
    ),
    source="GCPoolingLayerKernel.cpp: validate_and_configure_window",
    usual=True,
)


def _check_pooled(steps: Steps, input: Term, info: PoolingLayerInfo) -> None:
    limit = math.inf if info.pool_type is PoolingType.MAX else LARGEST_F32
    if input.is_f16 and info.pool_type is PoolingType.L2:
        limit = math.sqrt(LARGEST_F16 / cells_of(input, info))
    steps.check_range(input, -limit, limit, f"its values must be numbers within {limit:g} of 0")


Limit(
    "pool-gc-non-finite",
    "GCPoolingLayer passes over a NaN, and in F16 its L2 overflows",
    on_gles("PoolingLayer"),
    applies=lambda: True,
    remedy=Detour(
        "a NaN, an infinity in a sum, and squares that F16 cannot add up are refused",
        _check_pooled,
        refuses=True,
    ),
    reproducer=lambda: Problem(
        given([[1, np.nan], [2.0, 3.0]]), expect([np.nan]), pool("MAX", 2, "NCHW", 1, 1, 0, 0)
    ),
)

Defect(
    "pool-gc-one-row",
    "GCPoolingLayer misses the padding above and below an image of one row",
    on_gles("PoolingLayer"),
    applies=lambda input, info: input.used_rank < 2 and is_padded(input, info),
    remedy=showing(2, "input"),
    reproducer=lambda: Problem(given([[4, 8]]), expect([[1, 3, 2]] * 2), pool("AVG", 2, "NCHW", 1, 1, 1, 1)),
    source="IGCKernel.cpp: add_tensor_argument",
)

Defect(
    "convolution-gc-f16",
    "GCConvolutionLayer is wrong in F16 for most sizes",
    on_gles("ConvolutionLayer"),
    applies=lambda input: input.is_f16,
    remedy=Refusal("use F32, or GCDirectConvolutionLayer"),
    reproducer=lambda: Problem(
        given(numbered(2, 2), "F16"),
        given(numbered(3, 1, 1, 1), "F16"),
        None,
        expect(numbered(3, 1, 1) * numbered(2, 2), "F16"),
        PadStrideInfo(),
    ),
    source="GCWeightsReshapeKernel.cpp: configure",
    usual=True,
)

Limit(
    "convolution-gc-activation-nan",
    "The activation that a GC convolution fuses turns a NaN into a number, or overflows",
    on_gles("DirectConvolutionLayer", "ConvolutionLayer", "DepthwiseConvolutionLayer3x3"),
    applies=lambda act_info: function_of(act_info) in (*_LOSE_NAN, "SOFT_RELU"),
    remedy=_APART,
    reproducer=lambda: Problem(
        given([[np.nan]] * 2), given([1]), None, expect([[np.nan]] * 2), PadStrideInfo(), fused("RELU")
    ),
)

Defect(
    "reshape-weights-gc-odd-filters",
    "GCConvolutionLayerReshapeWeights is wrong in F16 for an odd number of filters",
    on_gles("ConvolutionLayerReshapeWeights"),
    applies=lambda weights: weights.is_f16 and weights.dim(3) % 2,
    remedy=Refusal("use F32, or add a filter"),
    reproducer=lambda: Problem(given(numbered(3, 2, 1, 1), "F16"), None, expect(numbered(3, 2).T, "F16")),
    source="GCWeightsReshapeKernel.cpp: configure",
)


def _scale_afterwards(steps: Steps, output: Term, scale: float) -> None:
    steps.native(output=(product := output.blank()), scale=1.0)
    product.linear(scale, into=output)


Defect(
    "multiply-gc-scale-digits",
    "GCPixelWiseMultiplication keeps six decimals of its scale",
    on_gles("PixelWiseMultiplication"),
    applies=lambda scale: not math.isclose(round(scale, 6), scale, rel_tol=1e-5),
    remedy=Detour("a LINEAR activation scales the product", _scale_afterwards),
    reproducer=lambda: Problem(given([1e4]), given([1e4]), expect([10]), 1e-7),
    source="GCPixelWiseMultiplicationKernel.cpp: configure",
)

Defect(
    "concatenate-gc-batches",
    "GCConcatenateLayer writes every batch over the first",
    on_gles("ConcatenateLayer"),
    applies=lambda output: output.dim(3) > 1,
    remedy=Refusal("join one image at a time"),
    reproducer=lambda: Problem(
        [given(numbered(2, 1, 1, 1))] * 2, expect(numbered(2, 1, 1, 1).repeat(2, 1)), 2
    ),
    source="GCDepthConcatenateLayerKernel.cpp: run",
    usual=True,
)


def _is_uneven_square(matrix: Term) -> bool:
    """The shader for these needs equal strides, and ACL pads one side to 8 and the other to 64."""
    size = matrix.dim(0)
    return matrix.is_f16 and size == matrix.dim(1) > 8 and -size % 64 >= 8


Defect(
    "transpose-gc-square",
    "GCTranspose is wrong for most square F16 matrices",
    on_gles("Transpose", "FullyConnectedLayerReshapeWeights"),
    applies=lambda input: _is_uneven_square(input),
    remedy=Refusal("use F32, or a size that is a multiple of 64"),
    reproducer=lambda: Problem(given(numbered(9, 9), "F16"), expect(numbered(9, 9).T, "F16")),
    source="GCTransposeKernel.cpp: configure",
    usual=True,
)

Defect(
    "fully-connected-gc-square",
    "GCFullyConnectedLayer transposes most square F16 weights wrongly",
    on_gles("FullyConnectedLayer"),
    applies=lambda weights, fc_info: transposes_weights(fc_info) and _is_uneven_square(weights),
    remedy=Refusal("use F32, or pass them transposed, with transpose_weights=False"),
    reproducer=lambda: Problem(
        given([1] * 9, "F16"), given(numbered(9, 9), "F16"), None, expect(numbered(9, 9).sum(1), "F16")
    ),
    source="GCTransposeKernel.cpp: configure",
    usual=True,
)

Defect(
    "transpose-gc-one-row",
    "GCTranspose and GCGEMMInterleave4x4 are wrong, or crash, for a matrix of one row",
    on_gles("Transpose", "FullyConnectedLayerReshapeWeights", "GEMMInterleave4x4"),
    applies=lambda input: input.used_rank < 2,
    remedy=showing(2, "input"),
    reproducer=lambda: Problem(given(numbered(1, 5)), expect(numbered(5, 1))),
    source="GCTransposeKernel.cpp: configure",
)

Defect(
    "fully-connected-gc-one-output",
    "GCFullyConnectedLayer transposes weights of one row wrongly",
    on_gles("FullyConnectedLayer"),
    applies=lambda weights, fc_info: transposes_weights(fc_info) and weights.used_rank < 2,
    remedy=showing(2, "weights"),
    reproducer=lambda: Problem(
        given(numbered(3, 5)), given(numbered(1, 5)), None, expect(numbered(3, 5) @ numbered(5, 1))
    ),
    source="GCTransposeKernel.cpp: configure",
    usual=True,
)


def _f16_product(a: Array, b: Array, alpha: float) -> Problem:
    return Problem(given(a, "F16"), given(b, "F16"), None, expect(alpha * a @ b, "F16"), alpha, 0.0)


Defect(
    "gemm-gc-f16-rows",
    "In F16, GCGEMM is wrong for many sizes with more than 16 rows",
    on_gles("GEMM"),
    applies=lambda a: a.is_f16 and a.dim(1) > 16,
    remedy=Refusal("use F32, or at most 16 rows"),
    reproducer=lambda: _f16_product(numbered(37, 1), numbered(1, 37), 1.0),
    source="GCGEMMMatrixMultiplyKernel.cpp: validate_and_configure_window",
    usual=True,
)

Defect(
    "gemm-gc-alpha",
    "In F16, GCGEMM applies alpha to only one row in four",
    on_gles("GEMM"),
    applies=lambda a, alpha: a.is_f16 and alpha != 1 and a.dim(1) > 1,
    remedy=Refusal("use F32, or an alpha of 1"),
    reproducer=lambda: _f16_product(np.eye(2), numbered(2, 2), 2.0),
    source="gemm.cs: main",
)

Defect(
    "dropout-gc-odd-width",
    "GCDropoutLayer is wrong for F16 rows of an odd width",
    on_gles("DropoutLayer"),
    applies=lambda input: input.is_f16 and input.dim(0) % 2,
    remedy=Refusal("use F32, or an even width"),
    reproducer=lambda: Problem(
        given(numbered(3, 5), "F16"),
        given(np.ones((3, 5)), "F16"),
        expect(2 * numbered(3, 5), "F16"),
        0.5,
        False,
    ),
    source="GCDropoutLayerKernel.cpp: configure",
)
