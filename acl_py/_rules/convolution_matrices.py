"""Layers that lay out images and weights for a convolution by matrix product."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import PadStrideInfo, Size2D
from .._values.blocking import rounded_up
from . import rule
from ._common import MOVABLE, QUANTIZED_8, check_image, floats
from ._convolution import Sweep, check_slides, check_zero_point
from .call import Call

if TYPE_CHECKING:
    from .._generated.enums import WeightFormat


@rule("Im2Col")
def im2col(
    call: Call,
    input: Operand,
    output: Operand,
    kernel_dims: Size2D,
    conv_info: PadStrideInfo,
    has_bias: bool,
    dilation: Size2D,
    num_groups: int,
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    check_image(call, input)
    check_zero_point(call, input)
    kernel = kernel_dims.width, kernel_dims.height
    call.require(all(kernel), "kernel_dims", "must be at least 1 by 1")
    call.require(num_groups == 1, "num_groups", "must be 1")
    call.require(not (has_bias and input.is_quantized), "has_bias", "must be false for a quantized input")
    sweep = Sweep.of(input, kernel, conv_info, dilation)
    check_slides(call, input, *sweep)
    shape = (input.dim("C") * math.prod(kernel) + has_bias, sweep.positions, 1, input.dim("N"))
    call.output(output, shape[: max(input.rank, 2)], like=input, quantization=input.quantization)


@rule("Col2Im")
def col2im(call: Call, input: Operand, output: Operand, convolved_dims: Size2D) -> None:
    call.types(input, *MOVABLE)
    width, height, channels = convolved_dims.width, convolved_dims.height, input.dim(0)
    call.shape(input, (channels, width * height, 1, input.dim(3)))
    shape = (width, height, channels, *input.shape[3:])
    call.output(output, shape, like=input, layout=DataLayout.NCHW, quantization=input.quantization)


@rule("ConvolutionLayerReshapeWeights")
def reshape_weights(call: Call, weights: Operand, biases: Operand | None, output: Operand) -> None:
    call.types(weights, *floats(call), *QUANTIZED_8, DataType.QSYMM8_PER_CHANNEL)
    call.max_rank(4, weights)
    call.require(biases is None or not weights.is_quantized, "biases", "must be None for quantized weights")
    call.same_type(weights, biases)
    filters = weights.dim(3)
    call.shape(biases, (filters,))
    shape = (filters, weights.count // filters + (biases is not None))
    call.output(output, shape, like=weights, quantization=weights.quantization)


@rule("ReorderLayer")
def reorder(
    call: Call, input: Operand, output: Operand, input_wf: WeightFormat, output_wf: WeightFormat
) -> None:
    call.types(input, DataType.F32)
    call.require(input_wf.name == "OHWI", "input_wf", "must be OHWI")
    call.require(output_wf.name in ("OHWIo4", "OHWIo8"), "output_wf", "must be OHWIo4 or OHWIo8")
    rank, block = reordered_rank(input), int(output_wf.name[-1])
    call.max_rank(4, input)
    *rest, length, filters = map(input.dim, range(rank))
    if output.data_type is DataType.BFLOAT16:  # the format is then OHWIo4i4_bf16 or OHWIo8i4_bf16
        length = rounded_up(length, 4)
    shape = (*rest, length, rounded_up(filters, block))
    call.output(output, shape, like=input, types=(DataType.F32, DataType.BFLOAT16))


def reordered_rank(input: Operand) -> int:
    """A matrix of (x, k), or (1, 1, x, k), in ACL's order."""
    is_tall = input.rank == 4 and input.dim(0) * input.dim(1) == 1
    return 4 if is_tall or input.used_rank > 2 else 2
