"""Layers that resample regions of an image."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataLayout, DataType, InterpolationPolicy
from ..._generated.options import Coordinates2D, ROIPoolingLayerInfo
from ..._values.data_types import LARGEST_F32
from ..._values.info import layout_axis
from ..._values.scalars import QuantizationInfo
from ..detours import activated, as_f32, in_f32, through_f32
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Refusal, Symptom, Where
from ._composing import added, multiplied
from ._detecting import compared, numbers, real_coordinates

_NHWC = DataLayout.NHWC


def _times(steps: Steps, values: Operand, factors: Any) -> Operand:
    return multiplied(steps, values, numbers(steps, factors).view(layout=values.layout))


def _bin_sizes(steps: Steps, real: Operand, info: ROIPoolingLayerInfo) -> list[Operand]:
    """The width and the height of each region's bins, in cells."""
    extents = steps.temporary(real, shape=(2, real.dim(1)))
    high, low = (real.part(extents.shape, (start, 0)) for start in (3, 1))
    steps.layer("ArithmeticSubtraction", high, low, extents, ConvertPolicy.SATURATE)
    cells = _at_least_1(steps, _times(steps, extents, info.spatial_scale()))
    sizes = _times(steps, cells, np.divide(1, (info.pooled_width(), info.pooled_height())))
    return [sizes.part((1, real.dim(1)), (axis, 0)) for axis in range(2)]


def _at_least_1(steps: Steps, values: Operand) -> Operand:
    return activated(steps, values, "LU_BOUNDED_RELU", LARGEST_F32, 1)


def _most_samples(input: Operand) -> int:
    """That a bin's sum can have, and stay within 1e-4, or for the coarser types within a step."""
    return 2**12 if input.data_type is DataType.F32 else 2**17


def _may_drift(input: Operand, info: ROIPoolingLayerInfo) -> bool:
    largest = (3 * input.dim("W") / info.pooled_width() + 1) * (3 * input.dim("H") / info.pooled_height() + 1)
    return (info.sampling_ratio() ** 2 or largest) > _most_samples(input)


def _check_samples(steps: Steps, input: Operand, rois: Operand, info: ROIPoolingLayerInfo) -> None:
    advice = f"pool to more bins, or set a sampling_ratio from 1 to {math.isqrt(_most_samples(input))}"
    if info.sampling_ratio():
        steps.refuse(advice)
    sizes = _bin_sizes(steps, real_coordinates(steps, rois), info)
    samples = multiplied(steps, *[_at_least_1(steps, size) for size in sizes])
    steps.check_range(samples, 0, _most_samples(input), f"a region is too large: {advice}", allows_nan=True)
    steps.native()


Fault(
    "roi-align-long-sum",
    "ROIAlignLayer's sum drifts in a bin of many thousand samples",
    Where("ROIAlignLayer", seen=ALL, backends="NE CL"),
    applies=_may_drift,
    remedy=Detour("such a bin is refused", _check_samples, refuses=True),
    reproducer=lambda: Problem(
        holding(np.full((252, 252), 0.7)),
        holding([[0, 0, 0, 250, 250]]),
        wanted([[0.7]]),
        ROIPoolingLayerInfo(1, 1, 1),
    ),
)


def _align_in_f32(steps: Steps, input: Operand, rois: Operand, output: Operand) -> None:
    real = real_coordinates(steps, rois)
    with through_f32(steps, output) as result:
        # The index of the image is not quantized.
        steps.native(input=as_f32(steps, input), rois=_times(steps, real, [8, 1, 1, 1, 1]), output=result)


Fault(
    "roi-align-saturation",
    "ROIAlignLayer wraps a quantized result that is more than 2**31 steps",
    Where("ROIAlignLayer", seen=ALL),
    applies=lambda input, output: (
        input.quantization.uniform().scale > 2**22 * output.quantization.uniform().scale
    ),
    remedy=Detour("it runs in F32", _align_in_f32),
    reproducer=lambda: Problem(
        holding(np.full((3, 3), 200), "QASYMM8", 1e3),
        holding([[0, 0, 0, 8, 8]], "QASYMM16", 0.125),
        wanted([[255]], "QASYMM8", 1e-6, 3),
        ROIPoolingLayerInfo(1, 1, 1),
    ),
)


def _tiled(steps: Steps, source: Operand, letter: str, times: int) -> Operand:
    axis, result = layout_axis(source.layout, letter), steps.temporary(source, shape=())
    steps.layer("Tile", source, result, [*[1] * axis, times])
    return result


def _with_edges(steps: Steps, input: Operand, across: int, down: int) -> Operand:
    """`input` with its last column and row repeated so many more times."""
    for letter, times in (("W", across), ("H", down)):
        axis, shape = layout_axis(input.layout, letter), input.resized(**{letter: 1})
        start = [(input.dim(letter) - 1) * (index == axis) for index in range(len(shape))]
        grown = steps.temporary(input, shape=input.resized(**{letter: input.dim(letter) + times}))
        steps.layer(
            "ConcatenateLayer", [input, _tiled(steps, input.part(shape, start), letter, times)], grown, axis
        )
        input = grown
    return input


def _align_with_edges(
    steps: Steps, input: Operand, rois: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> None:
    size, real = np.array([input.dim("W"), input.dim("H")]), real_coordinates(steps, rois)
    # A region is at least one cell wide and high, so it is inside if it starts before the last.
    limits = np.array([math.inf, *np.maximum(size - 1, 1e-6), *size])
    is_inside = steps.test_range(_times(steps, real, info.spatial_scale() / limits), 0, 1)
    with steps.when(is_inside, True):
        steps.native(input=_with_edges(steps, input, 2, 2))
    with steps.when(is_inside, False):
        in_images = _times(steps, real, [0, *np.tile(info.spatial_scale() / size, 2)])
        steps.check_range(
            in_images, -1, 2, "a region is not finite, or is outside by more than the image's size; clip it"
        )
        _align_across_edges(steps, input, real, output, info)


def _smaller(steps: Steps, first: Operand, second: Operand) -> Operand:
    result = steps.temporary(first, shape=())
    steps.layer("ElementwiseMin", first, second, result)
    return result


def _touching(
    steps: Steps, input: Operand, real: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> Operand:
    """A mask of the bins that are not wholly outside."""
    depths = []
    for axis, (letter, size) in enumerate(zip("WH", _bin_sizes(steps, real, info), strict=True)):
        low = _times(steps, real.part(size.shape, (1 + axis, 0)), info.spatial_scale())
        places = numbers(steps, np.tile(np.arange(output.dim(letter)), (real.dim(1), 1))).view(
            layout=real.layout
        )
        starts = added(steps, multiplied(steps, places, size), low)
        depth = _smaller(
            steps, activated(steps, starts, "LINEAR", -1, input.dim(letter)), added(steps, starts, size)
        )
        depths.append(depth.view(shape=output.resized(C=1, **{"HW"[axis]: 1}), layout=output.layout))
    return _tiled(steps, compared(steps, _smaller(steps, *depths), "Greater", 0), "C", output.dim("C"))


def _align_across_edges(
    steps: Steps, input: Operand, real: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> None:
    """For regions from -1 to 2 times the input's size. A bin that is wholly outside is 0."""
    size = np.array([input.dim("W"), input.dim("H")])
    bins = 3 * size / (info.pooled_width(), info.pooled_height())
    across, down = (int(cells) + 3 for cells in np.minimum(bins, np.maximum(size, bins - size)))
    pooled = steps.temporary(output)
    steps.native(input=_with_edges(steps, input, across, down), output=pooled)
    zeros = steps.constant(np.full(output.shape[::-1], output.quantization.uniform().offset), output)
    mask = _touching(steps, input, real, output, info)
    kind: dict[str, Any] = (
        {"data_type": DataType.U8, "quantization": QuantizationInfo()} if output.is_quantized else {}
    )
    steps.layer("Select", mask, *(one.view(**kind) for one in (pooled, zeros, output)))


Fault(
    "roi-align-edge",
    "ROIAlignLayer blends a sample in or past the last column or row with whatever comes next in memory",
    Where("ROIAlignLayer", seen=ALL, backends="NE CL"),
    applies=lambda: True,
    remedy=Detour("it gets a copy of the input with the edges repeated", _align_with_edges, refuses=True),
    reproducer=lambda: Problem(
        holding([[0, 1], [2, 3]]), holding([[0, 1, 0, 2, 1]]), wanted([[2]]), ROIPoolingLayerInfo(1, 1, 1)
    ),
)


def _pool_as_nchw(steps: Steps, input: Operand, output: Operand) -> None:
    source, target = (
        steps.temporary(one, shape=[one.dim(letter) for letter in "WHCN"], layout=DataLayout.NCHW)
        for one in (input, output)
    )
    steps.layer("Permute", input, source, (1, 2, 0))
    steps.native(input=source, output=target)
    steps.layer("Permute", target, output, (2, 0, 1))


def _pool(values: Any, result: Any, *form: Any, corner: int = 0, **fields: Any) -> Problem:
    rois = holding([[0, corner, corner, corner + 2, corner + 2]], "U16")
    return Problem(
        holding(values, *form, **fields), rois, wanted(result, *form, **fields), ROIPoolingLayerInfo(1, 1, 1)
    )


_IN_F32 = Detour("it runs in F32", in_f32)

Fault(
    "roi-pool-nhwc",
    "ROIPoolingLayer takes NHWC as NCHW",
    Where("ROIPoolingLayer", seen=ALL, backends="NE CL"),
    applies=lambda input: input.layout is _NHWC,
    remedy=Detour("the input and output are permuted", _pool_as_nchw),
    reproducer=lambda: _pool(np.arange(8).reshape(2, 2, 2), [[[6, 7]]], layout=_NHWC),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
Fault(
    "roi-pool-types",
    "ROIPoolingLayer refuses QASYMM8_SIGNED, and on NE also F16",
    Where("ROIPoolingLayer", seen=ALL, backends="NE CL"),
    applies=lambda steps, input: (
        input.data_type is DataType.QASYMM8_SIGNED
        or (input.data_type is DataType.F16 and steps.backend == "NE")
    ),
    remedy=_IN_F32,
    reproducer=lambda: _pool([[1, 2], [3, -4]], [[3]], "QASYMM8_SIGNED", 1),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
Fault(
    "roi-pool-offsets",
    "ROIPoolingLayer gives an empty bin a stored 0, and truncates the offset when it requantizes",
    Where("ROIPoolingLayer", seen=ALL, backends="NE CL"),
    applies=lambda input, output: input.quantization.uniform().offset or output.quantization.uniform().offset,
    remedy=_IN_F32,
    reproducer=lambda: _pool([[1, 2], [3, 4]], [[100]], "QASYMM8", 1, 100, corner=5),
)
Fault(
    "roi-pool-qasymm8",
    "ROIPoolingLayer takes QASYMM8 as floats",
    Where("ROIPoolingLayer", seen="20.08", fixed="24.11", backends="NE CL"),
    applies=lambda input: input.is_quantized,
    remedy=_IN_F32,
    reproducer=lambda: _pool([[1, 2], [9, 4]], [[9]], "QASYMM8", 1),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
Fault(
    "roi-pool-nan",
    "ROIPoolingLayer's maximum passes over NaN, and is never -inf",
    Where("ROIPoolingLayer", seen=ALL, backends="NE CL"),
    applies=lambda input: not input.is_quantized,
    remedy=Detour(
        "NaN and -inf are refused",
        lambda steps, input: steps.check_range(
            input, -LARGEST_F32, math.inf, "replace it with a finite value"
        ),
        refuses=True,
    ),
    reproducer=lambda: _pool([[1, np.nan], [3, 2]], [[np.nan]]),
)


def _crop() -> Problem:
    size = Coordinates2D()
    size.x, size.y = 1, 1
    return Problem(
        holding(np.arange(4).reshape(1, 2, 2, 1), layout=_NHWC),
        holding([[1, 1, 1, 1]]),
        holding([0], "S32"),
        wanted([[[[3]]]], layout=_NHWC),
        size,
        InterpolationPolicy.NEAREST_NEIGHBOR,
        0,
    )


Fault(
    "crop-resize-early-boxes",
    "CLCropResize reads its boxes in configure, before they have values",
    Where("CropResize", seen="24.11", backends="CL"),
    applies=lambda: True,
    remedy=Refusal("use CLCrop and CLScale, or NECropResize"),
    reproducer=_crop,
)
