"""What the convolutions share: a kernel's sweep over an image, and the checks on weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataType, DimensionRoundingType
from .._generated.options import PadStrideInfo, Size2D, WeightsInfo
from .._values.data_types import STORAGE
from .._values.sliding import Slide
from ._blocked import check_weights_type, fixed_format_of
from ._common import QUANTIZED_8, check_image, floats
from .call import Call

_MAX_STEP = 2**15 - 1  # ACL multiplies strides and dilations in 32 bits


class Sweep(NamedTuple):
    """How a kernel slides across an image, and down it."""

    x: Slide
    y: Slide

    @classmethod
    def of(
        cls, image: Operand, kernel: tuple[int, int], info: PadStrideInfo, dilation: Size2D | None = None
    ) -> Sweep:
        strides, gaps = info.stride(), (1, 1) if dilation is None else (dilation.width, dilation.height)
        up = info.round() is DimensionRoundingType.CEIL
        return cls(
            Slide(image.dim("W"), kernel[0], strides[0], info.pad_left(), info.pad_right(), gaps[0], up),
            Slide(image.dim("H"), kernel[1], strides[1], info.pad_top(), info.pad_bottom(), gaps[1], up),
        )

    @property
    def info(self) -> PadStrideInfo:
        """One that rounds down to the same positions."""
        x, y = self.x.floored, self.y.floored
        padding = x.before, x.after, y.before, y.after
        return PadStrideInfo(x.stride, y.stride, *padding, DimensionRoundingType.FLOOR)

    @property
    def is_padded(self) -> bool:
        return any(slide.before or slide.after for slide in self)

    @property
    def positions(self) -> int:
        return self.x.positions * self.y.positions

    def output_shape(self, image: Operand, channels: int) -> tuple[int, ...]:
        return image.resized(C=channels, W=self.x.positions, H=self.y.positions)


def kernel_of(weights: Operand) -> tuple[int, int]:
    return weights.dim("W"), weights.dim("H")


def check_steps(call: Call, *slides: Slide) -> None:
    for slide in slides:
        for name, step in (("stride", slide.stride), ("dilation", slide.dilation)):
            call.require(1 <= step <= _MAX_STEP, f"each {name}", f"must be from 1 to {_MAX_STEP}, not {step}")
        padding = max(slide.before, slide.after)
        call.require(padding <= _MAX_STEP, "the padding", f"must be at most {_MAX_STEP}, not {padding}")


def check_slides(call: Call, image: Operand, *slides: Slide) -> None:
    check_steps(call, *slides)
    for slide in slides:
        call.require(
            slide.span <= slide.padded,
            image,
            f"is smaller than the kernel, which spans {slide.span} of {slide.padded} padded elements; "
            f"pad it more",
        )


def check_zero_point(call: Call, operand: Operand) -> None:
    """Padding and clamping need a stored value that means 0."""
    if operand.is_quantized:
        limits = np.iinfo(STORAGE[operand.data_type])
        fits = limits.min <= operand.quantization.uniform().offset <= limits.max
        call.require(fits, operand, f"needs an offset from {limits.min} to {limits.max}")


def check_weights_info(call: Call, info: WeightsInfo | None, weights: Operand) -> None:
    if info is None:
        return
    call.require(
        not (info.are_reshaped() or info.retain_internal_weights()),
        "weights_info",
        "must not ask for reshaped or retained weights; pass WeightsInfo() and plain weights",
    )
    call.require(
        weights.spec.blocking or not fixed_format_of(info),
        "weights_info",
        "can ask for fixed-format weights only in NEGEMMConvolutionLayer or CpuGemmConv2d",
    )


def declare_sums(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    shape: tuple[int, ...],
    filters: int,
) -> None:
    """Checks the types, the bias and the quantization, and declares an output of `shape`."""
    call.types(input, *floats(call), *QUANTIZED_8)
    if input.is_quantized:
        call.types(weights, input.data_type, DataType.QASYMM8_SIGNED, DataType.QSYMM8_PER_CHANNEL)
    else:
        check_weights_type(call, input, weights)
    if weights.data_type is DataType.QSYMM8_PER_CHANNEL:
        scales = len(weights.quantization.scale())
        call.require(scales == filters, weights, f"needs {filters} scales, one for each output channel")
    call.types(biases, DataType.S32 if input.is_quantized else input.data_type)
    call.shape(biases, (filters,))
    call.output(output, shape, like=input, layout=input.layout)
    for operand in (input, weights, output):
        check_zero_point(call, operand)


def check_filters(call: Call, input: Operand, weights: Operand, groups: int = 1) -> None:
    check_image(call, input, weights)
    call.require(groups >= 1, "num_groups", "must be at least 1")
    call.require(
        groups == 1 or call.backend != "NE",
        "num_groups",
        "must be 1 on the CPU; use NEDepthwiseConvolutionLayer, or one layer for each group",
    )
    if (channels := weights.dim("C")) * groups != input.dim("C"):  # the text takes time to make
        problem = f"has {channels} input channels for each of {groups} group(s), which does not match {input}"
        call.require(False, weights, problem)
    call.require(not weights.dim("N") % groups, weights, f"needs a number of filters divisible by {groups}")


def convolve(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    info: PadStrideInfo,
    dilation: Size2D | None = None,
    groups: int = 1,
) -> Sweep:
    """Declares an ordinary 2-D convolution."""
    check_filters(call, input, weights, groups)
    sweep, filters = Sweep.of(input, kernel_of(weights), info, dilation), weights.dim("N")
    check_slides(call, input, *sweep)
    declare_sums(call, input, weights, biases, output, sweep.output_shape(input, filters), filters)
    return sweep
