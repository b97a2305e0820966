"""Where CL's pooling, padding and detection layers need more than the shared rules."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, PoolingType
from .._generated.options import (
    PadStrideInfo,
    PoolingLayerInfo,
    Size2D,
)
from . import rule
from ._detours import in_f32
from .call import Call
from .pooling import Sweep, is_inexact, plane_sweeps, pool_as_nhwc

if TYPE_CHECKING:
    from .._generated.options import Pooling3dLayerInfo


def _miscounts(sweep: Sweep, length: int, layout: DataLayout) -> bool:
    """Whether the last window's divisor is wrong when padding counts. In NCHW, ACL takes the padding after
    the image to be that before it. Otherwise it counts whatever CEIL adds.
    """
    reach = sweep.reach(sweep.count(length))
    counted = min(reach, length + sweep.before) if layout is DataLayout.NCHW else reach
    return counted != min(reach, length + sweep.after)


@rule("PoolingLayer", backend="CL")
def pooling(
    call: Call, input: Operand, output: Operand, info: PoolingLayerInfo, indices: Operand | None = None
) -> None:
    by_window = indices is not None and getattr(info, "use_kernel_indices", False)
    call.require(not by_window, "info", "must not set use_kernel_indices, which only NEPoolingLayer heeds")
    call.follow_shared_rule()
    sweeps = plane_sweeps(call, input, info)
    across, down = sweeps.values()
    is_max = info.pool_type is PoolingType.MAX
    counts_padding = not (is_max or info.exclude_padding)
    padded = any(sweep.before or sweep.after for sweep in sweeps.values())
    inexact = is_inexact(input, output, info.pool_type, across.size * down.size, counts_padding and padded)
    with in_f32(call, input, output, inexact) as (source, result):
        if counts_padding and any(_miscounts(one, input.dim(at), input.layout) for at, one in sweeps.items()):
            _pool_padded_copy(call, source, result, info, across, down)
        elif is_max and input.layout is DataLayout.NCHW and across.before and across.size >= 8:
            pool_as_nhwc(call, source, result, info)  # a vector that starts in the padding is moved right
        else:
            call.native(input=source, output=result)


def _pool_padded_copy(
    call: Call, input: Operand, output: Operand, info: PoolingLayerInfo, across: Sweep, down: Sweep
) -> None:
    padding = [(sweep.before, sweep.after) for sweep in (across, down)]
    if any(map(any, padding)):
        given, input = input, call.temporary(input, shape=())
        call.layer("PadLayer", given, input, [(0, 0)] * (given.layout is DataLayout.NHWC) + padding)
    info = copy.copy(info)
    info.pad_stride_info = PadStrideInfo(across.stride, down.stride, 0, 0, across.rounding)
    info.pool_size, info.is_global_pooling, info.exclude_padding = Size2D(across.size, down.size), False, True
    call.native(input=input, output=output, info=info)


@rule("Pooling3dLayer", backend="CL")
def pooling_3d(call: Call, input: Operand, output: Operand, info: Pooling3dLayerInfo) -> None:
    call.follow_shared_rule()
    pad = info.padding
    is_even = (pad.left, pad.top, pad.front) == (pad.right, pad.bottom, pad.back)
    call.require(
        is_even or info.exclude_padding or info.pool_type is PoolingType.MAX,
        "info",
        "counts uneven padding, which ACL gets wrong; set exclude_padding, or run CLPadLayer first",
    )
