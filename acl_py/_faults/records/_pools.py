"""What the remedies of pooling share."""

from __future__ import annotations

import copy
import math
from typing import Any

from ..._engine.operand import Operand
from ..._generated.enums import DataLayout, PoolingType
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, Size2D
from ..._rules.pooling import has_empty_window, slides_of
from ..._values.data_types import LARGEST_F32
from ..planner import Steps

BOTH = ("PoolingLayer", "Pooling3dLayer")


def pool(
    kind: str, size: int | tuple[int, int], layout: str, *steps: Any, **options: Any
) -> PoolingLayerInfo:
    """For a reproducer."""
    box = Size2D(size, size) if isinstance(size, int) else Size2D(*size)
    return PoolingLayerInfo(PoolingType[kind], box, DataLayout[layout], PadStrideInfo(*steps), **options)


def cells_of(input: Operand, info: PoolingLayerInfo) -> int:
    """The most elements of the input that one window holds."""
    return math.prod(min(slide.kernel, slide.size) for slide in slides_of(input, info).values())


def is_padded(input: Operand, info: PoolingLayerInfo) -> bool:
    return any(slide.before or slide.after for slide in slides_of(input, info).values())


def overhangs(input: Operand, info: PoolingLayerInfo) -> bool:
    return any(slide.overhang for slide in slides_of(input, info).values())


def pools_padding_alone(input: Operand, info: PoolingLayerInfo) -> bool:
    return any(map(has_empty_window, slides_of(input, info).values()))


def has_kernel_indices(info: PoolingLayerInfo, indices: Operand | None) -> bool:
    return indices is not None and getattr(info, "use_kernel_indices", False)


def pool_as_nhwc(steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    info = copy.copy(info)
    info.data_layout = DataLayout.NHWC
    if input.layout is DataLayout.NHWC:
        return steps.native(info=info)
    source, result = (
        steps.temporary(one, shape=tuple(map(one.dim, "CWHN")), layout=DataLayout.NHWC)
        for one in (input, output)
    )
    steps.layer("Permute", input, source, (2, 0, 1))
    steps.native(input=source, output=result, info=info)
    steps.layer("Permute", result, output, (1, 2, 0))


def padded_copy(
    steps: Steps, input: Operand, info: PoolingLayerInfo, value: float
) -> tuple[Operand, PoolingLayerInfo]:
    """The input with its padding, and an info for the same windows."""
    across, down = slides_of(input, info).values()
    if is_padded(input, info):
        padding = [(0, 0)] * (input.layout is DataLayout.NHWC) + [
            (one.before, one.after) for one in (across, down)
        ]
        given, input = input, steps.temporary(input, shape=input.resized(W=across.padded, H=down.padded))
        steps.layer("PadLayer", given, input, padding, value)
    info = copy.copy(info)
    info.pad_stride_info = PadStrideInfo(across.stride, down.stride, 0, 0, info.pad_stride_info.round())
    info.pool_size, info.is_global_pooling, info.exclude_padding = (
        Size2D(across.kernel, down.kernel),
        False,
        True,
    )
    return input, info


def pool_padded_copy(steps: Steps, input: Operand, info: PoolingLayerInfo) -> None:
    """For a maximum of floats, and for a mean that counts the padding."""
    lowest = -math.inf if getattr(info, "use_inf_as_limit", True) else -LARGEST_F32
    input, info = padded_copy(steps, input, info, lowest if info.pool_type is PoolingType.MAX else 0.0)
    steps.native(input=input, info=info)
