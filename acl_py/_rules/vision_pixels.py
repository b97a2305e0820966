"""Computer vision, which ACL had up to 21.02: functions of single pixels, colours and statistics."""

from __future__ import annotations

from enum import Enum

import numpy as np

from .._engine.operand import Operand
from .._generated import enums
from .._generated.enums import ActivationFunction, DataType, Format
from .._generated.options import ActivationLayerInfo
from .._values.data_types import FORMAT_CHANNELS, Array
from . import rule
from .call import Call
from .vision_filters import S16, U8, as_plane, check_planes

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
    # ACL reads the sums as unsigned.
    call.check_values(output, lambda sums: "must hold no negative sum" if sums.min() < 0 else None)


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
    call.native(output=as_plane(output))


@rule("EqualizeHistogram")
def equalize_histogram(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, U8)
    call.max_rank(2, input)
    call.output(output, input.shape, like=input)
    call.roles.renew_each_run()  # ACL never clears its histogram


@rule("MeanStdDev")
def mean_and_deviation(call: Call, input: Operand, mean: Operand, stddev: Operand | None) -> None:
    call.types(input, U8)
    call.max_rank(2, input)
    for output in (mean, stddev):
        call.output(output, (1,), like=input, types=[DataType.F32])
    call.native(stddev=None)
    if stddev is None:
        return
    # ACL's E[x^2] - E[x]^2 in F32 cancels on a flat image, even to NaN, so the mean is taken off first.
    real, centred = (call.temporary(input, data_type=DataType.F32, format=Format.UNKNOWN) for _ in range(2))
    call.layer("Cast", input, real, enums.ConvertPolicy.SATURATE)
    call.layer("ArithmeticSubtraction", real, mean.view(shape=(1,)), centred, enums.ConvertPolicy.SATURATE)
    rows = call.temporary(real, shape=(1, input.dim(1)))
    total, variance = (call.temporary(real, shape=(1,)) for _ in range(2))
    call.layer("ReductionOperation", centred, rows, 0, enums.ReductionOperation.SUM_SQUARE)
    call.layer("ReductionOperation", rows.view(shape=(rows.count,)), total, 0, enums.ReductionOperation.SUM)
    call.layer(
        "ActivationLayer", total, variance, ActivationLayerInfo(ActivationFunction.LINEAR, 1 / input.count)
    )
    call.layer("ActivationLayer", variance, stddev, ActivationLayerInfo(ActivationFunction.SQRT))


def _has_no_extremes(values: Array) -> str | None:
    """A NaN makes ACL lose other values, and its search starts from finite ones."""
    low, high = values.min(), values.max()
    return None if low < np.inf and high > -np.inf else "must have no NaN, and not be one infinity throughout"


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
    if is_float:
        call.check_values(input, _has_no_extremes)


def _as_image(operand: Operand, shape: tuple[int, ...], image_format: Format) -> Operand:
    return operand.view(shape=shape, channels=FORMAT_CHANNELS.get(image_format.name, 1), format=image_format)


def _check_width(call: Call, image: Operand, image_format: Format) -> None:
    is_whole = "422" not in image_format.name or image.dim(0) % 2 == 0
    call.require(is_whole, image, f"must have an even width for {image_format.name}")


def _colour_input(call: Call, input: Operand) -> Operand:
    """A plain array whose last NumPy axis has 3 or 4 items is RGB or RGBA."""
    call.types(input, U8)
    channels, shape = input.spec.channels, input.shape
    if channels == 1:
        channels, shape = shape[0], shape[1:] or (1,)
    image_format = input.spec.format if input.spec.format.name in FORMAT_CHANNELS else None
    image_format = image_format or _BY_CHANNEL_COUNT.get(channels, Format.UNKNOWN)
    call.require(
        image_format.name in _CHANNELS,
        input,
        f"must have the Format {' or '.join(_CHANNELS)}, or 3 or 4 channels on NumPy's last axis",
    )
    image = _as_image(input, shape, image_format)
    _check_width(call, image, image_format)
    return image


def _colour_output(call: Call, output: Operand, like: Operand, default: Format) -> Operand:
    """An image of the size of `like`. One with no Format is told by its shape, or else gets `default`."""
    spec = output.spec
    if spec.format.name in FORMAT_CHANNELS or spec.channels > 1:
        image_format = spec.format if spec.format.name in FORMAT_CHANNELS else None
        image_format = image_format or _BY_CHANNEL_COUNT.get(spec.channels, Format.UNKNOWN)
        shape = like.shape
    else:
        unsized = Format.U8 if spec.format is Format.U8 else default
        image_format = _BY_CHANNEL_COUNT.get(output.count // like.count, default) if spec.shape else unsized
        channels = FORMAT_CHANNELS.get(image_format.name, 1)
        shape = (channels, *like.shape) if channels > 1 else like.shape
    call.require(
        image_format is not Format.UNKNOWN,
        output,
        "must say what to make: init it with TensorInfo(format), or give it the shape of the result",
    )
    call.output(output, shape, like=like, types=[U8], channels=spec.channels)
    return _as_image(output, like.shape, image_format)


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
    call.native(input=source, output=target)


def _plane_shape(image: Operand, channel: str) -> tuple[int, ...]:
    return (image.dim(0) // (2 if channel in "UV" else 1), *image.shape[1:])


@rule("ChannelExtract", channels=True)
def channel_extract(call: Call, input: Operand, channel: Enum, output: Operand) -> None:
    image = _colour_input(call, input)
    names = list(_CHANNELS[image.spec.format.name])
    call.require(channel.name in names, "channel", f"must be {' or '.join(names)} for {image}")
    call.output(output, _plane_shape(image, channel.name), like=input)
    call.native(input=image, output=output.view(format=Format.U8))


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
    call.native(
        output=image, **{f"plane{at}": plane.view(format=Format.U8) for at, plane in enumerate(planes)}
    )
