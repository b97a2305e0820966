"""Layers that take a part of a tensor, or grow it: slices, tiling and padding."""

from __future__ import annotations

from collections.abc import Sequence

from .._engine.operand import Operand
from .._generated.enums import PaddingMode
from .._values.data_types import PLAIN, STORAGE
from .._values.dimensions import MAX_RANK, Coordinates
from .._values.scalars import PixelValue, QuantizationInfo
from . import rule
from ._moving import KERNEL_RANK, axis_by_axis, check_narrow, moved, padded
from .call import Call
from .joining import concatenates_along


def _check_lengths(call: Call, input: Operand, **lists: Coordinates) -> None:
    for name, values in lists.items():
        call.require(len(values) <= input.rank, name, f"has more values than {input} has dimensions")


def _check_taken(call: Call, input: Operand, taken: Sequence[range]) -> None:
    for axis, indices in enumerate(taken):
        call.require(
            indices, input, f"would give an empty slice along axis {axis}; check the starts and ends"
        )


@rule("Slice", channels=True)
def plain_slice(call: Call, input: Operand, output: Operand, starts: Coordinates, ends: Coordinates) -> None:
    _check_lengths(call, input, starts=starts, ends=ends)
    call.require(
        min(starts, default=0) >= 0, "starts", "must not be negative; StridedSlice counts from the end"
    )
    # ACL's header says that these count from the end, and its code takes each of them as the very end.
    call.require(
        min(ends, default=0) >= -1, "ends", "must be indices, or -1 for all; StridedSlice counts from the end"
    )
    taken = [
        range(size)[starts[axis] : ends[axis] if axis < len(ends) and ends[axis] >= 0 else None]
        for axis, size in enumerate(input.shape)
    ]
    _check_taken(call, input, taken)
    moved(call, output, map(len, taken), input)
    if input.used_rank > KERNEL_RANK:
        _slice_each_axis(call, input, output, taken)
    else:
        first, last, _, _ = _coordinates(taken[: input.used_rank])
        call.native(starts=first, ends=last)


@rule("StridedSlice", channels=True)
def strided_slice(
    call: Call,
    input: Operand,
    output: Operand,
    starts: Coordinates,
    ends: Coordinates,
    strides: Coordinates,
    begin_mask: int,
    end_mask: int,
    shrink_axis_mask: int,
) -> None:
    _check_lengths(call, input, starts=starts, ends=ends, strides=strides)
    call.require(all(strides), "strides", "must not hold 0")
    taken, shape = [], []
    for axis, size in enumerate(input.shape):
        start = starts[axis] if axis < len(starts) and not begin_mask >> axis & 1 else None
        end = ends[axis] if axis < len(ends) and not end_mask >> axis & 1 else None
        step = strides[axis] if axis < len(strides) else 1
        if shrink_axis_mask >> axis & 1:
            call.require(-size <= (start or 0) < size, "starts", f"is outside axis {axis}, of size {size}")
            taken.append(range(size)[start::step][:1])
        else:
            taken.append(range(size)[start:end:step])
            shape.append(len(taken[-1]))
    _check_taken(call, input, taken)
    moved(call, output, shape, input)
    # ACL pairs the axes after a shrunk one with the wrong strides, so it never sees one.
    unshrunk = output.view(shape=tuple(map(len, taken)))
    if input.used_rank > KERNEL_RANK:
        _slice_each_axis(call, input, unshrunk, taken)
    else:
        first, last, steps, mask = _coordinates(taken[: input.used_rank])
        call.native(
            output=unshrunk,
            starts=first,
            ends=last,
            strides=steps,
            begin_mask=0,
            end_mask=mask,
            shrink_axis_mask=0,
        )


def _coordinates(taken: Sequence[range]) -> tuple[Coordinates, Coordinates, Coordinates, int]:
    """Starts, ends and strides that are inside the tensor, and the mask of the ends that come
    before index 0.
    """
    steps = [indices.step if len(indices) > 1 else 1 for indices in taken]
    ends = [indices[-1] + (1 if step > 0 else -1) for indices, step in zip(taken, steps, strict=True)]
    mask = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    return Coordinates([indices[0] for indices in taken]), Coordinates(ends), Coordinates(steps), mask


def _slice_each_axis(call: Call, input: Operand, output: Operand, taken: Sequence[range]) -> None:
    options = {}
    for axis, indices in enumerate(taken):
        if indices != range(input.dim(axis)):
            starts, ends, steps, mask = _coordinates([range(1), indices])
            options[axis] = (starts, ends, steps, 0, mask | 1)
    axis_by_axis(call, "StridedSlice", input, output, options)


@rule("Tile", channels=True)
def tile(call: Call, input: Operand, output: Operand, multiples: tuple[int, ...]) -> None:
    call.require(multiples and all(multiples), "multiples", "must hold at least one number, and no 0")
    shape = padded(input.shape, len(multiples))
    counts = padded(multiples, len(shape))
    moved(call, output, [size * count for size, count in zip(shape, counts, strict=True)], input)
    if max(input.used_rank, len(multiples)) > KERNEL_RANK:
        options = {axis: ((1, count),) for axis, count in enumerate(multiples) if count > 1}
        axis_by_axis(call, "Tile", input, output, options)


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
    shape = list(padded(input.shape, len(padding)))
    widths = {axis: pair for axis, pair in enumerate(padding) if any(pair)}
    for axis, pair in widths.items():
        most = shape[axis] - (mode is PaddingMode.REFLECT)
        call.require(
            mode is PaddingMode.CONSTANT or max(pair) <= most,
            "padding",
            f"must be at most {most} along axis {axis} in {mode.name} mode, and is {pair}",
        )
        shape[axis] += sum(pair)
    moved(call, output, shape, input)
    last = max(widths, default=0)
    if mode is PaddingMode.CONSTANT:
        check_narrow(call, input)
    # The mirroring modes are made of slices and concatenations, whose limits validate does not check.
    fits = mode is PaddingMode.CONSTANT or concatenates_along(last, input)
    if mode is not PaddingMode.CONSTANT and input.is_quantized and call.version < (21, 0):
        # Its intermediate results lose their quantization.
        plain = PLAIN[STORAGE[input.data_type]]
        source, target = (
            one.view(data_type=plain, quantization=QuantizationInfo()) for one in (input, output)
        )
        call.layer("PadLayer", source, target, padding, mode=mode)
    elif fits and max(input.used_rank, last + 1) <= KERNEL_RANK:
        call.native(padding=padding[: last + 1])
    else:
        options = {axis: (((0, 0), pair), constant_value, mode) for axis, pair in widths.items()}
        axis_by_axis(call, "PadLayer", input, output, options)
