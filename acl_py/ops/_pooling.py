"""Pooling. The stride defaults to the kernel's size. Padding may be a pair (before, after) for each axis."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from .._values.scalars import as_real
from .._values.sliding import Slide
from ._arithmetic import maximum
from ._common import (
    Padding,
    channels_first,
    is_uneven,
    padded,
    per_axis,
    require_floats,
    reshaped,
    sides_of,
    sliced,
)
from ._op import op
from ._typing import Ints

_MOST_TAPS = 1024  # each is two layers


def _windows(
    x: Value, kernel: Ints, stride: Ints | None, padding: Padding, dilation: Ints, ceil_mode: bool
) -> list[Slide]:
    axes, slides = x.ndim - 2, []
    kernels, gaps = per_axis(kernel, axes, "kernel_size"), per_axis(dilation, axes, "dilation")
    strides = kernels if stride is None else per_axis(stride, axes, "stride")
    for at, (before, after) in enumerate(sides_of(padding, axes)):
        require(
            is_uneven(padding) or 2 * before <= kernels[at], "padding must be at most half of kernel_size"
        )
        slide = Slide(x.shape[2 + at], kernels[at], strides[at], before, after, gaps[at], bool(ceil_mode))
        if (
            slide.reach(slide.positions) - slide.span >= slide.size
        ):  # a last window would start past the input
            slide = slide._replace(rounds_up=False)
        require(slide.positions > 0, "the kernel is larger than the padded input")
        slides.append(slide)
    return slides


def _pool(x: Value, function: str, slides: list[Slide], counts_padding: bool = False) -> Value:
    """What rounding up adds counts as padding."""
    if function == "max" and x.type.dtype in ("int8", "uint8") and not x.type.scale:
        return p.retype(
            _pool(p.retype(x, dtype=x.type.dtype, scale=(1.0,)), function, slides), dtype=x.type.dtype
        )
    require_floats(x, or_quantized=True)
    slides = [slide.floored for slide in slides]
    if any(one.dilation > 1 or max(one.before, one.after) >= one.kernel for one in slides):
        return _by_taps(x, function, slides, counts_padding)
    if len(slides) == 3:
        planes = _pool(reshaped(x, x.shape[0], -1, *x.shape[3:]), function, slides[1:], counts_padding)
        deep = reshaped(planes, *x.shape[:3], -1)
        y = _pool(deep, function, [slides[0], Slide(deep.shape[3], 1)], counts_padding)
    else:
        down, across = [Slide(1, 1), *slides][-2:]
        y = p.pool(
            reshaped(x, *x.shape[:2], down.size, across.size),
            function=function,
            kernel=(down.kernel, across.kernel),
            stride=(down.stride, across.stride),
            sides=((down.before, down.after), (across.before, across.after)),
            counts_padding=counts_padding,
        )
    return reshaped(y, *x.shape[:2], *[slide.positions for slide in slides])


def _by_taps(x: Value, function: str, slides: list[Slide], counts_padding: bool) -> Value:
    """For windows that ACL's pools lack: dilated ones, and those that lie wholly in the padding."""
    require_floats(x, or_quantized=function == "max")
    require(
        max(one.kernel for one in slides) <= _MOST_TAPS,
        f"a kernel that is dilated, or no larger than its padding, is at most {_MOST_TAPS} long",
    )
    lowest = -256 * x.scale if x.type.scale else -math.inf
    for axis, slide in enumerate(slides, 2):
        x = padded(x, axis, slide.before, slide.after, lowest if function == "max" else 0)
        starts = range(0, slide.span, slide.dilation)
        taps = [sliced(x, axis, start, slide.positions, slide.stride) for start in starts]
        if function == "max":
            x = functools.reduce(maximum, taps)
        else:
            places = np.add.outer(np.arange(slide.positions) * slide.stride - slide.before, starts)
            counts = (counts_padding | ((places >= 0) & (places < slide.size))).sum(1)
            x = sum(taps[1:], taps[0]) / counts.reshape(-1, *[1] * (x.ndim - 1 - axis)).astype(x.dtype)
    return x


def _average(x: Value, slides: list[Slide], count_include_pad: bool, divisor: int | None) -> Value:
    if divisor is not None:
        require(as_real(divisor, "divisor_override"), "divisor_override cannot be 0")
        require_floats(x)
        return _pool(x, "avg", slides, True) * (math.prod(one.kernel for one in slides) / divisor)
    if not count_include_pad or not any(one.before or one.after for one in slides):
        return _pool(x, "avg", slides)
    if not any(one.overhang for one in slides):
        return _pool(x, "avg", slides, True)
    # The padding counts as real zeros, but what ceil_mode adds does not count.
    x = p.pad(x, sides=((0, 0), (0, 0), *((one.before, one.after) for one in slides)), value=0)
    return _pool(x, "avg", [one._replace(size=one.padded, before=0, after=0) for one in slides])


def _adaptive(x: Value, function: str, output_size: Any) -> Value:
    require_floats(x, or_quantized=True)
    sizes = x.shape[2:]
    if isinstance(output_size, (list, tuple)) and len(output_size) == len(sizes):
        output_size = [size if one is None else one for one, size in zip(output_size, sizes, strict=True)]
    counts = per_axis(output_size, len(sizes), "output_size")
    if not any(size % count for size, count in zip(sizes, counts, strict=True)):
        return _pool(
            x, function, [Slide(n, n // count, n // count) for n, count in zip(sizes, counts, strict=True)]
        )
    y = p.dequantize(x) if x.type.scale else x
    for axis, (size, count) in enumerate(zip(sizes, counts, strict=True), 2):
        spans = [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
        parts = [sliced(y, axis, span.start, len(span)) for span in spans]
        name = "mean" if function == "avg" else "max"
        parts = [p.reduce(one, axes=(axis,), function=name) if one.shape[axis] > 1 else one for one in parts]
        y = p.concatenate(*parts, axis=axis)
    return p.quantize(y, dtype=x.type.dtype, to=x.type.to) if x.type.scale else y


@op
def max_pool2d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    layout: str = "NCHW",
) -> Value:
    """The largest element of each window."""
    x, restore = channels_first(input, layout, 2)
    return restore(_pool(x, "max", _windows(x, kernel_size, stride, padding, dilation, ceil_mode)))


@op
def avg_pool2d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Ints = 1,
    layout: str = "NCHW",
) -> Value:
    """The mean of each window."""
    x, restore = channels_first(input, layout, 2)
    slides = _windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    return restore(_average(x, slides, count_include_pad, divisor_override))


@op
def max_pool1d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    layout: str = "NCHW",
) -> Value:
    """The largest element of each window."""
    x, restore = channels_first(input, layout, 1)
    return restore(_pool(x, "max", _windows(x, kernel_size, stride, padding, dilation, ceil_mode)))


@op
def avg_pool1d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Ints = 1,
    layout: str = "NCHW",
) -> Value:
    """The mean of each window."""
    x, restore = channels_first(input, layout, 1)
    slides = _windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    return restore(_average(x, slides, count_include_pad, divisor_override))


@op
def max_pool3d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    layout: str = "NCHW",
) -> Value:
    """The largest element of each window."""
    x, restore = channels_first(input, layout, 3)
    return restore(_pool(x, "max", _windows(x, kernel_size, stride, padding, dilation, ceil_mode)))


@op
def avg_pool3d(
    input: Value,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Ints = 1,
    layout: str = "NCHW",
) -> Value:
    """The mean of each window."""
    x, restore = channels_first(input, layout, 3)
    slides = _windows(x, kernel_size, stride, padding, dilation, ceil_mode)
    return restore(_average(x, slides, count_include_pad, divisor_override))


@op
def adaptive_avg_pool2d(
    input: Value, output_size: int | Sequence[int | None], *, layout: str = "NCHW"
) -> Value:
    """The mean of each of so many windows, which together cover the input."""
    x, restore = channels_first(input, layout, 2)
    return restore(_adaptive(x, "avg", output_size))


@op
def adaptive_max_pool2d(
    input: Value, output_size: int | Sequence[int | None], *, layout: str = "NCHW"
) -> Value:
    """The largest element of each of so many windows, which together cover the input."""
    x, restore = channels_first(input, layout, 2)
    return restore(_adaptive(x, "max", output_size))


@op
def adaptive_avg_pool1d(
    input: Value, output_size: int | Sequence[int | None], *, layout: str = "NCHW"
) -> Value:
    """The mean of each of so many windows, which together cover the input."""
    x, restore = channels_first(input, layout, 1)
    return restore(_adaptive(x, "avg", output_size))


@op
def adaptive_max_pool1d(
    input: Value, output_size: int | Sequence[int | None], *, layout: str = "NCHW"
) -> Value:
    """The largest element of each of so many windows, which together cover the input."""
    x, restore = channels_first(input, layout, 1)
    return restore(_adaptive(x, "max", output_size))
