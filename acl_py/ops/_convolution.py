"""Convolutions. Weights have their channels first whatever the layout of the image."""

from typing import Any

from .._graph import primitives as p
from .._graph.primitives.images import METHODS
from .._graph.types import Shape, To, require
from .._graph.value import Value
from .._values.dimensions import as_integer
from .._values.sliding import Slide
from ._common import (
    MAX_INT,
    Padding,
    Sides,
    channels_first,
    moved,
    padded,
    per_axis,
    require_floats,
    require_shape,
    reshaped,
    result_scale,
    sides_of,
    sliced,
)
from ._op import op, optional, value
from ._quantization import weight_and_bias
from ._typing import Data, Ints


def _convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Padding | str,
    dilation: Ints,
    groups: int,
    to: To,
    method: str | None,
) -> Value:
    axes, channels = x.ndim - 2, x.shape[1]
    strides, gaps = per_axis(stride, axes, "stride"), per_axis(dilation, axes, "dilation")
    groups = as_integer(groups, 1, MAX_INT, "groups")
    require(
        weight.ndim == x.ndim and weight.shape[1] * groups == channels and weight.shape[0] % groups == 0,
        f"{channels} input channels in {groups} group(s) need a weight of shape "
        f"(a multiple of {groups}, {channels / groups:g}, and the kernel's {axes} size(s))",
    )
    require_shape("bias", bias, weight.shape[:1])
    require(method is None or method in METHODS, f"method must be one of {tuple(METHODS)}, not {method!r}")
    slides = [
        Slide(x.shape[2 + at], weight.shape[2 + at], strides[at], dilation=gaps[at]) for at in range(axes)
    ]
    if isinstance(padding, str):
        require(padding in ("same", "valid"), f"padding must be 'same', 'valid' or amounts, not {padding!r}")
        require(padding == "valid" or max(strides) == 1, "padding='same' needs a stride of 1")
        padding = [((one.span - 1) // 2, one.span // 2) if padding == "same" else (0, 0) for one in slides]
    slides = [
        one._replace(before=a, after=b) for one, (a, b) in zip(slides, sides_of(padding, axes), strict=True)
    ]
    require(all(one.positions > 0 for one in slides), "the kernel is larger than the padded input")
    weight, bias = weight_and_bias(x, weight, bias, to)
    batch, planes = x.shape[0], slides[-2:]
    if axes == 1:
        x, weight, planes = _as_row(x), _as_row(weight), [Slide(1, 1), *slides]
    elif axes == 3:
        x, weight = _depth_as_channels(x, slides[0]), reshaped(weight, weight.shape[0], -1, *weight.shape[3:])
    window: dict[str, Any] = {
        "stride": tuple(one.stride for one in planes),
        "sides": tuple((one.before, one.after) for one in planes),
        "dilation": tuple(one.dilation for one in planes),
    }
    y = p.conv(x, weight, bias, **window, groups=groups, to=to, method=method or "")
    if axes == 3:
        return moved(reshaped(y, batch, -1, *y.shape[1:]), 2, 1)
    return reshaped(y, *y.shape[:2], *y.shape[-axes:])


def _as_row(x: Value) -> Value:
    return reshaped(x, *x.shape[:2], 1, x.shape[2])


def _depth_as_channels(x: Value, depth: Slide) -> Value:
    """An image for each output depth, with the planes that the kernel covers there as its channels."""
    x = padded(x, 2, depth.before, depth.after)
    taps = [sliced(x, 2, tap * depth.dilation, depth.positions, depth.stride) for tap in range(depth.kernel)]
    stacked = p.concatenate(*[reshaped(one, *one.shape[:2], 1, *one.shape[2:]) for one in taps], axis=2)
    return reshaped(moved(stacked, 3, 1), x.shape[0] * depth.positions, -1, *x.shape[3:])


@op
def conv2d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    scale: float | None = None,
    zero_point: int = 0,
    method: str | None = None,
) -> Value:
    """Cross-correlates with `weight`, of shape (outputs, inputs / groups, height, width).

    `padding` may be "valid", "same", or a pair (before, after) for each axis. A quantized input needs the
    scale and zero_point of the result. `method` forces "gemm", "indirect", "direct", "winograd" or "fft".
    """
    x, restore = channels_first(input, layout, 2)
    to = result_scale(x, scale, zero_point)
    return restore(_convolve(x, value(weight), optional(bias), stride, padding, dilation, groups, to, method))


@op
def conv1d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    scale: float | None = None,
    zero_point: int = 0,
    method: str | None = None,
) -> Value:
    """conv2d, along one axis."""
    x, restore = channels_first(input, layout, 1)
    to = result_scale(x, scale, zero_point)
    return restore(_convolve(x, value(weight), optional(bias), stride, padding, dilation, groups, to, method))


@op
def conv3d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    scale: float | None = None,
    zero_point: int = 0,
    method: str | None = None,
) -> Value:
    """conv2d, along three axes."""
    x, restore = channels_first(input, layout, 3)
    to = result_scale(x, scale, zero_point)
    return restore(_convolve(x, value(weight), optional(bias), stride, padding, dilation, groups, to, method))


def _spread(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Padding,
    extra: Ints,
    groups: int,
    dilation: Ints,
) -> Value:
    require_floats(x, weight, bias)
    axes, groups = x.ndim - 2, as_integer(groups, 1, MAX_INT, "groups")
    require(
        weight.ndim == x.ndim and weight.shape[0] == x.shape[1] and x.shape[1] % groups == 0,
        f"weight must have the shape ({x.shape[1]}, outputs / groups, ...), in {groups} equal group(s)",
    )
    require_shape("bias", bias, (weight.shape[1] * groups,))
    strides, gaps = per_axis(stride, axes, "stride"), per_axis(dilation, axes, "dilation")
    crops, extras = sides_of(padding, axes, -MAX_INT), per_axis(extra, axes, "output_padding", 0)
    sides = []
    for at, (before, after) in enumerate(crops):
        require(
            extras[at] < max(strides[at], gaps[at]),
            "output_padding must be less than the stride or the dilation",
        )
        after -= extras[at]
        # Zeros at the kernel's ends stand for a negative crop.
        weight = padded(_dilated(weight, 2 + at, gaps[at]), 2 + at, max(-before, 0), max(-after, 0))
        sides.append((max(before, 0), max(after, 0)))
    if axes == 3:
        return _spread_volumes(x, weight, bias, strides, sides, groups)
    if axes == 2:
        return p.conv_transposed(
            x, weight, bias, stride=(strides[0], strides[1]), sides=(sides[0], sides[1]), groups=groups
        )
    y = p.conv_transposed(
        _as_row(x), _as_row(weight), bias, stride=(1, strides[0]), sides=((0, 0), sides[0]), groups=groups
    )
    return reshaped(y, *y.shape[:2], -1)


def _spread_volumes(
    x: Value, weight: Value, bias: Value | None, strides: Shape, sides: Sides, groups: int
) -> Value:
    """Each plane is spread as an image, with a channel for each plane of the kernel."""
    (batch, channels, depth), taps = x.shape[:3], weight.shape[2]
    planes = p.conv_transposed(
        reshaped(moved(x, 2, 1), -1, channels, *x.shape[3:]),
        reshaped(weight, channels, -1, *weight.shape[3:]),
        None,
        stride=(strides[1], strides[2]),
        sides=(sides[1], sides[2]),
        groups=groups,
    )
    by_tap = reshaped(planes, batch, depth, -1, taps, *planes.shape[2:]).transpose(3, 0, 2, 1, 4, 5)
    slide = Slide(depth, taps, strides[0], *sides[0])
    require(slide.spread > 0, "the padding crops away the whole result")
    y = overlapped(by_tap, 2, slide, slide.spread)
    return y if bias is None else y + reshaped(bias, -1, 1, 1, 1)


def overlapped(taps: Value, axis: int, slide: Slide, size: int) -> Value:
    """Adds up each taps[t], laid along an axis of this size where tap t of the kernel reaches."""
    terms = []
    for at, tap in enumerate(taps):
        spaced, start = _dilated(tap, axis, slide.stride), at * slide.dilation - slide.before
        whole = padded(spaced, axis, max(start, 0), max(size - start - spaced.shape[axis], 0))
        terms.append(sliced(whole, axis, max(-start, 0), size))
    return sum(terms[1:], terms[0])


def _dilated(weight: Value, axis: int, gap: int) -> Value:
    """With gap - 1 zeros between neighbours, as ACL's deconvolution has no dilation."""
    shape = weight.shape
    spaced = padded(reshaped(weight, *shape[: axis + 1], 1, *shape[axis + 1 :]), axis + 1, 0, gap - 1)
    return sliced(
        reshaped(spaced, *shape[:axis], -1, *shape[axis + 1 :]), axis, 0, (shape[axis] - 1) * gap + 1
    )


@op
def conv_transpose2d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    layout: str = "NCHW",
) -> Value:
    """The transpose of conv2d. `weight` has the shape (inputs, outputs / groups, height, width)."""
    x, restore = channels_first(input, layout, 2)
    return restore(
        _spread(x, value(weight), optional(bias), stride, padding, output_padding, groups, dilation)
    )


@op
def conv_transpose1d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    layout: str = "NCHW",
) -> Value:
    """conv_transpose2d, along one axis."""
    x, restore = channels_first(input, layout, 1)
    return restore(
        _spread(x, value(weight), optional(bias), stride, padding, output_padding, groups, dilation)
    )


@op
def conv_transpose3d(
    input: Value,
    weight: Data,
    bias: Data | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    *,
    layout: str = "NCHW",
) -> Value:
    """conv_transpose2d, along three axes."""
    x, restore = channels_first(input, layout, 3)
    return restore(
        _spread(x, value(weight), optional(bias), stride, padding, output_padding, groups, dilation)
    )
