"""What only CL's pooling gets wrong."""

from __future__ import annotations

import numpy as np

from ..._engine.operand import Operand
from ..._generated import options
from ..._generated.enums import DataLayout, DimensionRoundingType, PoolingType
from ..._generated.options import PoolingLayerInfo
from ..._rules.pooling import slides_of
from ..._values.sliding import Slide
from ..problem import Problem, holding, wanted
from ..record import Detour, Fault, Refusal, Where
from ._pools import has_kernel_indices, pool, pool_as_nhwc, pool_padded_copy

_NHWC, _FLOOR = DataLayout.NHWC, DimensionRoundingType.FLOOR


def _counts_padding(info: PoolingLayerInfo) -> bool:
    return info.pool_type is not PoolingType.MAX and not info.exclude_padding


def _kernel_indices() -> Problem:
    info = pool("MAX", 2, "NHWC", 2, 2)
    info.use_kernel_indices = True
    return Problem(
        holding(np.arange(8).reshape(1, 2, 4, 1), layout=_NHWC),
        wanted([[[[5], [7]]]], layout=_NHWC),
        info,
        wanted([[[[3], [3]]]], "U32", layout=_NHWC),
    )


Fault(
    "pool-kernel-indices-cl",
    "CLPoolingLayer ignores use_kernel_indices",
    Where("PoolingLayer", seen="24.11", backends="CL"),
    applies=has_kernel_indices,
    remedy=Refusal("leave it off, or use NEPoolingLayer"),
    reproducer=_kernel_indices,
)


def _miscounts(slide: Slide, layout: DataLayout) -> bool:
    """NCHW takes the padding after the image to be that before it. NHWC counts what CEIL adds."""
    reach = slide.reach(slide.positions)
    counted = reach if layout is _NHWC else min(reach, slide.size + slide.before)
    return counted != min(reach, slide.size + slide.after)


Fault(
    "pool-divisor-cl",
    "CLPoolingLayer's average that counts padding has the wrong divisor with uneven padding in NCHW, or "
    "CEIL in NHWC",
    Where("PoolingLayer", seen="24.11", backends="CL"),
    applies=lambda input, info: (
        _counts_padding(info)
        and any(_miscounts(slide, input.layout) for slide in slides_of(input, info).values())
    ),
    remedy=Detour("a padded copy is pooled", pool_padded_copy),
    reproducer=lambda: Problem(
        holding([[2, 4]]), wanted([[3, 2]]), pool("AVG", (2, 1), "NCHW", 1, 1, 0, 1, 0, 0, _FLOOR)
    ),
)


def _starts_vector_in_padding(input: Operand, info: PoolingLayerInfo) -> bool:
    across = slides_of(input, info)["W"]
    return (
        info.pool_type is PoolingType.MAX
        and input.layout is not _NHWC
        and across.before > 0
        and across.kernel >= 8
    )


Fault(
    "pool-wide-maximum-cl",
    "In NCHW, CLPoolingLayer's maximum reads beyond a window of 8 or more that starts in the padding",
    Where("PoolingLayer", seen="24.11", backends="CL"),
    applies=_starts_vector_in_padding,
    remedy=Detour("pooled as NHWC", pool_as_nhwc),
    reproducer=lambda: Problem(
        holding([np.arange(9)]), wanted([[6, 7, 8]]), pool("MAX", (8, 1), "NCHW", 1, 1, 1, 0, 0, 0, _FLOOR)
    ),
)


def _uneven_volume() -> Problem:
    size, layout = options.Size3D, DataLayout["NDHWC"]
    padding = options.Padding3D(0, 1, 0, 0, 0, 0)
    info = options.Pooling3dLayerInfo(PoolingType.AVG, size(2, 1, 1), size(1, 1, 1), padding)
    return Problem(holding([[2], [4]], layout=layout), wanted([[3], [2]], layout=layout), info)


Fault(
    "pool-3d-divisor-cl",
    "CLPooling3dLayer's average that counts uneven padding has the wrong divisor",
    Where("Pooling3dLayer", seen="24.11", backends="CL"),
    applies=lambda input, info: (
        _counts_padding(info)
        and any(slide.before != slide.after for slide in slides_of(input, info).values())
    ),
    remedy=Refusal("set exclude_padding, or run CLPadLayer first"),
    reproducer=_uneven_volume,
)
