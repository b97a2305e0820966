"""What the remedies of pooling share."""

from __future__ import annotations

import math
from typing import Any

from ..._generated.enums import DataLayout, PoolingType
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, Size2D
from ..._rules.pooling import has_empty_window, slides_of
from ..._values.data_types import LARGEST_F32
from ..planner import Steps
from ..problem import NHWC
from ..record import Detour
from ..remedies import in_layout
from ..structs import changed
from ..term import Term

BOTH = ("PoolingLayer", "Pooling3dLayer")


def pool(
    kind: str, size: int | tuple[int, int], layout: str, *steps: Any, **options: Any
) -> PoolingLayerInfo:
    box = Size2D(size, size) if isinstance(size, int) else Size2D(*size)
    return PoolingLayerInfo(PoolingType[kind], box, DataLayout[layout], PadStrideInfo(*steps), **options)


def cells_of(input: Term, info: PoolingLayerInfo) -> int:
    """The most elements of the input that one window holds."""
    return math.prod(min(slide.kernel, slide.size) for slide in slides_of(input, info).values())


def is_padded(input: Term, info: PoolingLayerInfo) -> bool:
    return any(slide.before or slide.after for slide in slides_of(input, info).values())


def overhangs(input: Term, info: PoolingLayerInfo) -> bool:
    return any(slide.overhang for slide in slides_of(input, info).values())


def pools_padding_alone(input: Term, info: PoolingLayerInfo) -> bool:
    return any(map(has_empty_window, slides_of(input, info).values()))


def has_kernel_indices(info: PoolingLayerInfo, indices: Term | None) -> bool:
    return indices is not None and getattr(info, "use_kernel_indices", False)


def padded_copy(input: Term, info: PoolingLayerInfo, value: float) -> tuple[Term, PoolingLayerInfo]:
    """The input with its padding, and an info for the same windows."""
    across, down = slides_of(input, info).values()
    if is_padded(input, info):
        padding = [(across.before, across.after), (down.before, down.after)]
        input = input.padded([(0, 0), *padding] if input.layout is NHWC else padding, value)
    strides, size = (
        PadStrideInfo(across.stride, down.stride, 0, 0, info.pad_stride_info.round()),
        Size2D(across.kernel, down.kernel),
    )
    return input, changed(
        info, pad_stride_info=strides, pool_size=size, is_global_pooling=False, exclude_padding=True
    )


def _pool_padded_copy(steps: Steps, input: Term, info: PoolingLayerInfo) -> None:
    """For a maximum of floats, and for a mean that counts the padding."""
    lowest = -math.inf if getattr(info, "use_inf_as_limit", True) else -LARGEST_F32
    input, info = padded_copy(input, info, lowest if info.pool_type is PoolingType.MAX else 0.0)
    steps.native(input=input, info=info)


PADDED_COPY = Detour("a padded copy is pooled", _pool_padded_copy)
AS_NHWC = Detour("it is pooled as NHWC", lambda steps: in_layout(steps, NHWC, data_layout=NHWC))
