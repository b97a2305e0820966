"""Random convolutions, and their definition in NumPy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._faults.problem import Data, expect, given, store
from ..._generated.enums import DataLayout, DataType, DimensionRoundingType
from ..._generated.options import ActivationLayerInfo, CPUInfo, PadStrideInfo, Size2D
from ..._values.data_types import QUANTIZED, Array
from ..._values.scalars import QuantizationInfo
from ..._values.sliding import Slide
from .._draw import Draw
from ._common import activation, in_layout

# Name -> the types of the input and of the weights.
TYPES = {
    "F32": (DataType.F32, DataType.F32),
    "F16": (DataType.F16, DataType.F16),
    "QASYMM8": (DataType.QASYMM8, DataType.QASYMM8),
    "QASYMM8_SIGNED": (DataType.QASYMM8_SIGNED, DataType.QASYMM8_SIGNED),
    "QASYMM8_PER_CHANNEL": (DataType.QASYMM8, DataType.QSYMM8_PER_CHANNEL),
    "SIGNED_PER_CHANNEL": (DataType.QASYMM8_SIGNED, DataType.QSYMM8_PER_CHANNEL),
}


def slide(draw: Draw, kernel: int | None = None, *, dilates: bool = False, most: int = 8) -> Slide:
    kernel = kernel or draw.choice([1, 2, 3, 3, 5], wild=[1, 4, 7, 9])
    dilation = draw.choice([1, 1, 2], wild=[3]) if dilates else 1
    span = (kernel - 1) * dilation + 1
    before, after = (draw.choice([0, span // 2, (span - 1) // 2], wild=[1, span - 1, span + 1]) for _ in "ab")
    size = max(span - before - after, 1) + draw.integer(0, 1 if draw.hard == "long" else most)
    return Slide(size, kernel, draw.choice([1, 1, 2, 3], wild=[4]), before, after, dilation)


def regular(draw: Draw, width: int, height: int, stride: int = 1, dilation: int = 1) -> tuple[Slide, Slide]:
    """The same padding all round, or none: what networks use, and what ACL has special kernels for."""
    padded = draw.flag()

    def along(kernel: int) -> Slide:
        reach = (kernel - 1) * dilation
        size = 1 + (0 if padded else reach) + draw.integer(0, 2 if draw.hard == "long" else 10)
        return Slide(size, kernel, stride, padded * (reach // 2), padded * (reach - reach // 2), dilation)

    return along(height), along(width)


def rounding(draw: Draw) -> DimensionRoundingType:
    return DimensionRoundingType.FLOOR if draw.integer(0, 3) else DimensionRoundingType.CEIL


def pad_stride(
    y: Slide, x: Slide, round: DimensionRoundingType = DimensionRoundingType.FLOOR
) -> PadStrideInfo:
    return PadStrideInfo(x.stride, y.stride, x.before, x.after, y.before, y.after, round)


def dilation_of(y: Slide, x: Slide) -> Size2D:
    return Size2D(x.dilation, y.dilation)


def patches(images: Array, slides: Sequence[Slide], round: DimensionRoundingType) -> Array:
    """(N, C, *sizes) -> (N, C, *positions, *kernel), with zeros around the images."""
    padded = np.pad(images, [(0, 0), (0, 0), *((one.before, one.after + one.stride) for one in slides)])
    indices: list[Any] = [slice(None), slice(None)]
    for axis, one in enumerate(slides):
        room = (one.size + one.before + one.after - (one.kernel - 1) * one.dilation - 1) / one.stride
        count = 1 + (math.ceil(room) if round is DimensionRoundingType.CEIL else math.floor(room))
        index = np.add.outer(np.arange(count) * one.stride, np.arange(one.kernel) * one.dilation)
        others = [other for other in range(2 * len(slides)) if other % len(slides) != axis]
        indices.append(np.expand_dims(index, others))
    result: Array = padded[tuple(indices)]
    return result


def transposed(images: Array, filters: Array, y: Slide, x: Slide) -> Array:
    """Each input element adds a copy of the kernel to the output, and the padding is cropped off."""
    height, width = ((one.size - 1) * one.stride + one.kernel for one in (y, x))
    result = np.zeros((len(images), len(filters), height, width))
    for row, column in itertools.product(range(y.size), range(x.size)):
        top, left = row * y.stride, column * x.stride
        copy = np.einsum("nc,ockl->nokl", images[:, :, row, column], filters)
        result[:, :, top : top + y.kernel, left : left + x.kernel] += copy
    return result[:, :, y.before : height - y.after, x.before : width - x.after]


class Tensors:
    """A convolution's inputs, scaled so that each sum of products stays within a few units."""

    def __init__(self, draw: Draw, types: str, x: Data, shape: Sequence[int], filter_axis: int) -> None:
        self._draw, self.x, kind, count = draw, x, TYPES[types][1], shape[filter_axis]
        if types == "QASYMM8" and draw.wild and draw.flag():
            kind = DataType.QASYMM8_SIGNED  # some layers take this mix
        if kind is DataType.F16 and draw.hard == "extremes":  # so that the sums are normal F16 numbers too
            x.values = store(draw.numbers.uniform(-4, 4, x.stored.shape) * 10.0 ** draw.integer(-2, 2), kind)
        self._terms = math.prod(shape) // count
        reach = 1 / math.sqrt(self._terms)
        fields: dict[str, Any] = {"layout": x.layout, "channel_axis": filter_axis}
        if kind is DataType.QSYMM8_PER_CHANNEL:
            deadness = [draw.choice([0, 0, 2, 4, 6, 9]) if draw.hard else 0 for _ in range(count)]
            scales = [reach / 1280 * draw.integer(3, 13) / 10**power for power in deadness]
            self.weights = draw.tensor(shape, kind, quantization=QuantizationInfo(scales), **fields)
        elif kind in QUANTIZED:
            self.weights = draw.tensor(shape, kind, quantization=draw.quantization(kind, reach), **fields)
        else:
            bounds = (reach**2, 1.001 * reach**2) if draw.hard == "long" else (-reach, reach)
            self.weights = draw.tensor(shape, kind, *bounds, **fields)
        self.bias: Data | None = None
        self._offsets: Array = np.zeros(count)
        self._gain = self._drawn_gain() if kind in QUANTIZED else 0
        if self._gain >= 1 and (not draw.hard or draw.flag()):  # or else the results all saturate
            for data in (x, self.weights):
                nudges = draw.numbers.integers(-1, 2, data.stored.shape)
                data.values = store(data.quantization.uniform().offset + nudges, data.data_type)
        if draw.integer(0, 2) and kind in QUANTIZED:
            steps = x.quantization.uniform().scale * np.array(self.weights.quantization.scale())
            largest = steps.max() / self._gain * 40 if self._gain else 1
            self.bias = given(draw.numbers.uniform(-largest, largest, count) / steps, DataType.S32)
            self._offsets = self.bias.real * steps
        elif kind not in QUANTIZED and draw.integer(0, 2):
            self.bias = draw.tensor([count], kind, -1, 1)
            self._offsets = self.bias.real

    def _drawn_gain(self) -> float:
        """The largest factor by which the sums are requantized, or 0 to leave that to the output's range."""
        draw = self._draw
        if draw.hard == "scales":
            return 10 ** (draw.integer(-24, 12) / 2)
        if draw.hard in ("extremes", "long"):
            return 100 / (self._terms * 150**2)
        return draw.choice([0] * 10 + [1, 2.7], wild=[3e-6, 3e-10, 1e-11])

    def activation(self) -> tuple[ActivationLayerInfo, Callable[[Array], Array]]:
        """Draws one to fuse, or none."""
        clamps, others = [None, "RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU"], ["HARD_SWISH", "TANH"]
        return activation(self._draw, self._draw.choice([*clamps, *clamps, "LEAKY_RELU"], wild=others))

    def arguments(
        self,
        sums: Array,
        fused: tuple[ActivationLayerInfo, Callable[[Array], Array]] | None = None,
        atol: float | None = None,
        tile: int = 1,
    ) -> tuple[Data, Data, Data | None, Data]:
        """configure's first four. `sums` has its channels on axis 1. A NaN may spread over a `tile`."""
        x, draw = self.x, self._draw
        real = sums + self._offsets.reshape(-1, *[1] * (sums.ndim - 2))
        quantization = draw.quantization(x.data_type, draw.choice([4, 4, 2], wild=[0.002, 1e-6, 300]))
        if self._gain:
            step = x.quantization.uniform().scale * max(self.weights.quantization.scale())
            quantization = QuantizationInfo(step / self._gain, quantization.uniform().offset)
        if x.data_type not in QUANTIZED and draw.hard:
            largest = max(abs(one[np.isfinite(one)]).max(initial=0) for one in (x.real, real))
            atol = max((atol or 0) / 4, 1e-2 if x.data_type is DataType.F16 else 1e-4) * largest
        elif x.data_type is DataType.F16:
            atol = max(atol or 0, 0.04)  # the sums are kept in F16 too
        defined = np.isnan(real) | ~_near(~np.isfinite(real), tile - 1)
        if fused is not None:
            if x.data_type in QUANTIZED and "RELU" not in fused[0].activation().name.replace(
                "LEAKY_RELU", ""
            ):
                # As in ACL's reference, the function gets quantized sums. Each stage may be a step off.
                real = expect(real, like=x, quantization=quantization).real
                atol = 2 if fused[0].enabled() else None
            real = fused[1](real)
        real, defined = (
            in_layout(one, x.layout) if one.ndim == 4 else np.moveaxis(one, 1, -1) for one in (real, defined)
        )
        output = expect(
            real, like=x, quantization=quantization, atol=atol, defined=defined if tile > 1 else None
        )
        return x, self.weights, self.bias, output


def _near(marked: Array, distance: int) -> Array:
    """The pixels that are within `distance` of a marked one, across and down."""
    for axis in (-1, -2):
        places = np.arange(marked.shape[axis])
        close = abs(np.subtract.outer(places, places)) <= distance
        marked = np.moveaxis(np.moveaxis(marked, axis, -1) @ close, -1, axis)
    return marked


def summed_channels(draw: Draw, usual: int, *slides: Slide) -> int:
    """For a "long" problem, enough to make sums of tens of thousands of products."""
    return draw.length(
        usual, (9_000 if draw.family.startswith("FFT") else 70_000) // math.prod(one.kernel for one in slides)
    )


def fast_math_tolerance(data_type: DataType, fast_math: bool) -> float | None:
    """Fast math allows products in BF16, which has 8 bits."""
    cpu = CPUInfo()
    in_bf16 = fast_math and data_type is DataType.F32 and hasattr(cpu, "has_bf16") and cpu.has_bf16()
    return 0.05 if in_bf16 else None


def shape_in(layout: DataLayout, *nchw: int) -> tuple[int, ...]:
    return nchw if layout is DataLayout.NCHW else (*nchw[:-3], *nchw[-2:], nchw[-3])
