"""Layers that take a part of a tensor, or grow it: slices, tiling and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._generated.enums import PaddingMode
from ..._rules._moving import with_trailing_ones
from ..._rules.slicing import taken_indices
from ..._values.dimensions import Coordinates
from ..._values.scalars import PixelValue
from ._moving import KERNEL_RANK, Stage, axis_by_axis, concatenates_along, in_stages, is_narrow
from ._vocabulary import *

Padding = tuple[tuple[int, int], ...]


def _plain_options(taken: Sequence[range], end_mask: int = 0) -> tuple[Any, ...]:
    """StridedSlice's starts, ends, strides and masks, with every index inside the tensor."""
    strides = [indices.step if len(indices) > 1 else 1 for indices in taken]
    ends = [indices[-1] + (1 if step > 0 else -1) for indices, step in zip(taken, strides, strict=True)]
    end_mask |= sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    return [indices[0] for indices in taken], ends, strides, 0, end_mask


def _slice_plainly(steps: Steps, input: Term, output: Term, starts: Coordinates, ends: Coordinates) -> None:
    masks = [steps.argument(f"{name}_mask") or 0 for name in ("begin", "end", "shrink_axis")]
    taken = taken_indices(input, starts, ends, steps.argument("strides"), *masks)
    unshrunk = output.view(shape=tuple(map(len, taken)))
    if input.used_rank <= KERNEL_RANK:
        return steps.layer("StridedSlice", input, unshrunk, *_plain_options(taken[: input.used_rank]))
    options = {
        axis: _plain_options([range(1), indices], end_mask=1)
        for axis, indices in enumerate(taken)
        if indices != range(input.dim(axis))
    }
    axis_by_axis(steps, "StridedSlice", input, unshrunk, options)


def _exceeds_ranks(input: Term, starts: Coordinates, ends: Coordinates, strides: Coordinates | None) -> bool:
    return not max(len(starts), len(ends), len(strides or ())) <= input.used_rank <= KERNEL_RANK


Limit(
    "slice-rank",
    "Slice and StridedSlice refuse more than four dimensions, and coordinates for trailing 1s",
    on_cpu_and_cl("Slice", "StridedSlice"),
    applies=_exceeds_ranks,
    remedy=Detour(
        "those coordinates are left out; above four dimensions, one slice for each axis", _slice_plainly
    ),
    reproducer=lambda: Problem(given([[1, 2, 3]]), expect([[2, 3]]), (1, 0), (3, 1)),
    symptom=REFUSED,
)


def _shrinks_wrongly(input: Term, strides: Coordinates, shrink_axis_mask: int) -> bool:
    every = [*strides, *[1] * input.rank][: input.used_rank]
    kept = [stride for axis, stride in enumerate(every) if not shrink_axis_mask >> axis & 1]
    return not kept or kept != every[: len(kept)]


Defect(
    "strided-slice-shrink",
    "StridedSlice sizes the axes after a dropped one by the wrong strides",
    on_cpu_and_cl("StridedSlice"),
    applies=_shrinks_wrongly,
    remedy=Detour("ACL keeps the axis, with a size of 1", _slice_plainly),
    reproducer=lambda: Problem(given(numbered(4, 2)), expect([2, 6]), (1, 0), (2, 4), (1, 2), 0, 0, 1),
    symptom=REFUSED,
    source="tensor_transform.cpp: compute_strided_slice_output_shape",
)

Limit(
    "strided-slice-open-reversal",
    "StridedSlice refuses a negative stride along an axis that its starts or ends leave out",
    on_cpu_and_cl("StridedSlice"),
    applies=lambda starts, ends, strides: min(list(strides)[min(len(starts), len(ends)) :], default=1) < 0,
    remedy=Detour("ACL gets a start and an end for every axis", _slice_plainly),
    reproducer=lambda: Problem(given([[1, 2], [3, 4]]), expect([[3, 4], [1, 2]]), (0,), (2,), (1, -1)),
    symptom=REFUSED,
)


def _tile_each_axis(steps: Steps, input: Term, output: Term, multiples: tuple[int, ...]) -> None:
    """Tile copies a row at a time, so a row is all that lies within the axis."""
    shape, stages = with_trailing_ones(input.shape, len(multiples)), []
    for axis, count in enumerate(multiples):
        width, rows = math.prod(output.shape[:axis]) * shape[axis], math.prod(shape[axis + 1 :])
        if count > 1:
            stages.append(Stage((width, rows), (width * count, rows), ((count,),)))
    in_stages(steps, "Tile", input, output, stages)


Limit(
    "tile-high-rank",
    "Tile handles at most four dimensions and four multiples",
    on_cpu_and_cl("Tile"),
    applies=lambda input, multiples: max(input.used_rank, len(multiples)) > KERNEL_RANK,
    remedy=Detour("one Tile for each axis", _tile_each_axis),
    reproducer=lambda: Problem(
        given(numbered(2, 1, 1, 1, 2)), expect(np.tile(numbered(2, 1, 1, 1, 2), 2)), (2,)
    ),
    symptom=EITHER,
)


def padded_axes(padding: Padding) -> list[int]:
    return [axis for axis, pair in enumerate(padding) if any(pair)]


Limit(
    "pad-wide-elements",
    "PadLayer's configure refuses to pad 64-bit elements with a constant",
    on_cpu_and_cl("PadLayer"),
    applies=lambda input, padding, mode: (
        mode is PaddingMode.CONSTANT and not is_narrow(input) and padded_axes(padding)
    ),
    remedy=Refusal("use a 32-bit type, or join the border to the input with ConcatenateLayer"),
    reproducer=lambda: Problem(given([1], "S64"), expect([0, 1], "S64"), [(1, 0)]),
    symptom=REFUSED,
)


def _pad_each_axis(steps: Steps, padding: Padding, constant_value: PixelValue, mode: PaddingMode) -> None:
    options = {axis: (((0, 0), padding[axis]), constant_value, mode) for axis in padded_axes(padding)}
    axis_by_axis(steps, "PadLayer", steps.argument("input"), steps.output, options)


_PAD_EACH_AXIS = Detour("one PadLayer for each axis", _pad_each_axis)


def _pads_too_many(steps: Steps, input: Term, padding: Padding, mode: PaddingMode) -> bool:
    is_mirror, is_high = mode is not PaddingMode.CONSTANT, input.used_rank > KERNEL_RANK
    if steps.backend == "CL":
        return len(padding) > KERNEL_RANK - (is_mirror or is_high)
    can_join = all(concatenates_along(axis, input) for axis in padded_axes(padding))  # as a mirror does
    return len(padding) > KERNEL_RANK or (is_mirror and (is_high or not can_join))


Limit(
    "pad-high-rank",
    "PadLayer takes at most four axes, and mirrors at most four dimensions: on the CPU few types along "
    "axes 2 and 3, and on CL along three axes",
    on_cpu_and_cl("PadLayer"),
    applies=_pads_too_many,
    remedy=_PAD_EACH_AXIS,
    reproducer=lambda: Problem(given([1]), expect([[[[[0]]]], [[[[1]]]]]), [(0, 0)] * 4 + [(1, 0)]),
    symptom=EITHER,
)


def _mirrored() -> Problem:
    x = given(numbered(2, 2) * 10, UINT8, 0.5, 3)
    return Problem(x, expect(np.pad(x.real, 1, "reflect"), x), [(1, 1), (1, 1)], 0, PaddingMode.REFLECT)


Defect(
    "pad-mirror-quantization",
    "A mirroring NEPadLayer turns quantized values to zero when it pads two or more axes",
    before_24_11("PadLayer"),
    applies=lambda input, padding, mode: (
        mode is not PaddingMode.CONSTANT and input.is_quantized and len(padded_axes(padding)) > 1
    ),
    remedy=_PAD_EACH_AXIS,
    reproducer=_mirrored,
    source="NEPadLayer.cpp: configure_reflect_symmetric_mode",
    usual=True,
)
