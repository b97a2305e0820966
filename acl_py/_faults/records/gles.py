"""The GC* classes, whose shaders have faults of their own."""

from __future__ import annotations

import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, DataType, DimensionRoundingType, NormType, PoolingType
from ..._generated.options import (
    ActivationLayerInfo,
    FullyConnectedLayerInfo,
    NormalizationLayerInfo,
    PadStrideInfo,
    PoolingLayerInfo,
)
from ..._rules.fully_connected import transposes_weights
from ..._values.data_types import LARGEST_F32
from ..detours import activated
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Refusal, Where
from ._moving import numbered
from ._pools import cells_of, is_padded, overhangs, pool
from .fully_connected import retaining

_RELU = ActivationFunction.RELU
_LOSE_NAN = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU", "TANH")
_SHOWN = "ACL is shown the second dimension"


def _on_gles(*families: str) -> Where:
    return Where(*families, seen="21.02", backends="GC")


def _check_soft_relu(steps: Steps, input: Operand) -> None:
    limit = 11 if input.data_type is DataType.F16 else 88
    steps.check_range(input, -math.inf, limit, f"above {limit} it equals RELU", allows_nan=True)


Fault(
    "activation-gc-soft-relu",
    "GCActivationLayer's SOFT_RELU overflows to inf",
    _on_gles("ActivationLayer"),
    applies=lambda act_info: act_info.activation() is ActivationFunction.SOFT_RELU,
    remedy=Detour("a value above 88, or 11 in F16, is refused", _check_soft_relu, refuses=True),
    reproducer=lambda: Problem(
        holding([100]), wanted([100]), ActivationLayerInfo(ActivationFunction.SOFT_RELU)
    ),
)


def _loses_nan(act_info: ActivationLayerInfo) -> bool:
    return act_info.enabled() and act_info.activation().name in _LOSE_NAN


Fault(
    "activation-gc-nan",
    "GCActivationLayer's RELUs and TANH turn a NaN into a number",
    _on_gles("ActivationLayer"),
    applies=_loses_nan,
    remedy=Detour(
        "a NaN is refused",
        lambda steps, input: steps.check_range(input, -math.inf, math.inf, "replace it first"),
        refuses=True,
    ),
    reproducer=lambda: Problem(holding([np.nan]), wanted([np.nan]), ActivationLayerInfo(_RELU)),
)


def _linear_near_zero(steps: Steps, input: Operand, output: Operand, act_info: ActivationLayerInfo) -> None:
    """On each side of this limit, the error is under 1e-4 of the largest result."""
    limit = 0.015 / abs(act_info.b())
    test = steps.test_range(input, -limit, limit)
    with steps.when(test, False):
        steps.native()
    with steps.when(test, True):
        activated(steps, input, "LINEAR", act_info.a() * act_info.b(), into=output)


Fault(
    "activation-gc-small-tanh",
    "GCActivationLayer adds 1e-6 to the argument of TANH, which swamps a tensor of small values",
    _on_gles("ActivationLayer"),
    applies=lambda act_info: act_info.activation() is ActivationFunction.TANH,
    remedy=Detour("a tensor whose values are all near 0 gets a LINEAR activation", _linear_near_zero),
    reproducer=lambda: Problem(
        holding([1e-6]), wanted([1e-6], atol=1e-10), ActivationLayerInfo(ActivationFunction.TANH, 1, 1)
    ),
)


def _activate_apart(steps: Steps, output: Operand, act_info: ActivationLayerInfo) -> None:
    steps.native(act_info=ActivationLayerInfo())
    if _loses_nan(act_info):
        steps.check_range(output, -math.inf, math.inf, "look for a NaN or an infinity in the inputs")
    steps.layer("ActivationLayer", output, None, act_info)


def _needs_a_check(act_info: ActivationLayerInfo) -> bool:
    return _loses_nan(act_info) or act_info.activation() is ActivationFunction.SOFT_RELU


_APART = Detour("an ActivationLayer follows", _activate_apart, refuses=True)

Fault(
    "batch-norm-gc-activations",
    "GCBatchNormalizationLayer ignores all activations but the RELUs, which turn a NaN into a number",
    _on_gles("BatchNormalizationLayer"),
    applies=lambda act_info: act_info.enabled(),
    remedy=_APART,
    reproducer=lambda: Problem(
        *(holding([-2]), wanted([2]), holding([0]), holding([1]), None, None, 0.0),
        ActivationLayerInfo(ActivationFunction.ABS),
    ),
)


def _check_finite(steps: Steps, input: Operand) -> None:
    steps.check_range(input, -LARGEST_F32, LARGEST_F32, "replace it first")


Fault(
    "local-norm-gc-nan",
    "GCNormalizationLayer gives a number or an infinity beside a NaN",
    _on_gles("NormalizationLayer"),
    applies=lambda: True,
    remedy=Detour("a NaN or an infinity is refused", _check_finite, refuses=True),
    reproducer=lambda: Problem(
        holding([1, np.nan]), wanted([np.nan] * 2), NormalizationLayerInfo(NormType.IN_MAP_1D, 3)
    ),
)

Fault(
    "pool-gc-f16-ceil",
    "In F16, GCPoolingLayer reads other rows where CEIL takes a window beyond the padding",
    _on_gles("PoolingLayer"),
    applies=lambda input, info: input.data_type is DataType.F16 and overhangs(input, info),
    remedy=Refusal("use F32, or FLOOR"),
    reproducer=lambda: Problem(
        holding(-numbered(4, 3), "F16"),
        wanted([[-1], [-7]], "F16"),
        pool("MAX", 3, "NCHW", 2, 2, 0, 0, DimensionRoundingType.CEIL),
    ),
)


def _check_pooled(steps: Steps, input: Operand, info: PoolingLayerInfo) -> None:
    limit = math.inf if info.pool_type is PoolingType.MAX else LARGEST_F32
    if input.data_type is DataType.F16 and info.pool_type is PoolingType.L2:
        limit = math.sqrt(float(np.finfo(np.float16).max) / cells_of(input, info))
    steps.check_range(input, -limit, limit, f"its values must be numbers within {limit:g} of 0")


Fault(
    "pool-gc-non-finite",
    "GCPoolingLayer passes over a NaN, and in F16 its L2 overflows",
    _on_gles("PoolingLayer"),
    applies=lambda: True,
    remedy=Detour(
        "a NaN, an infinity in a sum, and squares that F16 cannot add up are refused",
        _check_pooled,
        refuses=True,
    ),
    reproducer=lambda: Problem(
        holding([[1, np.nan], [2.0, 3.0]]), wanted([np.nan]), pool("MAX", 2, "NCHW", 1, 1, 0, 0)
    ),
)

Fault(
    "pool-gc-one-row",
    "GCPoolingLayer misses the padding above and below an image of one row",
    _on_gles("PoolingLayer"),
    applies=lambda input, info: input.used_rank < 2 and is_padded(input, info),
    remedy=Detour(_SHOWN, lambda steps, input: steps.native(input=input.view(keep_rank=2))),
    reproducer=lambda: Problem(
        holding([[4, 8]]), wanted([[1, 3, 2]] * 2), pool("AVG", 2, "NCHW", 1, 1, 1, 1)
    ),
)

Fault(
    "convolution-gc-f16",
    "GCConvolutionLayer is wrong in F16 for most sizes",
    _on_gles("ConvolutionLayer"),
    applies=lambda input: input.data_type is DataType.F16,
    remedy=Refusal("use F32, or GCDirectConvolutionLayer"),
    reproducer=lambda: Problem(
        holding(numbered(2, 2), "F16"),
        holding(numbered(3, 1, 1, 1), "F16"),
        None,
        wanted(numbered(3, 1, 1) * numbered(2, 2), "F16"),
        PadStrideInfo(),
    ),
)

Fault(
    "convolution-gc-activation-nan",
    "The activation that a GC convolution fuses turns a NaN into a number, or overflows",
    _on_gles("DirectConvolutionLayer", "ConvolutionLayer", "DepthwiseConvolutionLayer3x3"),
    applies=_needs_a_check,
    remedy=_APART,
    reproducer=lambda: Problem(
        holding([[np.nan]] * 2),
        holding([1]),
        None,
        wanted([[np.nan]] * 2),
        PadStrideInfo(),
        ActivationLayerInfo(_RELU),
    ),
)

Fault(
    "reshape-weights-gc-odd-filters",
    "GCConvolutionLayerReshapeWeights is wrong in F16 for an odd number of filters",
    _on_gles("ConvolutionLayerReshapeWeights"),
    applies=lambda weights: weights.data_type is DataType.F16 and weights.dim(3) % 2,
    remedy=Refusal("use F32, or add a filter"),
    reproducer=lambda: Problem(holding(numbered(3, 2, 1, 1), "F16"), None, wanted(numbered(3, 2).T, "F16")),
)


def _scale_afterwards(steps: Steps, output: Operand, scale: float) -> None:
    product = steps.temporary(output)
    steps.native(output=product, scale=1.0)
    activated(steps, product, "LINEAR", scale, into=output)


Fault(
    "multiply-gc-scale-digits",
    "GCPixelWiseMultiplication keeps six decimals of its scale",
    _on_gles("PixelWiseMultiplication"),
    applies=lambda scale: not math.isclose(round(scale, 6), scale, rel_tol=1e-5),
    remedy=Detour("a LINEAR activation scales the product", _scale_afterwards),
    reproducer=lambda: Problem(holding([1e4]), holding([1e4]), wanted([10]), 1e-7),
)

Fault(
    "concatenate-gc-batches",
    "GCConcatenateLayer writes every batch over the first",
    _on_gles("ConcatenateLayer"),
    applies=lambda output: output.dim(3) > 1,
    remedy=Refusal("join one image at a time"),
    reproducer=lambda: Problem(
        [holding(numbered(2, 1, 1, 1))] * 2, wanted(numbered(2, 1, 1, 1).repeat(2, 1)), 2
    ),
)


def _is_uneven_square(matrix: Operand) -> bool:
    """The shader for these needs equal strides, and ACL pads one side to 8 and the other to 64."""
    size = matrix.dim(0)
    return matrix.data_type is DataType.F16 and size == matrix.dim(1) > 8 and -size % 64 >= 8


Fault(
    "transpose-gc-square",
    "GCTranspose is wrong for most square F16 matrices",
    _on_gles("Transpose", "FullyConnectedLayerReshapeWeights"),
    applies=lambda input: _is_uneven_square(input),
    remedy=Refusal("use F32, or a size that is a multiple of 64"),
    reproducer=lambda: Problem(holding(numbered(9, 9), "F16"), wanted(numbered(9, 9).T, "F16")),
)

Fault(
    "fully-connected-gc-square",
    "GCFullyConnectedLayer transposes most square F16 weights wrongly",
    _on_gles("FullyConnectedLayer"),
    applies=lambda weights, fc_info: transposes_weights(fc_info) and _is_uneven_square(weights),
    remedy=Refusal("use F32, or pass them transposed, with transpose_weights=False"),
    reproducer=lambda: Problem(
        holding([1] * 9, "F16"), holding(numbered(9, 9), "F16"), None, wanted(numbered(9, 9).sum(1), "F16")
    ),
)

Fault(
    "transpose-gc-one-row",
    "GCTranspose and GCGEMMInterleave4x4 are wrong, or crash, for a matrix of one row",
    _on_gles("Transpose", "FullyConnectedLayerReshapeWeights", "GEMMInterleave4x4"),
    applies=lambda input: input.used_rank < 2,
    remedy=Detour(_SHOWN, lambda steps, input: steps.native(input=input.view(keep_rank=2))),
    reproducer=lambda: Problem(holding(numbered(1, 5)), wanted(numbered(5, 1))),
)

Fault(
    "fully-connected-gc-one-output",
    "GCFullyConnectedLayer transposes weights of one row wrongly",
    _on_gles("FullyConnectedLayer"),
    applies=lambda weights, fc_info: transposes_weights(fc_info) and weights.used_rank < 2,
    remedy=Detour(_SHOWN, lambda steps, weights: steps.native(weights=weights.view(keep_rank=2))),
    reproducer=lambda: Problem(
        holding(numbered(3, 5)), holding(numbered(1, 5)), None, wanted(numbered(3, 5) @ numbered(5, 1))
    ),
)


Fault(
    "fully-connected-gc-retained-weights",
    "GCFullyConnectedLayer with retain_internal_weights does not transpose the weights, even for a new layer",
    _on_gles("FullyConnectedLayer"),
    applies=lambda fc_info: fc_info.retain_internal_weights,
    remedy=Detour(
        "the flag is cleared", lambda steps, fc_info: steps.native(fc_info=retaining(False, fc_info))
    ),
    reproducer=lambda: Problem(
        holding([1, 0]),
        holding(numbered(2, 2)),
        None,
        wanted([1, 3]),
        retaining(True, FullyConnectedLayerInfo()),
    ),
)

Fault(
    "gemm-gc-f16-rows",
    "In F16, GCGEMM is wrong for many sizes with more than 16 rows",
    _on_gles("GEMM"),
    applies=lambda a: a.data_type is DataType.F16 and a.dim(1) > 16,
    remedy=Refusal("use F32, or at most 16 rows"),
    reproducer=lambda: Problem(
        holding(numbered(37, 1), "F16"),
        holding(numbered(1, 37), "F16"),
        None,
        wanted(numbered(37, 1) * numbered(37), "F16"),
        1.0,
        0.0,
    ),
)

Fault(
    "gemm-gc-alpha",
    "In F16, GCGEMM applies alpha to only one row in four",
    _on_gles("GEMM"),
    applies=lambda a, alpha: a.data_type is DataType.F16 and alpha != 1 and a.dim(1) > 1,
    remedy=Refusal("use F32, or an alpha of 1"),
    reproducer=lambda: Problem(
        holding(np.eye(2), "F16"),
        holding(numbered(2, 2), "F16"),
        None,
        wanted(2 * numbered(2, 2), "F16"),
        2.0,
        0.0,
    ),
)

Fault(
    "dropout-gc-odd-width",
    "GCDropoutLayer is wrong for F16 rows of an odd width",
    _on_gles("DropoutLayer"),
    applies=lambda input: input.data_type is DataType.F16 and input.dim(0) % 2,
    remedy=Refusal("use F32, or an even width"),
    reproducer=lambda: Problem(
        holding(numbered(3, 5), "F16"),
        holding(np.ones((3, 5)), "F16"),
        wanted(2 * numbered(3, 5), "F16"),
        0.5,
        False,
    ),
)
