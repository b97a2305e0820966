"""Pooling: large windows, NaN and infinities."""

from __future__ import annotations

import math

import numpy as np

from ..._generated import options
from ..._generated.enums import DataLayout, DimensionRoundingType, PoolingType
from ..._generated.options import PoolingLayerInfo
from ..._rules.pooling import slides_of
from ..._values.build import IS_ARMHF
from ..._values.sliding import Slide
from ._axes import reduce_in_turn
from ._pools import BOTH, cells_of, padded_copy, pool, pools_padding_alone
from ._reducing import LONGEST_CHAIN, differing, restore_nan
from ._vocabulary import *

_MAX, _AVG, _L2 = PoolingType.MAX, PoolingType.AVG, PoolingType.L2
_MOST_POINTERS = 2**14  # 128 KiB of the stack
_MOST_BYTES = 2**23  # that 32 bits can add up


def _uses_assembly(steps: Steps, info: PoolingLayerInfo, indices: Term | None) -> bool:
    """In the releases that have those kernels."""
    is_plain = steps.family == "PoolingLayer" and indices is None and info.pool_type is not _L2
    return is_plain and steps.backend == "NE" and not IS_ARMHF and info.data_layout is NHWC


def _reduce_windows(steps: Steps, image: Term, result: Term, slide: Slide, info: PoolingLayerInfo) -> None:
    """For a window that is too long to pool. Each is gathered, unless there is one that is the whole axis."""
    is_max = info.pool_type is _MAX
    if (slide.positions, slide.before, slide.kernel) == (1, 0, slide.size):
        return reduce_in_turn(image, result, 1, "MAX" if is_max else "MEAN_SUM")
    inner, size, outer = map(image.dim, range(3))
    windows = image.blank(shape=(inner, slide.kernel * slide.positions, outer))
    starts = np.arange(slide.positions)[:, None] * slide.stride - slide.before
    places = starts + np.arange(slide.kernel)
    if is_max:
        places = places.clip(0, size - 1)
    else:  # outside the input, a zero is gathered
        image = image.padded([(0, 0), (0, 1)])
        places[(places < 0) | (places > size)] = size
    steps.layer("Gather", image, steps.constant(places.ravel(), data_type=DataType.U32), windows, 1)
    reduce_in_turn(
        windows.shaped(inner, slide.kernel, slide.positions * outer), result, 1, "MAX" if is_max else "SUM"
    )
    if not is_max:
        counted = (0, size) if info.exclude_padding else (-slide.before, size + slide.after)
        result.times(1 / ((starts + slide.kernel).clip(*counted) - starts.clip(*counted)), result)


def _pool_each_axis(steps: Steps, source: Term, info: PoolingLayerInfo, output: Term) -> Term:
    """The maximum, or else the average."""
    slides = slides_of(source, info)
    for letter, slide in slides.items():
        image = source.view(shape=around(source.shape, layout_axis(source.layout, letter)), layout=NHWC)
        shape = source.resized(**{letter: slide.positions})
        source = output if letter == list(slides)[-1] else source.blank(shape=shape)
        result = source.view(shape=(image.dim(0), slide.positions, image.dim(2)), layout=NHWC)
        if slide.kernel > LONGEST_CHAIN:
            _reduce_windows(steps, image, result, slide, info)
            continue
        rounding = DimensionRoundingType.CEIL if slide.rounds_up else DimensionRoundingType.FLOOR
        strides = slide.stride, 1, slide.before, slide.after, 0, 0, rounding
        kind = "MAX" if info.pool_type is _MAX else "AVG"
        row = pool(kind, (slide.kernel, 1), "NHWC", *strides, exclude_padding=info.exclude_padding)
        steps.layer("PoolingLayer", image, result, row)
    return output


def _pool_separably(steps: Steps, input: Term, output: Term, info: PoolingLayerInfo) -> None:
    if info.pool_type is _L2:
        _pool_each_axis(steps, input.activation("SQUARE"), info, output).activation("SQRT", into=output)
    elif info.pool_type is _AVG and input.is_quantized:
        _pool_each_axis(steps, input.as_f32(), info, output.plain()).store(output)
    else:
        _pool_each_axis(steps, input, info, output)


_SEPARABLY = Detour("pooled along one axis at a time", _pool_separably)


Precision(
    "pool-long-sum",
    "Pooling adds a window up one cell after another, so a large sum of floats drifts, and one of bytes "
    "overflows",
    on_cpu_and_cl(*BOTH),
    applies=lambda input, info: (
        info.pool_type is not _MAX
        and cells_of(input, info) > (_MOST_BYTES if input.is_quantized else LONGEST_CHAIN)
    ),
    remedy=_SEPARABLY,
    reproducer=lambda: Problem(
        given(np.full((600, 600), 0.7)), expect([[0.7]]), PoolingLayerInfo(_AVG, NCHW)
    ),
    after="pool-requantize",
)


def _whole_plane() -> Problem:
    plane = given(np.full((1, 1100, 1100, 1), 3), UINT8, 1, layout=NHWC)
    return Problem(plane, expect([[[[3]]]], plane), PoolingLayerInfo(_MAX, NHWC))


Defect(
    "pool-stack-overflow",
    "In NHWC, PoolingLayer puts a pointer to each cell of the window on the stack, which a large window "
    "overflows",
    since_24_11("PoolingLayer", needs=[AARCH64]),
    applies=lambda steps, input, info, indices: (
        _uses_assembly(steps, info, indices) and cells_of(input, info) > _MOST_POINTERS
    ),
    remedy=_SEPARABLY,
    reproducer=_whole_plane,
    after="pool-requantize pool-quantized-padding",
    symptom=CRASH,
    source="pooling_depthfirst_generic.hpp: compute_tile_padded",
)


def _root_of_mean_square(steps: Steps, input: Term, output: Term) -> None:
    steps.native(input=input.activation("SQUARE"), pool_type=_AVG)
    output.activation("SQRT", into=output)


def _zeros() -> Problem:
    info = newer(options, "Pooling3dLayerInfo")(_L2)
    x = given([[0] * 4] * 2, layout=DataLayout["NDHWC"])
    return Problem(x, expect([[0] * 4], x), info)


Defect(
    "pool-3d-l2-zeros",
    "Pooling3dLayer's L2 of a window of zeros is NaN",
    Where("Pooling3dLayer", seen="24.11 52.3.0"),
    applies=lambda info: info.pool_type is _L2,
    remedy=Detour("squares are averaged, and their root is taken", _root_of_mean_square),
    reproducer=_zeros,
    source="pool3d/neon/impl.h: l2_poolingMxNxD_fp_neon_ndhwc",
)


def _skips_nan(steps: Steps, input: Term, info: PoolingLayerInfo, indices: Term | None) -> bool:
    if not input.is_float or info.pool_type is not _MAX:
        return False
    if steps.backend == "CL" or indices is not None:
        return True
    if steps.family == "Pooling3dLayer":
        return input.has_tail
    if input.layout is NHWC:
        return not _uses_assembly(steps, info, indices)
    across, down = slides_of(input, info).values()
    return not (input.is_f32 and across.kernel == down.kernel in (2, 3, 7))


def _any_in_window(steps: Steps, mask: Term, info: PoolingLayerInfo) -> Term:
    if pools_padding_alone(mask, info):  # which is for floats only
        mask, info = padded_copy(mask, info, 0)
    return mask.layer(steps.family, info)


def _pass_nan_on(
    steps: Steps, input: Term, output: Term, info: PoolingLayerInfo, indices: Term | None
) -> None:
    if indices is not None:
        return steps.check_range(input, -math.inf, math.inf, "pool it without indices")
    restore_nan(steps, input, lambda nans: (_any_in_window(steps, nans, info), output.filled(math.nan)))


Limit(
    "pool-maximum-nan",
    "Outside its vector loops, pooling's maximum skips a NaN, and its indices always do",
    on_cpu_and_cl(*BOTH),
    applies=_skips_nan,
    remedy=Detour(
        "if the input holds a NaN, each result that it feeds is set to NaN; with indices it is refused",
        _pass_nan_on,
        refuses=True,
    ),
    reproducer=lambda: Problem(given([[1, np.nan, 2]]), expect([[np.nan]]), pool("MAX", (3, 1), "NCHW")),
)


def _restore_infinity(steps: Steps, input: Term, output: Term, info: PoolingLayerInfo) -> None:
    if pools_padding_alone(input, info):
        input, info = padded_copy(input, info, -math.inf)
        return steps.layer("PoolingLayer", input, output, info)

    def detour() -> None:
        has_more = _any_in_window(steps, differing(input, -math.inf), info)
        steps.native()
        has_more.select(output, output.filled(-math.inf), output)

    steps.native_if(Range(input, -LARGEST_F32, math.inf, True), otherwise=detour)


Limit(
    "pool-maximum-infinity",
    "PoolingLayer's maximum of nothing but -inf is the lowest finite number",
    before_24_11("PoolingLayer"),
    applies=lambda input, info: (
        input.is_f32 and info.pool_type is _MAX and getattr(info, "use_inf_as_limit", True)
    ),
    remedy=Detour("if the input holds -inf, such windows are set to it", _restore_infinity),
    reproducer=lambda: Problem(given([[-np.inf] * 3]), expect([[-np.inf]]), pool("MAX", (3, 1), "NCHW")),
)
