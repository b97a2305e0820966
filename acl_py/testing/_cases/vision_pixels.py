"""Computer vision: functions of single pixels, colours and statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

import acl_py

from ..._faults.problem import Data, Problem, expect, given, store
from ..._generated.enums import DataType, Format
from ..._values.data_types import Array
from .._draw import Draw
from . import case

U8, S16 = DataType.U8, DataType.S16
# Format -> the channel of each byte, over the shortest stretch that repeats.
_BYTES = {"RGB888": "RGB", "RGBA8888": "RGBA", "YUYV422": "YUYV", "UYVY422": "UYVY"}
_LUMA = np.array([0.2126, 0.7152, 0.0722])  # BT.709


def member(enumeration: str, name: str) -> Any:
    """Later releases lack most of these enumerations."""
    return getattr(acl_py, enumeration)[name]


def picture_shape(draw: Draw, max_rank: int = 4) -> tuple[int, ...]:
    batch = draw.shape(1, max_rank - 1 + 2 * (draw.wild and max_rank > 2))[:-1]
    return (*batch, draw.choice([11, 5, 2, 1, 12]), draw.width())


def picture(draw: Draw, data_type: DataType = U8, max_rank: int = 4) -> Data:
    """Noise. Now and then it has the type's extremes alone, for the largest sums and differences."""
    noise = draw.tensor(picture_shape(draw, max_rank), data_type)
    if draw.integer(0, 3) or data_type is DataType.F32:
        return noise
    return given(np.where(noise.stored % 2, np.inf, -np.inf), data_type)


@case("AbsoluteDifference", first=(U8, S16), second=(U8, S16))
def absolute_difference(draw: Draw, first: DataType, second: DataType) -> Problem:
    a = picture(draw, first)
    b = draw.tensor(a.stored.shape, second)
    return Problem(a, b, expect(abs(a.real - b.real), like=a if first is S16 else b))


def _accumulator(start: Data, result: Array, **fields: Any) -> Data:
    return Data(start.data_type, start.stored, store(result, start.data_type), **fields)


@case("Accumulate", low=(-32768, 32500))
def accumulate(draw: Draw, low: int) -> Problem:
    x = picture(draw)
    sums = draw.tensor(x.stored.shape, S16, low)
    return Problem(x, _accumulator(sums, sums.real + x.real))


@case("AccumulateSquared", shift=(0, 1, 7, 15))
def accumulate_squared(draw: Draw, shift: int) -> Problem:
    x = picture(draw)
    sums = draw.tensor(x.stored.shape, S16, draw.choice([0, 0], wild=[-5000]))
    return Problem(x, shift, _accumulator(sums, sums.real + (x.real**2 >> shift)))


@case("AccumulateWeighted", alpha=(0.0, 0.25, 0.3, 1.0))
def accumulate_weighted(draw: Draw, alpha: float) -> Problem:
    x = picture(draw)
    start = draw.tensor(x.stored.shape, U8)
    blend = np.floor((1 - alpha) * start.real + alpha * x.real)
    use_fp16 = [draw.flag()] * (draw.backend == "NE")
    # ACL truncates an F32 sum, which is exact only for quarters.
    return Problem(x, alpha, _accumulator(start, blend, atol=int(alpha * 4 % 1 != 0)), *use_fp16)


def _vectors(draw: Draw, reach: int) -> tuple[Data, Data]:
    shape = picture_shape(draw)
    return draw.tensor(shape, S16, -reach, reach - 1), draw.tensor(shape, S16, -reach, reach - 1)


@case("Magnitude", norm=("L1NORM", "L2NORM"), reach=(3, 32768))
def magnitude(draw: Draw, norm: str, reach: int) -> Problem:
    x, y = _vectors(draw, reach)
    length = abs(x.real) + abs(y.real) if norm == "L1NORM" else np.hypot(x.real, y.real)
    estimated = norm == "L2NORM" and reach > 3  # the root may fall on the other side of a half
    return Problem(x, y, expect(length, like=x, atol=int(estimated)), member("MagnitudeType", norm))


def expect_phase(x: Array, y: Array, phase_type: str, like: Data) -> Data:
    """ACL's arctangent is a polynomial, so the result may be a step off, also across the wrap to 0."""
    turn, period = (256, 256) if phase_type == "SIGNED" else (360, 180)
    angle = np.arctan2(y, x) / (2 * np.pi) * turn % period
    is_clear = (angle < period - 1) & ((angle > 1) | ((x >= 0) & (y >= 0)))
    return expect(angle, like=like, data_type=U8, atol=1, defined=is_clear)


@case("Phase", phase_type=("SIGNED", "UNSIGNED"), reach=(3, 32768))
def phase(draw: Draw, phase_type: str, reach: int) -> Problem:
    x, y = _vectors(draw, reach)
    return Problem(x, y, expect_phase(x.real, y.real, phase_type, like=x), member("PhaseType", phase_type))


@case("Threshold", kind=("BINARY", "RANGE"), form=("arguments", "info"))
def threshold(draw: Draw, kind: str, form: str) -> Problem:
    x = picture(draw)
    low, false, true, high = (draw.integer(*span) for span in ((0, 160), (0, 255), (0, 255), (140, 255)))
    passes = x.real > low if kind == "BINARY" else (low <= x.real) & (x.real <= high)
    options = [low, false, true, member("ThresholdType", kind), high]
    if form == "info":
        options = [getattr(acl_py, "ThresholdKernelInfo")(*options)]  # noqa: B009  (later releases lack it)
    return Problem(x, expect(np.where(passes, true, false), like=x), *options)


@case("IntegralImage", max_rank=(2, 4))
def integral(draw: Draw, max_rank: int) -> Problem:
    x = picture(draw, max_rank=max_rank)
    return Problem(x, expect(x.real.cumsum(-1).cumsum(-2), like=x, data_type=DataType.U32))


def _band(draw: Draw, spread: int) -> Data:
    """Grey levels within `spread` of each other, somewhere else on each run."""
    low = int(draw.numbers.integers(0, 256 - spread))
    return draw.tensor(picture_shape(draw, 2), U8, low, low + spread)


@case("EqualizeHistogram", spread=(0, 1, 40, 255))
def equalize(draw: Draw, spread: int) -> Problem:
    x = _band(draw, spread)
    at_most = np.searchsorted(np.sort(x.real, None), x.real, "right")
    above_darkest = at_most - at_most.min()
    levels = 255 * above_darkest / above_darkest.max() if above_darkest.any() else x.real
    return Problem(x, expect(levels, like=x, atol=int((abs(levels % 1 - 0.5) < 1e-4).any())))  # a tie in F32


@case("MeanStdDev", spread=(0, 1, 255), wanted=("both", "mean"))
def mean_and_deviation(draw: Draw, spread: int, wanted: str) -> Problem:
    x = _band(draw, spread)
    mean, deviation = (expect(one, like=x, data_type=DataType.F32) for one in (x.real.mean(), x.real.std()))
    return Problem(x, mean, deviation if wanted == "both" else None)


@case("MinMaxLocation", data_type=(U8, S16, DataType.F32), counted=("min and max", "min", "max", "none"))
def extremes(draw: Draw, data_type: DataType, counted: str) -> Problem:
    x = picture(draw, data_type, max_rank=2)
    found, kind = (
        {"min": x.real.min(), "max": x.real.max()},
        x.data_type if x.real.dtype.kind == "f" else DataType.S32,
    )
    counts = [
        expect((x.real == value).sum(), like=x, data_type=DataType.U32) if name in counted else None
        for name, value in found.items()
    ]
    return Problem(
        x, *(expect(value, like=x, data_type=kind, rtol=0, atol=0) for value in found.values()), *counts
    )


def _planes(draw: Draw, name: str) -> dict[str, Data]:
    """The channels of a random image. U and V have one sample for each two pixels."""
    *outer, width = picture_shape(draw, 3)
    widths = {"Y": 2 * width, "U": width, "V": width} if "422" in name else dict.fromkeys(_BYTES[name], width)
    return {channel: draw.tensor((*outer, size), U8) for channel, size in widths.items()}


def _interleaved(planes: dict[str, Data], name: str) -> Array:
    if "422" not in name:
        return np.stack([plane.stored for plane in planes.values()], -1)
    luma = planes["Y"].stored
    chroma = np.stack([planes["U"].stored, planes["V"].stored], -1).reshape(luma.shape)
    return np.stack([luma, chroma] if _BYTES[name][0] == "Y" else [chroma, luma], -1)


def _tag(draw: Draw, name: str) -> Format:
    """RGB and RGBA need no Format."""
    return Format[name] if "422" in name or draw.flag() else Format.UNKNOWN


@case("ChannelCombine", name=list(_BYTES))
def combine(draw: Draw, name: str) -> Problem:
    planes = _planes(draw, name)
    output = Data(U8, expected=_interleaved(planes, name), format=_tag(draw, name))
    return Problem(*planes.values(), *[None] * (4 - len(planes)), output)


@case("ChannelExtract", name=list(_BYTES), index=(0, 1, -1))
def extract(draw: Draw, name: str, index: int) -> Problem:
    planes = _planes(draw, name)
    channel = list(planes)[index]
    image = given(_interleaved(planes, name), U8, format=_tag(draw, name))
    return Problem(image, member("Channel", channel), Data(U8, expected=planes[channel].stored))


@case(
    "ColorConvert",
    route=[
        *("RGB888 to RGBA8888", "RGB888 to U8", "RGBA8888 to RGB888"),
        *(f"{source} to {target}" for source in ("YUYV422", "UYVY422") for target in ("RGB888", "RGBA8888")),
    ],
)
def convert(draw: Draw, route: str) -> Problem:
    source, target = route.split(" to ")
    planes = _planes(draw, source)
    if "422" in source:
        luma = planes["Y"].real
        u, v = (np.repeat(planes[channel].real - 128, 2, -1) for channel in "UV")
        red, blue = luma + 2 * (1 - _LUMA[0]) * v, luma + 2 * (1 - _LUMA[2]) * u
        rgb = np.stack([red, (luma - _LUMA[0] * red - _LUMA[2] * blue) / _LUMA[1], blue], -1)
    else:
        rgb = np.stack([planes[channel].real for channel in "RGB"], -1)
    opaque = np.concatenate([rgb, np.full_like(rgb[..., :1], 255)], -1)
    result = {"RGB888": rgb, "RGBA8888": opaque, "U8": rgb @ _LUMA}[target]
    image, tag = given(_interleaved(planes, source), U8, format=_tag(draw, source)), _tag(draw, target)
    is_computed = result.dtype.kind == "f"  # ACL truncates an F32 sum
    output = expect(
        np.floor(result), like=image, format=tag, atol=int(is_computed), inferable=tag is not Format.UNKNOWN
    )
    return Problem(image, output)
