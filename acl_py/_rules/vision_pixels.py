"""Computer vision, which ACL had up to 21.02: functions of single pixels, colours and statistics."""

from __future__ import annotations

from enum import Enum

from .._engine.operand import Operand
from .._generated.enums import DataType, Format
from .._values.data_types import FORMAT_CHANNELS
from . import rule
from .call import Call
from .vision_filters import S16, U8, check_planes

_CHANNELS = {"RGB888": "RGB", "RGBA8888": "RGBA", "YUYV422": "YUV", "UYVY422": "YUV"}
_CONVERSIONS = {
    "RGB888": ("RGBA8888", "U8"),
    "RGBA8888": ("RGB888",),
    "YUYV422": ("RGB888", "RGBA8888"),
    "UYVY422": ("RGB888", "RGBA8888"),
}
_BY_CHANNEL_COUNT = {1: Format.U8, 3: Format.RGB888, 4: Format.RGBA8888}


@rule("AbsoluteDifference")
def absolute_difference(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    for operand in (input1, input2):
        call.types(operand, *((U8,) if call.backend == "GC" else (U8, S16)))
    call.shape(input2, input1.shape)
    call.output(output, input1.shape, like=input1 if input1.data_type is S16 else input2)
    call.roles.allow_in_place()


def _check_accumulator(call: Call, input: Operand, accumulator: Operand, kind: DataType) -> None:
    call.types(input, U8)
    call.output(accumulator, input.shape, like=input, types=[kind])
    call.roles.updates(accumulator)


@rule("Accumulate")
def accumulate(call: Call, input: Operand, output: Operand) -> None:
    _check_accumulator(call, input, output, S16)


@rule("AccumulateSquared")
def accumulate_squared(call: Call, input: Operand, shift: int, output: Operand) -> None:
    call.require(shift <= 15, "shift", f"must be from 0 to 15, not {shift}")
    _check_accumulator(call, input, output, S16)


@rule("AccumulateWeighted")
def accumulate_weighted(call: Call, input: Operand, alpha: float, output: Operand) -> None:
    call.require(0 <= alpha <= 1, "alpha", f"must be from 0 to 1, not {alpha:g}")
    _check_accumulator(call, input, output, U8)


@rule("Magnitude", "Phase")
def polar(call: Call, input1: Operand, input2: Operand, output: Operand) -> None:
    call.types(input1, S16)
    call.same_type(input1, input2)
    call.shape(input2, input1.shape)
    call.output(output, input1.shape, like=input1, types=[U8 if call.family == "Phase" else S16])


@rule("Threshold")
def threshold(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, U8)
    call.output(output, input.shape, like=input)
    call.roles.allow_in_place()


@rule("IntegralImage")
def integral_image(call: Call, input: Operand, output: Operand) -> None:
    check_planes(call, input)
    call.output(output, input.shape, like=input, types=[DataType.U32])


@rule("EqualizeHistogram")
def equalize_histogram(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, U8)
    call.max_rank(2, input)
    call.output(output, input.shape, like=input)


@rule("MeanStdDev")
def mean_and_deviation(call: Call, input: Operand, mean: Operand, stddev: Operand | None) -> None:
    call.types(input, U8)
    call.max_rank(2, input)
    for output in (mean, stddev):
        call.output(output, (1,), like=input, types=[DataType.F32])


@rule("MinMaxLocation")
def extremes(
    call: Call, input: Operand, low: Operand, high: Operand, lows: Operand | None, highs: Operand | None
) -> None:
    call.types(input, U8, S16, DataType.F32)
    call.max_rank(2, input)
    is_float = input.data_type is DataType.F32
    for value, count in ((low, lows), (high, highs)):
        call.output(value, (1,), like=input, types=[DataType.F32 if is_float else DataType.S32])
        call.output(count, (1,), like=input, types=[DataType.U32])


def _format_of(operand: Operand, plain_channels: int) -> Format:
    """One with no Format goes by its channels, which for a plain array are `plain_channels`."""
    spec = operand.spec
    if spec.format.name in FORMAT_CHANNELS:
        return spec.format
    return _BY_CHANNEL_COUNT.get(spec.channels if spec.channels > 1 else plain_channels, Format.UNKNOWN)


def _as_image(operand: Operand, shape: tuple[int, ...], image_format: Format) -> Operand:
    return operand.view(shape=shape, channels=FORMAT_CHANNELS.get(image_format.name, 1), format=image_format)


def as_colour_input(input: Operand) -> Operand:
    """A plain array whose last NumPy axis has 3 or 4 items is RGB or RGBA."""
    shape = input.shape if input.spec.channels > 1 else input.shape[1:] or (1,)
    return _as_image(input, shape, _format_of(input, input.dim(0)))


def as_colour_output(output: Operand, like: Operand) -> Operand:
    """A declared output, as an image of the size of `like`."""
    return _as_image(output, like.shape, _format_of(output, output.count // like.count))


def _check_width(call: Call, image: Operand, image_format: Format) -> None:
    is_whole = "422" not in image_format.name or image.dim(0) % 2 == 0
    call.require(is_whole, image, f"must have an even width for {image_format.name}")


def _colour_input(call: Call, input: Operand) -> Operand:
    call.types(input, U8)
    if input.data_type is not U8 or _format_of(input, input.dim(0)).name not in _CHANNELS:
        call.refuse(
            input, f"must have the Format {' or '.join(_CHANNELS)}, or 3 or 4 channels on NumPy's last axis"
        )
    image = as_colour_input(input)
    _check_width(call, image, image.spec.format)
    return image


def _colour_output(call: Call, output: Operand, like: Operand, default: Format) -> Operand:
    """An image of the size of `like`. One with no Format is told by its shape, or else gets `default`."""
    spec = output.spec
    unsized = 1 if spec.format is Format.U8 else FORMAT_CHANNELS.get(default.name, 0)
    channels = output.count // like.count if spec.shape else unsized
    if _format_of(output, channels) is Format.UNKNOWN:
        call.refuse(
            output,
            "must say what to make: init it with TensorInfo(format), or give it the shape of the result",
        )
    shape = (channels, *like.shape) if spec.channels == 1 and channels > 1 else like.shape
    call.output(output, shape, like=like, types=[U8], channels=spec.channels)
    if call.has_failed:  # in raw mode, which goes on
        call.refuse(output, "is not an image of the input's size")
    return as_colour_output(output, like)


@rule("ColorConvert", channels=True)
def color_convert(call: Call, input: Operand, output: Operand) -> None:
    source = _colour_input(call, input)
    target = _colour_output(call, output, source, Format.UNKNOWN)
    name = source.spec.format.name
    call.require(
        target.spec.format.name in _CONVERSIONS[name],
        target,
        f"must be {' or '.join(_CONVERSIONS[name])}, which is all that ACL makes from {name}",
    )


def _plane_shape(image: Operand, channel: str) -> tuple[int, ...]:
    return (image.dim(0) // (2 if channel in "UV" else 1), *image.shape[1:])


@rule("ChannelExtract", channels=True)
def channel_extract(call: Call, input: Operand, channel: Enum, output: Operand) -> None:
    image = _colour_input(call, input)
    names = list(_CHANNELS[image.spec.format.name])
    call.require(channel.name in names, "channel", f"must be {' or '.join(names)} for {image}")
    call.output(output, _plane_shape(image, channel.name), like=input)


@rule("ChannelCombine", channels=True)
def channel_combine(
    call: Call, plane0: Operand, plane1: Operand, plane2: Operand, plane3: Operand | None, output: Operand
) -> None:
    planes = [plane for plane in (plane0, plane1, plane2, plane3) if plane is not None]
    image = _colour_output(call, output, plane0, _BY_CHANNEL_COUNT[len(planes)])
    names = _CHANNELS.get(image.spec.format.name, "")
    fitting = " or ".join(name for name, channels in _CHANNELS.items() if len(channels) == len(planes))
    call.require(len(names) == len(planes), image, f"must be {fitting}, for {len(planes)} planes")
    _check_width(call, image, image.spec.format)
    for plane, name in zip(planes, names, strict=True):
        call.types(plane, U8)
        call.require(plane.spec.channels == 1, plane, "must have one channel")
        call.shape(plane, _plane_shape(image, name))
