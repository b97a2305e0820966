"""Layers that take a part of a tensor, or grow it: slices, tiling and padding."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import PaddingMode
from .._values.dimensions import MAX_RANK, Coordinates
from .._values.scalars import PixelValue
from . import rule
from ._moving import moved, with_trailing_ones
from .call import Call


def taken_indices(
    input: Operand,
    starts: Coordinates,
    ends: Coordinates,
    strides: Coordinates | None,
    begin_mask: int,
    end_mask: int,
    shrink_axis_mask: int,
) -> list[range]:
    """Along each axis. Slice has no `strides`, and to it any negative end is the end of the axis."""
    taken = []
    for axis, size in enumerate(input.shape):
        start = starts[axis] if axis < len(starts) and not begin_mask >> axis & 1 else None
        has_end = axis < len(ends) and not end_mask >> axis & 1 and (strides is not None or ends[axis] >= 0)
        step = strides[axis] if strides is not None and axis < len(strides) else 1
        if shrink_axis_mask >> axis & 1:
            taken.append(range(size)[start::step][:1])
        else:
            taken.append(range(size)[start : ends[axis] if has_end else None : step])
    return taken


@rule("Slice", "StridedSlice", channels=True)
def slice_out(
    call: Call,
    input: Operand,
    output: Operand,
    starts: Coordinates,
    ends: Coordinates,
    strides: Coordinates | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> None:
    for name, values in (("starts", starts), ("ends", ends), ("strides", strides or ())):
        call.require(len(values) <= input.rank, name, f"has more values than {input} has dimensions")
    if strides is None:
        call.require(
            min(starts, default=0) >= 0, "starts", "must not be negative; StridedSlice counts from the end"
        )
    else:
        call.require(all(strides), "strides", "must not hold 0")
    for axis, (start, size) in enumerate(zip(starts, input.shape, strict=False)):
        if (shrink_axis_mask & ~begin_mask) >> axis & 1:
            call.require(-size <= start < size, "starts", f"is outside axis {axis}, of size {size}")
    taken = taken_indices(input, starts, ends, strides, begin_mask, end_mask, shrink_axis_mask)
    for axis, indices in enumerate(taken):
        call.require(
            indices, input, f"would give an empty slice along axis {axis}; check the starts and ends"
        )
    moved(
        call, output, [len(one) for axis, one in enumerate(taken) if not shrink_axis_mask >> axis & 1], input
    )


@rule("Tile", channels=True)
def tile(call: Call, input: Operand, output: Operand, multiples: tuple[int, ...]) -> None:
    call.require(multiples and all(multiples), "multiples", "must hold at least one number, and no 0")
    shape = with_trailing_ones(input.shape, len(multiples))
    counts = with_trailing_ones(multiples, len(shape))
    moved(call, output, [size * count for size, count in zip(shape, counts, strict=True)], input)


@rule("PadLayer")
def pad(
    call: Call,
    input: Operand,
    output: Operand,
    padding: tuple[tuple[int, int], ...],
    constant_value: PixelValue,
    mode: PaddingMode,
) -> None:
    call.require(len(padding) <= MAX_RANK, "padding", f"must have at most {MAX_RANK} pairs")
    shape = list(with_trailing_ones(input.shape, len(padding)))
    for axis, pair in enumerate(padding):
        most = shape[axis] - (mode is PaddingMode.REFLECT)
        call.require(
            mode is PaddingMode.CONSTANT or max(pair) <= most,
            "padding",
            f"must be at most {most} along axis {axis} in {mode.name} mode, and is {pair}",
        )
        shape[axis] += sum(pair)
    moved(call, output, shape, input)
