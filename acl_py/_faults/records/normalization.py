"""Normalization layers."""

from __future__ import annotations

import functools
import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import (
    ActivationFunction,
    ConvertPolicy,
    DataLayout,
    DataType,
    NormType,
    PoolingType,
)
from ..._generated.options import (
    ActivationLayerInfo,
    NormalizationLayerInfo,
    PadStrideInfo,
    PoolingLayerInfo,
    Size2D,
)
from ..._rules.normalization import L2_AXES
from ..._values.data_types import LARGEST_F16, LARGEST_F32
from ..._values.dimensions import around
from ..._values.info import layout_axis
from ..detours import activated, as_f32, in_f32, through_f32
from ..lanes import has_tail, lanes_of
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..products import has_own_shape
from ..record import ALL, F16, SVE, Apart, Detour, Fault, Symptom, Where
from ._reducing import (
    LONGEST_CHAIN,
    LONGEST_F16_SUM,
    along_rows,
    chain_of,
    detour_outside,
    divide,
    f16_faults,
    merged,
    reduced,
)

_LONGEST_UNDER_ROOT = 2 * LONGEST_CHAIN  # a square root halves the error
_SQUARABLE = 1e15  # the squares of any tensor's worth of these add up to a finite F32
_FUSED_ACTIVATIONS = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")
_SHORTEST_SAMPLE = 64


def _difference(steps: Steps, first: Operand, second: Operand) -> Operand:
    steps.layer(
        "ArithmeticSubtraction", first, second, result := steps.temporary(first), ConvertPolicy.SATURATE
    )
    return result


def _divide_by_root(steps: Steps, values: Operand, squares: Operand, output: Operand) -> None:
    divide(steps, values, activated(steps, squares, "SQRT"), output.view(shape=values.shape))


def _l2_axis(axis: int) -> int:
    return axis % L2_AXES if axis < 0 else axis


def _merge_dimensions(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    source, axis = merged(input, axis)
    steps.native(input=source, output=output.view(shape=source.shape), axis=axis)


Fault(
    "l2-axis-above-2",
    "L2NormalizeLayer does not support an axis above 2, and silently takes it modulo 3",
    Where("L2NormalizeLayer", seen=ALL, backends="NE CL"),
    applies=lambda axis: axis >= L2_AXES,
    remedy=Detour("the dimensions on each side of the axis are merged", _merge_dimensions),
    reproducer=lambda: Problem(holding([[[[3]]], [[[4]]]]), wanted([[[[0.6]]], [[[0.8]]]]), 3),
)

f16_faults(
    "l2-f16",
    "L2NormalizeLayer keeps its sum of F16 squares in F16, which 256 overflows, and on CL misreads epsilon",
    ["L2NormalizeLayer"],
    applies=lambda input: input.data_type is DataType.F16,
    remedy=Detour("in F32", in_f32),
    reproducer=lambda: Problem(holding([300, 400], "F16"), wanted([0.6, 0.8], "F16"), 0),
)


def _l2_by_steps(steps: Steps, input: Operand, output: Operand, axis: int, epsilon: float) -> None:
    source, axis = merged(input, _l2_axis(axis))
    squares = reduced(steps, source, axis, "SUM_SQUARE")
    steps.layer("ElementwiseMax", squares, steps.constant(np.array([epsilon]), squares), squares)
    _divide_by_root(steps, source, squares, output)


Fault(
    "l2-long-sum",
    "L2NormalizeLayer adds its squares up one after another, so a long sum drifts",
    Where("L2NormalizeLayer", seen=ALL, backends="NE CL"),
    applies=lambda input, axis: chain_of(input, _l2_axis(axis)) > _LONGEST_UNDER_ROOT,
    remedy=Detour("a sum in blocks, a root and a division", _l2_by_steps),
    reproducer=lambda: Problem(
        holding(np.full((90_000, 2), 0.7)), wanted(np.full((90_000, 2), 1 / 300), atol=0), 1
    ),
)


def _huge_values_along_rows(steps: Steps, input: Operand, output: Operand, axis: int) -> None:
    detour_outside(
        steps, input, -_SQUARABLE, _SQUARABLE, lambda: along_rows(steps, input, output, _l2_axis(axis))
    )


Fault(
    "l2-infinite-norm",
    "Beyond axis 0, L2NormalizeLayer gives NaN for a finite value over an infinite norm",
    Where("L2NormalizeLayer", seen=ALL),
    applies=lambda input, axis: input.data_type is DataType.F32 and _l2_axis(axis),
    remedy=Detour(
        "an input with huge values is permuted, and normalized along axis 0", _huge_values_along_rows
    ),
    reproducer=lambda: Problem(holding([[1.0] * 4, [np.inf] * 4]), wanted([[0.0] * 4, [np.nan] * 4]), 1),
)


def _as_matrix(steps: Steps, input: Operand, output: Operand) -> None:
    rows, _ = merged(input, 0)
    steps.native(input=rows, output=output.view(shape=rows.shape))


Fault(
    "mean-stddev-rank",
    "MeanStdDevNormalizationLayer refuses more than two dimensions",
    Where("MeanStdDevNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda input: input.used_rank > 2,
    remedy=Detour("the dimensions above the first are merged", _as_matrix),
    reproducer=lambda: Problem(holding([[[1, 3]], [[2, 0]]]), wanted([[[-1, 1]], [[1, -1]]])),
    symptom=Symptom.REFUSED,
)

Fault(
    "mean-stddev-quantized",
    "MeanStdDevNormalizationLayer refuses quantized values, or wraps them at the end of a row and takes "
    "epsilon in steps",
    Where("MeanStdDevNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda input: input.is_quantized,
    remedy=Detour("in F32", in_f32),
    reproducer=lambda: Problem(
        holding([0] * 18 + [200], "QASYMM8", 1.0), wanted([113] * 18 + [255], "QASYMM8", 1 / 64, 128)
    ),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)


def _first(steps: Steps, input: Operand, axis: int, count: int) -> Operand:
    shape = [count if at == axis else size for at, size in enumerate(input.shape)]
    result = steps.temporary(input, shape=shape)
    steps.layer("Slice", input, result, [0] * input.used_rank, shape[: input.used_rank])
    return result


def _centred(steps: Steps, input: Operand, axis: int) -> Operand:
    if input.dim(axis) > _SHORTEST_SAMPLE:
        # A long mean is many units in the last place off, which would swamp a row that is nearly constant.
        input = _difference(steps, input, _first(steps, input, axis, 1))
    return _difference(steps, input, reduced(steps, input, axis, "MEAN_SUM"))


def _standardize(steps: Steps, input: Operand, output: Operand, rows: Operand, axis: int, chain: int) -> None:
    """`rows` is a view of the F32 input, and `chain` the additions in ACL's own sum along their `axis`."""
    centred = _centred(steps, rows, axis)
    if chain <= _LONGEST_UNDER_ROOT:
        return steps.native(input=centred.view(shape=input.shape), output=output)
    squares = reduced(steps, centred, axis, "SUM_SQUARE")
    variance = activated(steps, squares, "LINEAR", 1 / rows.dim(axis), steps.argument("epsilon"))
    _divide_by_root(steps, centred, variance, output)
    if (gamma := steps.argument("gamma")) is not None:
        activated(steps, output, "LINEAR", gamma, steps.argument("beta"), into=output)


def _test_spread(steps: Steps, sample: Operand) -> int:
    """Whether each row's squared mean is at most a quarter of its mean square."""
    unit, limit = steps.temporary(sample), math.sqrt(sample.dim(0)) / 2
    steps.layer("L2NormalizeLayer", sample, unit, 0, 1e-30)
    return steps.test_range(reduced(steps, unit, 0, "SUM"), -limit, limit)


def _centre_rows_if_need_be(steps: Steps, input: Operand, output: Operand) -> None:
    """If 1/k of a row passes the test, its mean square is at most 4k/3 times its variance, whatever the rest.

    That multiplies the sums' error, some 4e-9 for each element, so a longer row needs a larger share.
    """
    width = input.dim(0)
    sample = 2 ** math.ceil(math.log2(max(width**2 / 13_500, _SHORTEST_SAMPLE)))
    if steps.backend == "CL" or input.data_type is DataType.F16 or 2 * sample > width:
        source = as_f32(steps, input)
        with through_f32(steps, output) as result:
            return _standardize(steps, source, result, source, 0, chain_of(input, 0))
    if has_own_shape(input):
        test = _test_spread(steps, input.part((sample, *input.shape[1:]), [0] * input.rank))
    else:
        test = _test_spread(steps, _first(steps, input, 0, sample))
    with steps.when(test, True):
        steps.native()
    with steps.when(test, False):
        _standardize(steps, input, output, input, 0, chain_of(input, 0))


Fault(
    "mean-stddev-variance",
    "MeanStdDevNormalizationLayer's variance is noise, or negative, if the mean is far above the spread, "
    "and drifts in a long row",
    Where("MeanStdDevNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda: True,
    remedy=Detour(
        "the mean is subtracted first, in F32, unless a sample of each row shows it to be small",
        _centre_rows_if_need_be,
    ),
    reproducer=lambda: Problem(holding([9999, 10001] * 64), wanted([-1, 1] * 64)),
)


def _centre_planes(steps: Steps, input: Operand, output: Operand) -> None:
    width, height, channels, batches = map(input.dim, "WHCN")
    axis = int(input.layout is DataLayout.NHWC)
    shape = (channels, width * height, batches) if axis else (width * height, channels * batches)
    source = as_f32(steps, input)
    # The sum of each row's vectors, and each element of its tail, is added to the plane's.
    chain = width // 4 + height * (1 + width % 4) if steps.backend == "NE" else width * height
    with through_f32(steps, output) as result:
        _standardize(steps, source, result, source.view(shape=shape), axis, chain)


Fault(
    "instance-norm-variance",
    "InstanceNormalizationLayer's variance is noise, or negative, if the mean is far above the spread, and "
    "drifts in a large plane",
    Where("InstanceNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda: True,
    remedy=Detour("the mean is subtracted first, in F32", _centre_planes),
    reproducer=lambda: Problem(holding([[9999, 10001] * 4]), wanted([[-1, 1] * 4])),
)


def _windows(input: Operand, info: NormalizationLayerInfo) -> dict[int, int]:
    """Axis -> the size of the window along it, less what lies outside the input wherever it is."""
    letters = {NormType.CROSS_MAP: "C", NormType.IN_MAP_1D: "W", NormType.IN_MAP_2D: "WH"}[info.type()]
    return {layout_axis(input.layout, at): min(info.norm_size(), 2 * input.dim(at) - 1) for at in letters}


def _local_response_by_steps(
    steps: Steps, input: Operand, output: Operand, info: NormalizationLayerInfo
) -> None:
    source, windows = as_f32(steps, input), _windows(input, info)
    means = activated(steps, source, "SQUARE")
    for axis, size in windows.items():
        image = means.view(shape=around(source.shape, axis), layout=DataLayout.NHWC)
        pool = PoolingLayerInfo(
            PoolingType.AVG, Size2D(size, 1), image.layout, PadStrideInfo(1, 1, size // 2, 0)
        )
        steps.layer("PoolingLayer", image, means := steps.temporary(image), pool)
    means = means.view(shape=source.shape, layout=source.layout)
    base = activated(steps, means, "LINEAR", info.scale_coeff() * math.prod(windows.values()), info.kappa())
    steps.layer("ElementwisePower", base, steps.constant(np.array([info.beta()]), base), base)
    with through_f32(steps, output) as result:
        divide(steps, source, base, result)


Fault(
    "local-norm-long-sum",
    "NormalizationLayer adds its squares up one after another, so the sum of a large window drifts",
    Where("NormalizationLayer", seen=ALL),
    applies=lambda input, info: (
        math.prod(min(size, input.dim(axis)) for axis, size in _windows(input, info).items())
        > (LONGEST_F16_SUM if input.data_type is DataType.F16 else LONGEST_CHAIN)
    ),
    remedy=Detour("average pooling of the squares, a power and a division", _local_response_by_steps),
    reproducer=lambda: _one_peak(2100),
)


def _one_peak(width: int) -> Problem:
    """Each of the other squares is too small to change a sum of 1."""
    row = np.array([1] + [2.43e-4] * (width - 1))
    info = NormalizationLayerInfo(NormType.IN_MAP_1D, 2 * width - 1, 1.0, 2.0, 0.0, False)
    return Problem(holding(row), wanted(row / (row**2).sum() ** 2), info)


def _odd_bases_by_steps(steps: Steps, input: Operand, output: Operand, info: NormalizationLayerInfo) -> None:
    detour = functools.partial(_local_response_by_steps, steps, input, output, info)
    if min(info.alpha(), info.kappa()) < 0:
        return detour()
    # Neither the sum of the squares nor its power may overflow.
    largest = LARGEST_F16 if input.data_type is DataType.F16 else LARGEST_F32
    room = (largest / 4) ** (1 / max(info.beta(), 1)) / max(info.scale_coeff(), 1)
    limit = math.sqrt(room / math.prod(_windows(input, info).values()))
    detour_outside(steps, input, -limit, limit, detour, allows_nan=False)


Fault(
    "local-norm-nan",
    "NormalizationLayer takes the power of a NaN, infinite or negative base to be a finite number",
    Where("NormalizationLayer", seen=ALL),
    applies=lambda: True,
    remedy=Detour(
        "an input with NaN or huge values gets average pooling of the squares, a power and a division",
        _odd_bases_by_steps,
    ),
    reproducer=lambda: Problem(
        holding([[[1.0] * 8], [[np.nan] * 8]]),
        wanted(np.full((2, 1, 8), np.nan)),
        NormalizationLayerInfo(NormType.CROSS_MAP, 3),
    ),
)


def _activate_apart(steps: Steps, output: Operand, activation: ActivationLayerInfo) -> None:
    steps.native(activation=ActivationLayerInfo())
    steps.layer("ActivationLayer", output, None, activation)


def _batch_norm_of(values: list[float], results: list[float], function: ActivationFunction) -> Problem:
    statistics = holding([0]), holding([1]), None, None, 0.0
    return Problem(holding(values), wanted(results), *statistics, ActivationLayerInfo(function))


Fault(
    "batch-norm-activations",
    "BatchNormalizationLayer fuses no activation but the three RELUs",
    Where("BatchNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda activation: (
        activation.enabled() and activation.activation().name not in _FUSED_ACTIVATIONS
    ),
    remedy=Detour("an ActivationLayer follows", _activate_apart),
    reproducer=lambda: _batch_norm_of([-2], [2], ActivationFunction.ABS),
    symptom=Symptom.REFUSED,
)

Fault(
    "batch-norm-activation-nan",
    "BatchNormalizationLayer's fused RELUs turn a NaN at the end of a row into a number",
    Where("BatchNormalizationLayer", seen=ALL, backends="NE CL"),
    applies=lambda steps, input, activation: (
        activation.enabled() and (has_tail(input, lanes_of(input)) or steps.backend == "CL")
    ),
    remedy=Detour("an ActivationLayer follows", _activate_apart),
    reproducer=lambda: _batch_norm_of([np.nan], [np.nan], ActivationFunction.RELU),
)


def _batch_norm_in_place() -> Problem:
    both = wanted(np.full(70, 0.5), "F16", layout=DataLayout.NHWC)
    both.values = np.ones(70, np.float16)
    return Problem(both, both, *(holding(np.full(70, 0.5), "F16") for _ in "mv"), None, None, 0.5)


Fault(
    "batch-norm-f16-in-place",
    "BatchNormalizationLayer's SVE kernel for F16 moves on by half a vector, so in place it normalizes "
    "values twice",
    Where("BatchNormalizationLayer", seen="24.11", needs=[F16, SVE]),
    applies=lambda input: input.data_type is DataType.F16 and input.layout is not DataLayout.NCHW,
    remedy=Apart(),
    reproducer=_batch_norm_in_place,
)
