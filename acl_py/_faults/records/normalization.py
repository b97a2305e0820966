"""Normalization layers."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..._generated.enums import NormType
from ..._generated.options import NormalizationLayerInfo
from ..._rules._moving import replaced
from ..._rules.normalization import L2_AXES
from ..._values.data_types import LARGEST_F16
from ..products import has_own_shape
from ..record import F16
from ._pools import pool
from ._reducing import (
    LONGEST_CHAIN,
    LONGEST_F16_SUM,
    MERGE_AROUND_AXIS,
    along_rows,
    chain_of,
    merged,
    summing_f16,
)
from ._vocabulary import *

_LONGEST_UNDER_ROOT = 2 * LONGEST_CHAIN  # a square root halves the error
_SQUARABLE = 1e15  # the squares of any tensor's worth of these add up to a finite F32
_SHORTEST_SAMPLE = 64


def _divide_by_root(values: Term, squares: Term, output: Term) -> None:
    values.over(squares.activation("SQRT"), output.view(shape=values.shape))


def _l2_axis(axis: int) -> int:
    return axis % L2_AXES if axis < 0 else axis


Limit(
    "l2-axis-above-2",
    "L2NormalizeLayer supports axes up to 2, and takes a higher one modulo 3",
    on_cpu_and_cl("L2NormalizeLayer"),
    applies=lambda axis: axis >= L2_AXES,
    remedy=MERGE_AROUND_AXIS,
    reproducer=lambda: Problem(given([[[[3]]], [[[4]]]]), expect([[[[0.6]]], [[[0.8]]]]), 3),
)

Precision(
    "l2-f16",
    "L2NormalizeLayer keeps its sum of F16 squares in F16, which 256 overflows, and on CL misreads epsilon",
    *summing_f16("L2NormalizeLayer"),
    applies=lambda input: input.is_f16,
    remedy=IN_F32,
    reproducer=lambda: Problem(given([300, 400], "F16"), expect([0.6, 0.8], "F16"), 0),
)


def _l2_by_steps(input: Term, output: Term, axis: int, epsilon: float) -> None:
    source, axis = merged(input, _l2_axis(axis))
    _divide_by_root(source, source.reduced(axis, "SUM_SQUARE").maximum(epsilon), output)


Precision(
    "l2-long-sum",
    "L2NormalizeLayer adds its squares up one after another, so a long sum drifts",
    on_cpu_and_cl("L2NormalizeLayer"),
    applies=lambda input, axis: chain_of(input, _l2_axis(axis)) > _LONGEST_UNDER_ROOT,
    remedy=Detour("a sum in blocks, a root and a division", _l2_by_steps),
    reproducer=lambda: Problem(
        given(np.full((90_000, 2), 0.7)), expect(np.full((90_000, 2), 1 / 300), atol=0), 1
    ),
)


Limit(
    "l2-infinite-norm",
    "Beyond axis 0, L2NormalizeLayer gives NaN for a finite value over an infinite norm",
    on_cpu("L2NormalizeLayer"),
    applies=lambda input, axis: input.is_f32 and _l2_axis(axis),
    remedy=outside(
        -_SQUARABLE,
        _SQUARABLE,
        Detour(
            "it is permuted, and normalized along axis 0",
            lambda steps, input, output, axis: along_rows(steps, input, output, _l2_axis(axis)),
        ),
    ),
    reproducer=lambda: Problem(given([[1.0] * 4, [np.inf] * 4]), expect([[0.0] * 4, [np.nan] * 4]), 1),
)


Limit(
    "mean-stddev-rank",
    "MeanStdDevNormalizationLayer refuses more than two dimensions",
    on_cpu_and_cl("MeanStdDevNormalizationLayer"),
    applies=lambda input: input.used_rank > 2,
    remedy=viewing("the dimensions above the first are merged", lambda tensor: merged(tensor, 0)[0]),
    reproducer=lambda: Problem(given([[[1, 3]], [[2, 0]]]), expect([[[-1, 1]], [[1, -1]]])),
    symptom=REFUSED,
)

Defect(
    "mean-stddev-quantized",
    "MeanStdDevNormalizationLayer wraps QASYMM8 results at the end of a row, and takes epsilon in steps",
    on_cpu_and_cl("MeanStdDevNormalizationLayer"),
    applies=lambda input: input.is_quantized,
    remedy=IN_F32,
    reproducer=lambda: Problem(
        given([0] * 129 + [200], UINT8, 1), expect([-0.088] * 129 + [11.36], UINT8, 1 / 64, 128)
    ),
    symptom=EITHER,
    source="meanstddevnorm/generic/neon/qasymm8.cpp: neon_qasymm8_meanstddevnorm",
)


def _first(input: Term, axis: int, count: int) -> Term:
    shape = replaced(input.shape, axis, count)
    return input.layer(
        "Slice", [0] * input.used_rank, shape[: input.used_rank], into=input.blank(shape=shape)
    )


def _standardize(steps: Steps, input: Term, shape: Sequence[int], axis: int, chain: int) -> None:
    """`shape` puts what is standardized along `axis`, and `chain` are the additions in ACL's own sum."""
    rows = input.as_f32().view(shape=shape)
    if rows.dim(axis) > _SHORTEST_SAMPLE:
        # A long mean is many units in the last place off, which would swamp a row that is nearly constant.
        rows -= _first(rows, axis, 1)
    rows -= rows.reduced(axis, "MEAN_SUM")
    with steps.output.through_f32() as result:
        if chain <= _LONGEST_UNDER_ROOT:
            return steps.native(input=rows.view(shape=input.shape), output=result)
        variance = rows.reduced(axis, "SUM_SQUARE").linear(1 / rows.dim(axis), steps.argument("epsilon"))
        _divide_by_root(rows, variance, result)
        if (gamma := steps.argument("gamma")) is not None:
            result.linear(gamma, steps.argument("beta"), result)


def _centre_rows_if_need_be(steps: Steps, input: Term) -> None:
    """If a row's first 1/k has a squared mean of at most a quarter of its mean square, the whole row's mean
    square is at most 4k/3 times its variance.

    That multiplies the sums' error, some 4e-9 for each element, so a longer row needs a larger share.
    """
    width = input.dim(0)
    centre = functools.partial(_standardize, steps, input, input.shape, 0, chain_of(input, 0))
    size = 2 ** math.ceil(math.log2(max(width**2 / 13_500, _SHORTEST_SAMPLE)))
    if steps.backend == "CL" or input.is_f16 or 2 * size > width:
        return centre()
    sample = input.part((size, *input.shape[1:]), ()) if has_own_shape(input) else _first(input, 0, size)
    sums = sample.layer("L2NormalizeLayer", 0, 1e-30).reduced(0, "SUM")
    steps.native_if(sums.within(math.sqrt(size) / 2), otherwise=centre)


Precision(
    "mean-stddev-variance",
    "MeanStdDevNormalizationLayer finds its variance in one pass, which loses its digits if the mean is "
    "far above the spread, or the row is long",
    on_cpu_and_cl("MeanStdDevNormalizationLayer"),
    applies=lambda: True,
    remedy=Detour(
        "the mean is subtracted first, in F32, unless a sample of each row shows it to be small",
        _centre_rows_if_need_be,
    ),
    reproducer=lambda: Problem(given([9999, 10001] * 64), expect([-1, 1] * 64)),
    after="mean-stddev-quantized",
)


def _centre_planes(steps: Steps, input: Term) -> None:
    width, height, channels, batches = map(input.dim, "WHCN")
    axis = int(input.layout is NHWC)
    shape = (channels, width * height, batches) if axis else (width * height, channels * batches)
    # The sum of each row's vectors, and each element of its tail, is added to the plane's.
    chain = width // 4 + height * (1 + width % 4) if steps.backend == "NE" else width * height
    _standardize(steps, input, shape, axis, chain)


Precision(
    "instance-norm-variance",
    "InstanceNormalizationLayer finds its variance in one pass, which loses its digits if the mean is "
    "far above the spread, or the plane is large",
    on_cpu_and_cl("InstanceNormalizationLayer"),
    applies=lambda: True,
    remedy=Detour("the mean is subtracted first, in F32", _centre_planes),
    reproducer=lambda: Problem(given([[9999, 10001] * 4]), expect([[-1, 1] * 4])),
)


def _windows(input: Term, info: NormalizationLayerInfo) -> dict[int, int]:
    """Axis -> the size of the window along it, less what lies outside the input wherever it is."""
    letters = {NormType.CROSS_MAP: "C", NormType.IN_MAP_1D: "W", NormType.IN_MAP_2D: "WH"}[info.type()]
    return {layout_axis(input.layout, at): min(info.norm_size(), 2 * input.dim(at) - 1) for at in letters}


def _local_response(input: Term, output: Term, info: NormalizationLayerInfo) -> None:
    source, windows = input.as_f32(), _windows(input, info)
    means = source.activation("SQUARE")
    for axis, size in windows.items():
        image = means.view(shape=around(source.shape, axis), layout=NHWC)
        means = image.layer(
            "PoolingLayer", pool("AVG", (size, 1), "NHWC", 1, 1, size // 2, 0), into=image.blank()
        )
    means = means.view(shape=source.shape, layout=source.layout)
    base = means.linear(info.scale_coeff() * math.prod(windows.values()), info.kappa())
    with output.through_f32() as result:
        source.over(base.combined("ElementwisePower", info.beta(), into=base), result)


_BY_POOLING = Detour("it is made of average pooling of the squares, a power and a division", _local_response)
Precision(
    "local-norm-long-sum",
    "NormalizationLayer adds its squares up one after another, so the sum of a large window drifts",
    on_cpu("NormalizationLayer"),
    applies=lambda input, info: (
        math.prod(min(size, input.dim(axis)) for axis, size in _windows(input, info).items())
        > (LONGEST_F16_SUM if input.is_f16 else LONGEST_CHAIN)
    ),
    remedy=_BY_POOLING,
    reproducer=lambda: _one_peak(2100),
)


def _one_peak(width: int) -> Problem:
    """Each of the other squares is too small to change a sum of 1."""
    row = np.array([1] + [2.43e-4] * (width - 1))
    info = NormalizationLayerInfo(NormType.IN_MAP_1D, 2 * width - 1, 1.0, 2.0, 0.0, False)
    return Problem(given(row), expect(row / (row**2).sum() ** 2), info)


def _odd_bases_by_pooling(steps: Steps, input: Term, info: NormalizationLayerInfo) -> None:
    if min(info.alpha(), info.kappa()) < 0:
        return steps.follow(_BY_POOLING)
    # Neither the sum of the squares nor its power may overflow.
    largest = LARGEST_F16 if input.is_f16 else LARGEST_F32
    room = (largest / 4) ** (1 / max(info.beta(), 1)) / max(info.scale_coeff(), 1)
    limit = math.sqrt(room / math.prod(_windows(input, info).values()))
    steps.follow(outside(-limit, limit, _BY_POOLING, allows_nan=False))


Limit(
    "local-norm-nan",
    "NormalizationLayer takes the power of a NaN, infinite or negative base to be a finite number",
    on_cpu("NormalizationLayer"),
    applies=lambda: True,
    remedy=Detour(f"on a run with NaN or huge values, {_BY_POOLING.text}", _odd_bases_by_pooling),
    reproducer=lambda: Problem(
        given([[[1.0] * 8], [[np.nan] * 8]]),
        expect(np.full((2, 1, 8), np.nan)),
        NormalizationLayerInfo(NormType.CROSS_MAP, 3),
    ),
)


Limit(
    "batch-norm-activation-nan",
    "BatchNormalizationLayer's fused RELUs turn a NaN at the end of a row into a number",
    on_cpu_and_cl("BatchNormalizationLayer"),
    applies=lambda steps, input, activation: (
        function_of(activation) in CLAMPS and (input.has_tail or steps.backend == "CL")
    ),
    remedy=ACTIVATE_AFTERWARDS,
    reproducer=lambda: Problem(
        given([np.nan]), expect([np.nan]), given([0]), given([1]), None, None, 0.0, fused("RELU")
    ),
)


def _batch_norm_in_place() -> Problem:
    both = expect([0.5] * 70, "F16", layout=NHWC, values=np.ones(70, np.float16))
    return Problem(both, both, given([0.5] * 70, "F16"), given([0.5] * 70, "F16"), None, None, 0.5)


Defect(
    "batch-norm-f16-in-place",
    "BatchNormalizationLayer's SVE kernel for F16 moves on by half a vector, so in place it normalizes "
    "values twice",
    Where("BatchNormalizationLayer", seen="24.11", needs=[F16, SVE]),
    applies=lambda input: input.is_f16 and input.layout is not NCHW,
    remedy=Apart(),
    reproducer=_batch_norm_in_place,
    source="SVE/fp16.cpp: fp16_sve_batch_normalization",
    usual=True,
)
