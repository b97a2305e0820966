"""What the convolutions share: the sliding window, the checks on weights, and fused activations."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, DataLayout, DataType, DimensionRoundingType
from .._generated.options import ActivationLayerInfo, PadStrideInfo, Size2D
from .._values.data_types import STORAGE
from .._values.scalars import PixelValue
from ._common import QUANTIZED_8, check_activation, check_image, floats
from .call import Call

_MAX_STEP = 2**15 - 1  # ACL multiplies strides and dilations in 32 bits


class Axis(NamedTuple):
    """A kernel that slides along one axis of an image."""

    size: int
    kernel: int
    stride: int
    before: int
    after: int
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def positions(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    def check_steps(self, call: Call) -> None:
        for name, step in (("stride", self.stride), ("dilation", self.dilation)):
            call.require(1 <= step <= _MAX_STEP, f"each {name}", f"must be from 1 to {_MAX_STEP}, not {step}")
        padding = max(self.before, self.after)
        call.require(padding <= _MAX_STEP, "the padding", f"must be at most {_MAX_STEP}, not {padding}")

    def checked(self, call: Call, image: Operand, rounding: DimensionRoundingType) -> Axis:
        """Rounding up becomes more padding at the end, as several kernels would read past the image."""
        self.check_steps(call)
        call.require(
            self.span <= self.padded,
            image,
            f"is smaller than the kernel, which spans {self.span} of {self.padded} padded elements; "
            f"pad it more",
        )
        rounds_up = rounding is DimensionRoundingType.CEIL
        return self._replace(after=self.after + rounds_up * ((self.span - self.padded) % self.stride))


class Window(NamedTuple):
    x: Axis
    y: Axis

    @classmethod
    def of(
        cls, image: Operand, kernel: tuple[int, int], info: PadStrideInfo, dilation: Size2D | None = None
    ) -> Window:
        strides, gaps = info.stride(), (1, 1) if dilation is None else (dilation.width, dilation.height)
        return cls(
            Axis(image.dim("W"), kernel[0], strides[0], info.pad_left(), info.pad_right(), gaps[0]),
            Axis(image.dim("H"), kernel[1], strides[1], info.pad_top(), info.pad_bottom(), gaps[1]),
        )

    def checked(self, call: Call, image: Operand, info: PadStrideInfo) -> Window:
        return Window(*(axis.checked(call, image, info.round()) for axis in self))

    @property
    def info(self) -> PadStrideInfo:
        x, y = self
        padding = x.before, x.after, y.before, y.after
        return PadStrideInfo(x.stride, y.stride, *padding, DimensionRoundingType.FLOOR)

    @property
    def is_padded(self) -> bool:
        return any(axis.before or axis.after for axis in self)

    @property
    def positions(self) -> int:
        return self.x.positions * self.y.positions

    def output_shape(self, image: Operand, channels: int) -> tuple[int, ...]:
        return image.resized(C=channels, W=self.x.positions, H=self.y.positions)

    def pad(self, call: Call, image: Operand) -> tuple[Operand, Window]:
        """Adds the padding in a step of its own. Returns the padded image, and the window over that."""
        padded = call.temporary(image, shape=image.resized(W=self.x.padded, H=self.y.padded))
        padding = [(0, 0)] * (image.layout is DataLayout.NHWC) + [(axis.before, axis.after) for axis in self]
        call.layer("PadLayer", image, padded, padding, PixelValue(0.0, image.data_type, image.quantization))
        return padded, Window(*(axis._replace(size=axis.padded, before=0, after=0) for axis in self))


def kernel_of(weights: Operand) -> tuple[int, int]:
    return weights.dim("W"), weights.dim("H")


def crop(whole: Operand, like: Operand, left: int = 0, top: int = 0) -> Operand:
    """The part of an image that has the shape of `like`."""
    start = (0, left, top) if whole.layout is DataLayout.NHWC else (left, top)
    return whole.part([like.dim(axis) for axis in range(whole.rank)], start[: whole.rank])


def check_zero_point(call: Call, operand: Operand) -> None:
    """Padding and clamping need a stored value that means 0."""
    if operand.is_quantized:
        limits = np.iinfo(STORAGE[operand.data_type])
        fits = limits.min <= operand.quantization.uniform().offset <= limits.max
        call.require(fits, operand, f"needs an offset from {limits.min} to {limits.max}")


def declare(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    shape: tuple[int, ...],
    filters: int,
) -> None:
    """Checks the types, the bias and the quantization, and declares an output of `shape`."""
    call.types(input, *floats(call), *QUANTIZED_8)
    if input.is_quantized:
        # Older releases accept signed weights for an unsigned input too, but read them as unsigned.
        signed = [DataType.QASYMM8_SIGNED] * (call.version >= (24, 11))
        call.types(weights, input.data_type, *signed, DataType.QSYMM8_PER_CHANNEL)
    else:
        call.same_type(input, weights)
    if weights.data_type is DataType.QSYMM8_PER_CHANNEL:
        scales = len(weights.quantization.scale())
        call.require(scales == filters, weights, f"needs {filters} scales, one for each output channel")
    call.types(bias, DataType.S32 if input.is_quantized else input.data_type)
    call.shape(bias, (filters,))
    call.output(output, shape, like=input, layout=input.layout)
    for operand in (input, weights, output):
        check_zero_point(call, operand)
    if input.is_quantized:
        _check_gains(call, gains(input, weights, output), weights.count // filters, output)


def gains(input: Operand, weights: Operand, output: Operand) -> list[float]:
    """The factors that take sums of stored values to the output's steps, one for each of the
    weights' scales.
    """
    ratio = input.quantization.uniform().scale / output.quantization.uniform().scale
    return [ratio * scale for scale in weights.quantization.scale()]


def largest_gain(input: Operand, weights: Operand, output: Operand) -> float:
    return max(gains(input, weights, output))


def _check_gains(call: Call, factors: list[float], terms: int, output: Operand) -> None:
    largest = max(factors)
    call.require(
        largest < 1 or 2 * largest * terms * 255**2 < 2**31,
        output,
        f"has so small a scale that the sums, times {largest:.3g}, could overflow 32 bits; use a larger one",
    )
    # Under 2^-31, no sum reaches one step, so 0 is right.
    call.require(
        call.version >= (21, 0) or not any(2**-31 < factor < 1.0001e-5 for factor in factors),
        output,
        "has a scale over 100,000 times the input's times the weights', and this release would take the "
        "sums for 0; quantize the weights with a larger scale",
    )


def check_gemm_gain(call: Call, input: Operand, weights: Operand, output: Operand) -> None:
    """20.08 refuses this too, but speaks of reinterpreting a tensor as 3D."""
    if (
        call.backend == "NE"
        and call.version < (21, 0)
        and input.is_quantized
        and input.layout is DataLayout.NHWC
    ):
        call.require(
            largest_gain(input, weights, output) <= 1,
            output,
            "needs a scale of at least the input's times the weights' on this release; raise it, or use NCHW",
        )


def check_filters(call: Call, input: Operand, weights: Operand, groups: int = 1) -> None:
    check_image(call, input, weights)
    call.require(groups >= 1, "num_groups", "must be at least 1")
    call.require(
        groups == 1 or call.backend != "NE",
        "num_groups",
        "must be 1 on the CPU; use NEDepthwiseConvolutionLayer, or one layer for each group",
    )
    call.require(
        weights.dim("C") * groups == input.dim("C"),
        weights,
        f"has {weights.dim('C')} input channels for each of {groups} group(s), which does not match {input}",
    )
    call.require(not weights.dim("N") % groups, weights, f"needs a number of filters divisible by {groups}")


def convolve(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    info: PadStrideInfo,
    dilation: Size2D | None = None,
    groups: int = 1,
) -> Window:
    """Declares an ordinary 2-D convolution."""
    check_filters(call, input, weights, groups)
    window = Window.of(input, kernel_of(weights), info, dilation).checked(call, input, info)
    filters = weights.dim("N")
    declare(call, input, weights, bias, output, window.output_shape(input, filters), filters)
    check_gemm_gain(call, input, weights, output)
    return window


@contextlib.contextmanager
def activated(call: Call, output: Operand, info: ActivationLayerInfo) -> Iterator[ActivationLayerInfo]:
    """Yields the activation to fuse. Any but a clamp follows as a step of its own, with that layer's rule."""
    check_activation(call, "act_info", info)
    function = info.activation() if info.enabled() else ActivationFunction.IDENTITY
    if function is ActivationFunction.IDENTITY:
        yield ActivationLayerInfo()
    elif function in (ActivationFunction.RELU, ActivationFunction.BOUNDED_RELU):
        yield ActivationLayerInfo(function, info.a())  # with a stray b, some kernels skip the activation
    elif function is ActivationFunction.LU_BOUNDED_RELU:
        yield info
    else:
        call.require(
            not output.is_quantized,
            "act_info",
            f"is {function.name}, which would get values already saturated to the output's range; "
            "on quantized tensors fuse only a RELU, bounded or not, and use an activation layer for the rest",
        )
        yield ActivationLayerInfo()
        call.layer("ActivationLayer", output, None, info)
