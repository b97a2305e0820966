"""Layers that resample regions of an image."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._generated.enums import InterpolationPolicy
from ..._generated.options import Coordinates2D, ROIPoolingLayerInfo
from ._vocabulary import *


def _bin_sizes(real: Term, info: ROIPoolingLayerInfo) -> list[Term]:
    """The width and the height of each region's bins, in cells."""
    high, low = (real.part((2, real.dim(1)), (start, 0)) for start in (3, 1))
    cells = ((high - low) * info.spatial_scale()).clamped(1, LARGEST_F32)
    sizes = cells.times(np.divide(1, (info.pooled_width(), info.pooled_height())), cells)
    return [sizes.part((1, real.dim(1)), (axis, 0)) for axis in range(2)]


def _most_samples(input: Term) -> int:
    """That a bin's sum can have, and stay within 1e-4, or for the coarser types within a step."""
    return 2**12 if input.is_f32 else 2**17


def _may_drift(input: Term, info: ROIPoolingLayerInfo) -> bool:
    largest = (3 * input.dim("W") / info.pooled_width() + 1) * (3 * input.dim("H") / info.pooled_height() + 1)
    return (info.sampling_ratio() ** 2 or largest) > _most_samples(input)


def _check_samples(steps: Steps, input: Term, rois: Term, info: ROIPoolingLayerInfo) -> None:
    advice = f"pool to more bins, or set a sampling_ratio from 1 to {math.isqrt(_most_samples(input))}"
    if info.sampling_ratio():
        steps.refuse(advice)
    across, down = (size.clamped(1, LARGEST_F32) for size in _bin_sizes(rois.as_f32(), info))
    steps.check_range(
        across * down, 0, _most_samples(input), f"a region is too large: {advice}", allows_nan=True
    )
    steps.native()


Precision(
    "roi-align-long-sum",
    "ROIAlignLayer's sum drifts in a bin of many thousand samples",
    on_cpu_and_cl("ROIAlignLayer"),
    applies=_may_drift,
    remedy=Detour("such a bin is refused", _check_samples, refuses=True),
    reproducer=lambda: Problem(
        given(np.full((252, 252), 0.7)),
        given([[0, 0, 0, 250, 250]]),
        expect([[0.7]]),
        ROIPoolingLayerInfo(1, 1, 1),
    ),
)


def _align_in_f32(steps: Steps, rois: Term) -> None:
    in_f32(steps, rois=rois.as_f32() * [8, 1, 1, 1, 1])  # the index of the image is not quantized


Limit(
    "roi-align-saturation",
    "ROIAlignLayer quantizes through 32 bits, which a result of more than 2**31 steps wraps",
    on_cpu("ROIAlignLayer"),
    applies=lambda input, output: input.scale > 2**22 * output.scale,
    remedy=Detour("it runs in F32", _align_in_f32),
    reproducer=lambda: Problem(
        given(np.full((3, 3), 200), UINT8, 1e3),
        given([[0, 0, 0, 8, 8]], "QASYMM16", 0.125),
        expect([[2e5]], UINT8, 1e-6, 3),
        ROIPoolingLayerInfo(1, 1, 1),
    ),
)


def _tiled(source: Term, letter: str, times: int) -> Term:
    return source.layer("Tile", [*[1] * layout_axis(source.layout, letter), times])


def _with_edges(steps: Steps, input: Term, across: int, down: int) -> Term:
    """`input` with its last column and row repeated so many more times."""
    for letter, times in (("W", across), ("H", down)):
        axis, shape = layout_axis(input.layout, letter), input.resized(**{letter: 1})
        start = [(input.dim(letter) - 1) * (index == axis) for index in range(len(shape))]
        grown = input.blank(shape=input.resized(**{letter: input.dim(letter) + times}))
        steps.layer("ConcatenateLayer", [input, _tiled(input.part(shape, start), letter, times)], grown, axis)
        input = grown
    return input


def _align_with_edges(steps: Steps, input: Term, rois: Term, info: ROIPoolingLayerInfo) -> None:
    size, real = np.array([input.dim("W"), input.dim("H")]), rois.as_f32()
    # A region is at least one cell wide and high, so it is inside if it starts before the last.
    limits = np.array([math.inf, *np.maximum(size - 1, 1e-6), *size])
    steps.branch(
        Range(real * (info.spatial_scale() / limits), 0, 1),
        passed=lambda: steps.native(input=_with_edges(steps, input, 2, 2)),
        failed=lambda: _align_across_edges(steps, input, real, steps.output, info),
    )


def _touching(input: Term, real: Term, output: Term, info: ROIPoolingLayerInfo) -> Term:
    """A mask of the bins that are not wholly outside."""
    depths = []
    for axis, (letter, size) in enumerate(zip("WH", _bin_sizes(real, info), strict=True)):
        places = real.constant(np.tile(np.arange(output.dim(letter)), (real.dim(1), 1)))
        starts = places * size + real.part(size.shape, (1 + axis, 0)) * info.spatial_scale()
        depth = starts.linear(-1, input.dim(letter)).minimum(starts + size)
        depths.append(depth.view(shape=output.resized(C=1, **{"HW"[axis]: 1}), layout=output.layout))
    return _tiled(Term.minimum(*depths) > 0, "C", output.dim("C"))


def _align_across_edges(
    steps: Steps, input: Term, real: Term, output: Term, info: ROIPoolingLayerInfo
) -> None:
    """For regions from -1 to 2 times the input's size. A bin that is wholly outside is 0."""
    size = np.array([input.dim("W"), input.dim("H")])
    advice = "a region is not finite, or is outside by more than the image's size; clip it"
    steps.check_range(real * [0, *np.tile(info.spatial_scale() / size, 2)], -1, 2, advice)
    bins = 3 * size / (info.pooled_width(), info.pooled_height())
    across, down = (int(cells) + 3 for cells in np.minimum(bins, np.maximum(size, bins - size)))
    steps.native(input=_with_edges(steps, input, across, down), output=(pooled := output.blank()))
    zeros = output.constant(np.full(output.count, output.offset))
    _touching(input, real, output, info).select(pooled.bits(), zeros.bits(), output.bits())


Defect(
    "roi-align-edge",
    "ROIAlignLayer blends a sample in or past the last column or row with whatever comes next in memory",
    on_cpu_and_cl("ROIAlignLayer"),
    applies=lambda: True,
    remedy=Detour("it gets a copy of the input with the edges repeated", _align_with_edges, refuses=True),
    reproducer=lambda: Problem(
        given([[0, 1], [2, 3]]), given([[0, 1, 0, 2, 1]]), expect([[2]]), ROIPoolingLayerInfo(1, 1, 1)
    ),
    symptom=CRASH,
    source="roialign/generic/neon/impl.h: roi_align_1x1",
    usual=True,
)


def _pool(values: Any, result: Any, *form: Any, corner: int = 0, **fields: Any) -> Problem:
    rois = given([[0, corner, corner, corner + 2, corner + 2]], "U16")
    return Problem(
        given(values, *form, **fields), rois, expect(result, *form, **fields), ROIPoolingLayerInfo(1, 1, 1)
    )


Limit(
    "roi-pool-nhwc",
    "ROIPoolingLayer works in NCHW alone, whatever the tensor's layout",
    on_cpu_and_cl("ROIPoolingLayer"),
    applies=lambda input: input.layout is NHWC,
    remedy=permuting(NCHW),
    reproducer=lambda: _pool(np.arange(8).reshape(2, 2, 2), [[[6, 7]]], layout=NHWC),
    symptom=EITHER,
)

Limit(
    "roi-pool-types",
    "ROIPoolingLayer refuses QASYMM8_SIGNED, and on NE also F16",
    on_cpu_and_cl("ROIPoolingLayer"),
    applies=lambda steps, input: (
        input.data_type is DataType.QASYMM8_SIGNED or (input.is_f16 and steps.backend == "NE")
    ),
    remedy=IN_F32,
    reproducer=lambda: _pool([[1, 2], [3, -4]], [[3]], INT8, 1),
    symptom=EITHER,
)

Defect(
    "roi-pool-offsets",
    "ROIPoolingLayer gives an empty bin a stored 0, and truncates the offset when it requantizes",
    on_cpu_and_cl("ROIPoolingLayer"),
    applies=lambda input, output: input.offset or output.offset,
    remedy=IN_F32,
    reproducer=lambda: _pool([[1, 2], [3, 4]], [[0]], UINT8, 1, 100, corner=5),
    source="NEROIPoolingLayerKernel.cpp: template_eval",
    usual=True,
)

Limit(
    "roi-pool-qasymm8",
    "ROIPoolingLayer supports no QASYMM8",
    before_24_11("ROIPoolingLayer", backends="NE CL"),
    applies=lambda input: input.is_quantized,
    remedy=IN_F32,
    reproducer=lambda: _pool([[1, 2], [9, 4]], [[9]], UINT8, 1),
    symptom=EITHER,
)

Limit(
    "roi-pool-nan",
    "ROIPoolingLayer's maximum passes over NaN, and is never -inf",
    on_cpu_and_cl("ROIPoolingLayer"),
    applies=lambda input: not input.is_quantized,
    remedy=refusing("a NaN or -inf", -LARGEST_F32, math.inf, "replace it with a finite value", "input"),
    reproducer=lambda: _pool([[1, np.nan], [3, 2]], [[np.nan]]),
)


def _crop() -> Problem:
    image, size = given(np.arange(4).reshape(1, 2, 2, 1), layout=NHWC), changed(Coordinates2D(), x=1, y=1)
    return Problem(
        image,
        given([[1, 1, 1, 1]]),
        given([0], "S32"),
        expect([[[[3]]]], image),
        size,
        InterpolationPolicy.NEAREST_NEIGHBOR,
        0,
    )


Limit(
    "crop-resize-early-boxes",
    "CLCropResize needs the values of its boxes before configure",
    on_cl("CropResize"),
    applies=lambda: True,
    remedy=Refusal("use CLCrop and CLScale, or NECropResize"),
    reproducer=_crop,
)
