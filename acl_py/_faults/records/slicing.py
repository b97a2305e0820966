"""Layers that take a part of a tensor, or grow it: slices, tiling and padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import PaddingMode
from ..._rules.slicing import taken_indices
from ..._values.dimensions import Coordinates
from ..._values.scalars import PixelValue
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, Detour, Fault, Refusal, Symptom, Where
from ._moving import EITHER, KERNEL_RANK, axis_by_axis, concatenates_along, is_narrow, numbered

Padding = tuple[tuple[int, int], ...]


def _plain_options(
    taken: Sequence[range], end_mask: int = 0
) -> tuple[Coordinates, Coordinates, Coordinates, int, int]:
    """StridedSlice's starts, ends, strides and masks, with every index inside the tensor."""
    strides = [indices.step if len(indices) > 1 else 1 for indices in taken]
    ends = [indices[-1] + (1 if step > 0 else -1) for indices, step in zip(taken, strides, strict=True)]
    end_mask |= sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    return (
        Coordinates([indices[0] for indices in taken]),
        Coordinates(ends),
        Coordinates(strides),
        0,
        end_mask,
    )


def _slice_plainly(
    steps: Steps,
    input: Operand,
    output: Operand,
    starts: Coordinates,
    ends: Coordinates,
    strides: Coordinates | None,
    begin_mask: int,
    end_mask: int,
    shrink_axis_mask: int,
) -> None:
    taken = taken_indices(input, starts, ends, strides, begin_mask, end_mask, shrink_axis_mask)
    unshrunk = output.view(shape=tuple(map(len, taken)))
    if input.used_rank <= KERNEL_RANK:
        steps.layer("StridedSlice", input, unshrunk, *_plain_options(taken[: input.used_rank]))
        return
    options = {
        axis: _plain_options([range(1), indices], end_mask=1)
        for axis, indices in enumerate(taken)
        if indices != range(input.dim(axis))
    }
    axis_by_axis(steps, "StridedSlice", input, unshrunk, options)


def _exceeds_ranks(
    input: Operand, starts: Coordinates, ends: Coordinates, strides: Coordinates | None
) -> bool:
    return not max(len(starts), len(ends), len(strides or ())) <= input.used_rank <= KERNEL_RANK


Fault(
    "slice-rank",
    "Slice and StridedSlice refuse more than four dimensions, and coordinates for trailing 1s",
    Where("Slice", "StridedSlice", seen=ALL, backends="NE CL"),
    applies=_exceeds_ranks,
    remedy=Detour(
        "those coordinates are left out; above four dimensions, one slice for each axis", _slice_plainly
    ),
    reproducer=lambda: Problem(holding([[1, 2, 3]]), wanted([[2, 3]]), (1, 0), (3, 1)),
    symptom=Symptom.REFUSED,
)


def _shrinks_wrongly(input: Operand, strides: Coordinates, shrink_axis_mask: int) -> bool:
    every = [*strides, *[1] * input.rank][: input.used_rank]
    kept = [stride for axis, stride in enumerate(every) if not shrink_axis_mask >> axis & 1]
    return not kept or kept != every[: len(kept)]


Fault(
    "strided-slice-shrink",
    "StridedSlice sizes the axes after a dropped one by the wrong strides, and refuses to drop them all",
    Where("StridedSlice", seen=ALL, backends="NE CL"),
    applies=_shrinks_wrongly,
    remedy=Detour("ACL keeps the axis, with a size of 1", _slice_plainly),
    reproducer=lambda: Problem(holding(numbered(4, 2)), wanted([2, 6]), (1, 0), (2, 4), (1, 2), 0, 0, 1),
    symptom=Symptom.REFUSED,
)

Fault(
    "strided-slice-open-reversal",
    "StridedSlice refuses a negative stride along an axis that its starts or ends leave out",
    Where("StridedSlice", seen=ALL, backends="NE CL"),
    applies=lambda starts, ends, strides: min(list(strides)[min(len(starts), len(ends)) :], default=1) < 0,
    remedy=Detour("ACL gets a start and an end for every axis", _slice_plainly),
    reproducer=lambda: Problem(holding([[1, 2], [3, 4]]), wanted([[3, 4], [1, 2]]), (0,), (2,), (1, -1)),
    symptom=Symptom.REFUSED,
)


def _tile_each_axis(steps: Steps, input: Operand, output: Operand, multiples: tuple[int, ...]) -> None:
    options = {axis: ((1, count),) for axis, count in enumerate(multiples) if count > 1}
    axis_by_axis(steps, "Tile", input, output, options)


Fault(
    "tile-high-rank",
    "Tile is wrong above four dimensions, and refuses more than four multiples",
    Where("Tile", seen=ALL, backends="NE CL"),
    applies=lambda input, multiples: max(input.used_rank, len(multiples)) > KERNEL_RANK,
    remedy=Detour("one Tile for each axis", _tile_each_axis),
    reproducer=lambda: Problem(
        holding(numbered(2, 1, 1, 1, 2)), wanted(np.tile(numbered(2, 1, 1, 1, 2), 2)), (2,)
    ),
    symptom=EITHER,
)


def padded_axes(padding: Padding) -> list[int]:
    return [axis for axis, pair in enumerate(padding) if any(pair)]


Fault(
    "pad-wide-elements",
    "PadLayer throws when it pads 64-bit elements with a constant",
    Where("PadLayer", seen=ALL, backends="NE CL"),
    applies=lambda input, padding, mode: (
        mode is PaddingMode.CONSTANT and not is_narrow(input) and padded_axes(padding)
    ),
    remedy=Refusal("use a 32-bit type, or join the border to the input with ConcatenateLayer"),
    reproducer=lambda: Problem(holding([1], "S64"), wanted([0, 1], "S64"), [(1, 0)]),
    symptom=Symptom.REFUSED,
)


def _pad_each_axis(
    steps: Steps,
    input: Operand,
    output: Operand,
    padding: Padding,
    constant_value: PixelValue,
    mode: PaddingMode,
) -> None:
    options = {axis: (((0, 0), padding[axis]), constant_value, mode) for axis in padded_axes(padding)}
    axis_by_axis(steps, "PadLayer", input, output, options)


_PAD_EACH_AXIS = Detour("one PadLayer for each axis", _pad_each_axis)


def _pads_too_many(steps: Steps, input: Operand, padding: Padding, mode: PaddingMode) -> bool:
    is_mirror, is_high = mode is not PaddingMode.CONSTANT, input.used_rank > KERNEL_RANK
    if steps.backend == "CL":
        return len(padding) > KERNEL_RANK - (is_mirror or is_high)
    return len(padding) > KERNEL_RANK or (is_mirror and is_high)


Fault(
    "pad-high-rank",
    "PadLayer takes at most four axes and mirrors at most four dimensions; CL's mirrors along three axes",
    Where("PadLayer", seen=ALL, backends="NE CL"),
    applies=_pads_too_many,
    remedy=_PAD_EACH_AXIS,
    reproducer=lambda: Problem(holding([1]), wanted([[[[[0]]]], [[[[1]]]]]), [(0, 0)] * 4 + [(1, 0)]),
    symptom=EITHER,
)

Fault(
    "pad-mirror-types",
    "A mirroring NEPadLayer is made of concatenations, which take few types along axes 2 and 3",
    Where("PadLayer", seen=ALL),
    applies=lambda input, padding, mode: (
        mode is not PaddingMode.CONSTANT
        and not all(concatenates_along(axis, input) for axis in padded_axes(padding))
    ),
    remedy=_PAD_EACH_AXIS,
    reproducer=lambda: Problem(
        holding(numbered(2, 1, 1), "S32"),
        wanted([[[2]], [[1]], [[2]]], "S32"),
        [(0, 0), (0, 0), (1, 0)],
        0,
        PaddingMode.REFLECT,
    ),
    symptom=Symptom.REFUSED,
)

Fault(
    "pad-mirror-quantization",
    "A mirroring NEPadLayer turns quantized values to zero when it pads two or more axes",
    Where("PadLayer", seen="20.08", fixed="24.11"),
    applies=lambda input, padding, mode: (
        mode is not PaddingMode.CONSTANT and input.is_quantized and len(padded_axes(padding)) > 1
    ),
    remedy=_PAD_EACH_AXIS,
    reproducer=lambda: Problem(
        holding(numbered(2, 2) * 10, "QASYMM8", 0.5, 3),
        wanted(np.pad(numbered(2, 2) * 10, 1, "reflect"), "QASYMM8", 0.5, 3),
        [(1, 1), (1, 1)],
        0,
        PaddingMode.REFLECT,
    ),
)
