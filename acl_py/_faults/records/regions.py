"""Layers that resample regions of an image."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ConvertPolicy, DataLayout, DataType, InterpolationPolicy, RoundingPolicy
from ..._generated.options import Coordinates2D, ROIPoolingLayerInfo
from ..._values.info import layout_axis
from ..._values.scalars import QuantizationInfo
from ..detours import in_f32, plain
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Refusal, Symptom, Where
from ._detecting import ALL, compared, numbers, real_coordinates

_NHWC = DataLayout.NHWC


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


def _times(steps: Steps, rois: Operand, factors: Any) -> Operand:
    result, row = plain(steps, rois), numbers(steps, factors).view(layout=rois.layout)
    steps.layer(
        "PixelWiseMultiplication", rois, row, result, 1, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    )
    return result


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


def _align_across_edges(
    steps: Steps, input: Operand, real: Operand, output: Operand, info: ROIPoolingLayerInfo
) -> None:
    """For regions from -1 to 2 times the input's size."""
    size = np.array([input.dim("W"), input.dim("H")])
    bins = 3 * size / (info.pooled_width(), info.pooled_height())
    across, down = (int(cells) + 3 for cells in np.minimum(bins, np.maximum(size, bins - size)))
    pooled = steps.temporary(output)
    steps.native(input=_with_edges(steps, input, across, down), output=pooled)
    # A bin that is wholly outside is 0. ACL finds those on ones of the true size, with more to stray into.
    images = input.dim("N") + math.ceil((down * size[0] + across) / size.prod())
    ones = steps.constant(
        np.ones(input.resized(C=1, N=images)[::-1]), data_type=DataType.F32, layout=input.layout
    )
    covered = steps.temporary(ones, shape=output.resized(C=1))
    steps.native(input=ones, rois=real, output=covered)
    zeros = steps.constant(np.full(output.shape[::-1], output.quantization.uniform().offset), output)
    mask = _tiled(steps, compared(steps, covered, "Greater", 0.5), "C", output.dim("C"))
    kind = {"data_type": DataType.U8, "quantization": QuantizationInfo()} if output.is_quantized else {}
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
