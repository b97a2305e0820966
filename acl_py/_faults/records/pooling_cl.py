"""What only CL's pooling gets wrong."""

from __future__ import annotations

import numpy as np

from ..._generated import options
from ..._generated.enums import DataLayout, DimensionRoundingType, PoolingType
from ..._generated.options import PoolingLayerInfo
from ..._rules.pooling import slides_of
from ..._values.sliding import Slide
from ._pools import AS_NHWC, PADDED_COPY, has_kernel_indices, pool
from ._vocabulary import *


def _counts_padding(info: PoolingLayerInfo) -> bool:
    return info.pool_type is not PoolingType.MAX and not info.exclude_padding


_FLOOR = DimensionRoundingType.FLOOR


def _kernel_indices() -> Problem:
    info = changed(pool("MAX", 2, "NHWC", 2, 2), use_kernel_indices=True)
    return Problem(
        given(np.arange(8).reshape(1, 2, 4, 1), layout=NHWC),
        expect([[[[5], [7]]]], layout=NHWC),
        info,
        expect([[[[3], [3]]]], "U32", layout=NHWC),
    )


Defect(
    "pool-kernel-indices-cl",
    "CLPoolingLayer ignores use_kernel_indices",
    on_cl("PoolingLayer"),
    applies=has_kernel_indices,
    remedy=Refusal("leave it off, or use NEPoolingLayer"),
    reproducer=_kernel_indices,
    source="ClPool2dKernel.cpp: validate_arguments",
)


def _miscounts(slide: Slide, layout: DataLayout) -> bool:
    """NCHW takes the padding after the image to be that before it. NHWC counts what CEIL adds."""
    reach = slide.reach(slide.positions)
    counted = reach if layout is NHWC else min(reach, slide.size + slide.before)
    return counted != min(reach, slide.size + slide.after)


Defect(
    "pool-divisor-cl",
    "CLPoolingLayer's average that counts padding has the wrong divisor with uneven padding in NCHW, or "
    "CEIL in NHWC",
    on_cl("PoolingLayer"),
    applies=lambda input, info: (
        _counts_padding(info)
        and any(_miscounts(slide, input.layout) for slide in slides_of(input, info).values())
    ),
    remedy=PADDED_COPY,
    reproducer=lambda: Problem(
        given([[2, 4]]), expect([[3, 2]]), pool("AVG", (2, 1), "NCHW", 1, 1, 0, 1, 0, 0, _FLOOR)
    ),
    source="ClPool2dKernel.cpp: configure",
    usual=True,
)


def _starts_vector_in_padding(input: Term, info: PoolingLayerInfo) -> bool:
    across = slides_of(input, info)["W"]
    return (
        info.pool_type is PoolingType.MAX
        and input.layout is not NHWC
        and across.before > 0
        and across.kernel >= 8
    )


Defect(
    "pool-wide-maximum-cl",
    "In NCHW, CLPoolingLayer's maximum reads beyond a window of 8 or more that starts in the padding",
    on_cl("PoolingLayer"),
    applies=_starts_vector_in_padding,
    remedy=AS_NHWC,
    reproducer=lambda: Problem(
        given([np.arange(9)]), expect([[6, 7, 8]]), pool("MAX", (8, 1), "NCHW", 1, 1, 1, 0, 0, 0, _FLOOR)
    ),
    source="nchw/pooling_layer.cl: pooling_layer_MxN_nchw",
    usual=True,
)


def _uneven_volume() -> Problem:
    size, layout = options.Size3D, DataLayout["NDHWC"]
    padding = options.Padding3D(0, 1, 0, 0, 0, 0)
    info = options.Pooling3dLayerInfo(PoolingType.AVG, size(2, 1, 1), size(1, 1, 1), padding)
    return Problem(given([[2], [4]], layout=layout), expect([[3], [2]], layout=layout), info)


Defect(
    "pool-3d-divisor-cl",
    "CLPooling3dLayer's average that counts uneven padding has the wrong divisor",
    on_cl("Pooling3dLayer"),
    applies=lambda input, info: (
        _counts_padding(info)
        and any(slide.before != slide.after for slide in slides_of(input, info).values())
    ),
    remedy=Refusal("set exclude_padding, or run CLPadLayer first"),
    reproducer=_uneven_volume,
    source="pooling_3d_layer.cl: pooling_3d_layer_MxN_ndhwc",
)
