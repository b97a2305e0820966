"""Where CL's pooling, padding and detection layers need more than the shared rules."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, DataLayout, PoolingType
from .._generated.options import (
    ActivationLayerInfo,
    PadStrideInfo,
    PoolingLayerInfo,
    PriorBoxLayerInfo,
    Size2D,
)
from .._values.dimensions import MAX_RANK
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


@rule("PadLayer", backend="CL")
def pad(call: Call, input: Operand, output: Operand, padding: tuple[tuple[int, int], ...]) -> None:
    """ACL refuses to pad an axis that it has dropped as a trailing 1."""
    input.keep_rank = max((axis + 1 for axis, pair in enumerate(padding[:MAX_RANK]) if any(pair)), default=0)
    call.follow_shared_rule()


@rule("PriorBoxLayer", backend="CL")
def priors(call: Call, features: Operand, image: Operand, output: Operand, info: PriorBoxLayerInfo) -> None:
    across, down = info.steps()
    call.require(across in (0, down), "info", "needs equal steps, as ACL uses the first for both; or use NE")
    call.follow_shared_rule()
    call.native()
    if info.clip():  # ACL ignores it
        boxes = output.part((output.dim(0), 1), (0, 0))
        call.layer("ActivationLayer", boxes, None, ActivationLayerInfo(ActivationFunction.BOUNDED_RELU, 1))


@rule("CropResize", backend="CL")
def crop_resize(call: Call) -> None:
    call.refuse(
        "this layer",
        "reads its boxes in configure, before they have values; use CLCrop and CLScale, or NECropResize",
    )


@rule("GenerateProposalsLayer", backend="CL")
def proposals(call: Call) -> None:
    call.refuse(
        "this layer",
        "overruns its buffers and drops good boxes, in a part that ACL runs on the CPU; "
        "use NEGenerateProposalsLayer, which is corrected",
    )
