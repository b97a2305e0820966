"""Pooling: large windows, NaN and infinities."""

from __future__ import annotations

import copy
import math

import numpy as np

from ..._engine.operand import Operand
from ..._generated import options
from ..._generated.enums import (
    ConvertPolicy,
    DataLayout,
    DataType,
    DimensionRoundingType,
    PoolingType,
    ReductionOperation,
    RoundingPolicy,
)
from ..._generated.options import PadStrideInfo, PoolingLayerInfo, Size2D
from ..._rules.pooling import slides_of
from ..._values.build import IS_ARMHF
from ..._values.data_types import FLOATS, LARGEST_F32
from ..._values.dimensions import around
from ..._values.info import layout_axis
from ..._values.sliding import Slide
from ..detours import activated, plain
from ..lanes import has_tail, lanes_of
from ..planner import Steps
from ..problem import Problem, Unsupported, holding, wanted
from ..record import AARCH64, ALL, Detour, Fault, Where
from ._axes import reduce_in_turn
from ._pools import BOTH, cells_of, padded_copy, pool, pools_padding_alone
from ._reducing import LONGEST_CHAIN, counted_in_steps, differing, filled, restore_nan, round_into, select

_NHWC = DataLayout.NHWC
_MAX, _AVG, _L2 = PoolingType.MAX, PoolingType.AVG, PoolingType.L2
_MOST_POINTERS = 2**14  # 128 KiB of the stack
_MOST_BYTES = 2**23  # that 32 bits can add up


def _uses_assembly(steps: Steps, info: PoolingLayerInfo, indices: Operand | None) -> bool:
    """In the releases that have those kernels."""
    is_plain = steps.family == "PoolingLayer" and indices is None and info.pool_type is not _L2
    return is_plain and steps.backend == "NE" and not IS_ARMHF and info.data_layout is _NHWC


def _reduce_windows(
    steps: Steps, image: Operand, result: Operand, slide: Slide, info: PoolingLayerInfo
) -> None:
    """For a window that is too long to pool. Each is gathered, unless there is one that is the whole axis."""
    is_max = info.pool_type is _MAX
    if (slide.positions, slide.before, slide.kernel) == (1, 0, slide.size):
        return reduce_in_turn(steps, image, result, 1, ReductionOperation["MAX" if is_max else "MEAN_SUM"])
    inner, size, outer = map(image.dim, range(3))
    windows = steps.temporary(image, shape=(inner, slide.kernel * slide.positions, outer))
    starts = np.arange(slide.positions)[:, None] * slide.stride - slide.before
    places = starts + np.arange(slide.kernel)
    if is_max:
        places = places.clip(0, size - 1)
    else:  # outside the input, a zero is gathered
        given, image = image, steps.temporary(image, shape=(inner, size + 1, outer))
        steps.layer("PadLayer", given, image, [(0, 0), (0, 1)])
        places[(places < 0) | (places > size)] = size
    steps.layer("Gather", image, steps.constant(places.ravel(), data_type=DataType.U32), windows, 1)
    windows = windows.view(shape=(inner, slide.kernel, slide.positions * outer))
    reduce_in_turn(steps, windows, result, 1, ReductionOperation["MAX" if is_max else "SUM"])
    if not is_max:
        counted = (0, size) if info.exclude_padding else (-slide.before, size + slide.after)
        counts = (starts + slide.kernel).clip(*counted) - starts.clip(*counted)
        policies = ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
        steps.layer(
            "PixelWiseMultiplication", result, steps.constant(1 / counts, result), result, 1.0, *policies
        )


def _pool_each_axis(steps: Steps, source: Operand, info: PoolingLayerInfo, output: Operand) -> None:
    """The maximum, or else the average."""
    slides = slides_of(source, info)
    for letter, slide in slides.items():
        image = source.view(shape=around(source.shape, layout_axis(source.layout, letter)), layout=_NHWC)
        is_last = letter == list(slides)[-1]
        source = (
            output if is_last else steps.temporary(source, shape=source.resized(**{letter: slide.positions}))
        )
        result = source.view(shape=(image.dim(0), slide.positions, image.dim(2)), layout=_NHWC)
        if slide.kernel > LONGEST_CHAIN:
            _reduce_windows(steps, image, result, slide, info)
            continue
        rounding = DimensionRoundingType.CEIL if slide.rounds_up else DimensionRoundingType.FLOOR
        strides = PadStrideInfo(slide.stride, 1, slide.before, slide.after, 0, 0, rounding)
        kind = _MAX if info.pool_type is _MAX else _AVG
        row = PoolingLayerInfo(kind, Size2D(slide.kernel, 1), _NHWC, strides, info.exclude_padding)
        steps.layer("PoolingLayer", image, result, row)


def _pool_separably(steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    if info.pool_type is _MAX:
        _pool_each_axis(steps, input, info, output)
    elif input.is_quantized:
        _pool_each_axis(steps, counted_in_steps(steps, input), info, result := plain(steps, output))
        round_into(steps, result, 1, output)
    elif info.pool_type is _AVG:
        _pool_each_axis(steps, input, info, output)
    else:
        _pool_each_axis(steps, activated(steps, input, "SQUARE"), info, output)
        activated(steps, output, "SQRT", into=output)


_SEPARABLY = Detour("pooled along one axis at a time", _pool_separably)


def _whole_plane(kind: PoolingType, side: int, value: float, data_type: str, *quantization: float) -> Problem:
    plane = holding(np.full((1, side, side, 1), value, np.float32), data_type, *quantization, layout=_NHWC)
    result = wanted([[[[value]]]], data_type, *quantization, layout=_NHWC)
    return Problem(plane, result, PoolingLayerInfo(kind, _NHWC))


Fault(
    "pool-long-sum",
    "Pooling adds a window up one cell after another, so a large sum of floats drifts, and one of bytes "
    "overflows",
    Where(*BOTH, seen=ALL, backends="NE CL"),
    applies=lambda input, info: (
        info.pool_type is not _MAX
        and cells_of(input, info) > (_MOST_BYTES if input.is_quantized else LONGEST_CHAIN)
    ),
    remedy=_SEPARABLY,
    reproducer=lambda: _whole_plane(_AVG, 400, 0.7, "F32"),
)


Fault(
    "pool-stack-overflow",
    "In NHWC, PoolingLayer puts a pointer to each cell of the window on the stack, which a large window "
    "overflows",
    Where("PoolingLayer", seen="24.11 52.3.0", absent="20.08", needs=[AARCH64]),
    applies=lambda steps, input, info, indices: (
        _uses_assembly(steps, info, indices) and cells_of(input, info) > _MOST_POINTERS
    ),
    remedy=_SEPARABLY,
    reproducer=lambda: _whole_plane(_MAX, 1100, 3, "QASYMM8", 1.0),
)


def _root_of_mean_square(steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    info = copy.copy(info)
    info.pool_type = _AVG
    steps.native(input=activated(steps, input, "SQUARE"), info=info)
    activated(steps, output, "SQRT", into=output)


def _volume(kind: PoolingType, values: list[list[float]], results: list[float]) -> Problem:
    if not hasattr(options, "Pooling3dLayerInfo"):
        raise Unsupported("this ACL has no 3-D pooling")
    layout = DataLayout["NDHWC"]
    return Problem(
        holding(values, layout=layout), wanted([results], layout=layout), options.Pooling3dLayerInfo(kind)
    )


Fault(
    "pool-3d-l2-zeros",
    "Pooling3dLayer's L2 of a window of zeros is NaN",
    Where("Pooling3dLayer", seen="24.11 52.3.0"),
    applies=lambda info: info.pool_type is _L2,
    remedy=Detour("squares are averaged, and their root is taken", _root_of_mean_square),
    reproducer=lambda: _volume(_L2, [[0] * 4] * 2, [0] * 4),
)


def _skips_nan(steps: Steps, input: Operand, info: PoolingLayerInfo, indices: Operand | None) -> bool:
    if input.data_type not in FLOATS or info.pool_type is not _MAX:
        return False
    if steps.backend == "CL" or indices is not None:
        return True
    if steps.family == "Pooling3dLayer":
        return has_tail(input, lanes_of(input))
    if input.layout is _NHWC:
        return not _uses_assembly(steps, info, indices)
    across, down = slides_of(input, info).values()
    return not (input.data_type is DataType.F32 and across.kernel == down.kernel in (2, 3, 7))


def _any_in_window(steps: Steps, mask: Operand, info: PoolingLayerInfo) -> Operand:
    if pools_padding_alone(mask, info):  # which is for floats only
        mask, info = padded_copy(steps, mask, info, 0)
    steps.layer(steps.family, mask, result := steps.temporary(), info)
    return result


def _pass_nan_on(
    steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo, indices: Operand | None
) -> None:
    if indices is not None:
        return steps.check_range(input, -math.inf, math.inf, "pool it without indices")
    restore_nan(
        steps,
        input,
        output,
        lambda nans: (_any_in_window(steps, nans, info), filled(steps, output, math.nan)),
    )


Fault(
    "pool-maximum-nan",
    "Outside its vector loops, pooling's maximum skips a NaN, and its indices always do",
    Where(*BOTH, seen=ALL, backends="NE CL"),
    applies=_skips_nan,
    remedy=Detour(
        "if the input holds a NaN, each result that it feeds is set to NaN; with indices it is refused",
        _pass_nan_on,
        refuses=True,
    ),
    reproducer=lambda: Problem(holding([[1, np.nan, 2]]), wanted([[np.nan]]), pool("MAX", (3, 1), "NCHW")),
)


def _restore_infinity(steps: Steps, input: Operand, output: Operand, info: PoolingLayerInfo) -> None:
    if pools_padding_alone(input, info):
        input, info = padded_copy(steps, input, info, -math.inf)
        return steps.layer("PoolingLayer", input, output, info)
    test, has_more = steps.test_range(input, -LARGEST_F32, math.inf, allows_nan=True), None
    with steps.when(test, False):
        has_more = _any_in_window(steps, differing(steps, input, filled(steps, input, -math.inf)), info)
    steps.native()
    if has_more is not None:  # a hopeful plan lacks it
        with steps.when(test, False):
            select(steps, has_more, output, filled(steps, output, -math.inf), output)


Fault(
    "pool-maximum-infinity",
    "PoolingLayer's maximum of nothing but -inf is the lowest finite number",
    Where("PoolingLayer", seen="20.08", fixed="24.11"),
    applies=lambda input, info: (
        input.data_type is DataType.F32 and info.pool_type is _MAX and getattr(info, "use_inf_as_limit", True)
    ),
    remedy=Detour("if the input holds -inf, such windows are set to it", _restore_infinity),
    reproducer=lambda: Problem(holding([[-np.inf] * 3]), wanted([[-np.inf]]), pool("MAX", (3, 1), "NCHW")),
)
