"""Convolutions. Weights are OIHW whatever the layout of the image."""

from __future__ import annotations

from collections.abc import Iterator

from .._generated.enums import DataLayout, DataType, DimensionRoundingType
from .._generated.options import PadStrideInfo, Size2D
from .._graph.value import OUT, Value, compute, permuted, reshaped, retyped
from .._values.dimensions import as_integer
from .._values.scalars import QuantizationInfo
from ._common import (
    LARGEST,
    Pair,
    along,
    as_nhwc,
    pair,
    require,
    require_floats,
    require_shape,
    result_for,
    sliced,
)
from ._eager import Data, op
from ._quantization import weight_and_bias
from ._shape import concatenate, pad_axis

NHWC = DataLayout.NHWC
Sides = list[tuple[int, int]]  # (before, after), for the height and for the width


def pad_stride(stride: tuple[int, int], sides: Sides) -> PadStrideInfo:
    return PadStrideInfo(stride[1], stride[0], *sides[1], *sides[0], DimensionRoundingType.FLOOR)


def _groups(
    x: Value, weight: Value, bias: Value | None, count: int
) -> Iterator[tuple[Value, Value, Value | None]]:
    def part(whole: Value, axis: int, index: int) -> Value:
        size = whole.shape[axis] // count
        if whole.element.data_type is not DataType.QSYMM8_PER_CHANNEL:
            return sliced(whole, axis, index * size, size)
        scales = QuantizationInfo(whole.element.quantization.scale()[index * size : (index + 1) * size])
        return retyped(part(retyped(whole, DataType.S8), axis, index), DataType.QSYMM8_PER_CHANNEL, scales)

    if count == 1:
        yield x, weight, bias
        return
    for index in range(count):
        yield part(x, 3, index), part(weight, 0, index), None if bias is None else part(bias, 0, index)


@op("input", "weight", "bias")
def conv2d(
    input: Data,
    weight: Data,
    bias: Data = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    scale: float | None = None,
    zero_point: int = 0,
) -> Data:
    """Cross-correlates with `weight`, of shape (outputs, inputs / groups, height, width).

    `padding` may be "valid" or "same". A quantized input needs the scale and zero_point of the result.
    """
    x, restore = as_nhwc(input, layout)
    strides, gaps = pair(stride, "stride"), pair(dilation, "dilation")
    groups = as_integer(groups, 1, LARGEST, "groups")
    channels = x.shape[3]
    require(
        weight.ndim == 4 and weight.shape[1] * groups == channels and weight.shape[0] % groups == 0,
        f"{channels} input channels in {groups} group(s) need a weight of shape "
        f"(a multiple of {groups}, {channels / groups:g}, height, width)",
    )
    require_shape("bias", bias, weight.shape[:1])
    reaches = [gap * (size - 1) for gap, size in zip(gaps, weight.shape[2:], strict=True)]
    if isinstance(padding, str):
        require(padding in ("same", "valid"), f"padding must be 'same', 'valid' or amounts, not {padding!r}")
        require(padding == "valid" or strides == (1, 1), "padding='same' needs a stride of 1")
        sides = [(reach // 2, reach - reach // 2) if padding == "same" else (0, 0) for reach in reaches]
    else:
        sides = [(amount, amount) for amount in pair(padding, "padding", 0)]
    require(
        all(x.shape[1 + axis] + sum(sides[axis]) > reaches[axis] for axis in (0, 1)),
        "the kernel is larger than the padded input",
    )
    weight, bias = weight_and_bias(x, weight, bias)
    result, info, spread = result_for(x, scale, zero_point), pad_stride(strides, sides), Size2D(*gaps[::-1])
    if groups == channels > 1:
        filters = permuted(weight, (1, 2, 3, 0))
        filters, multiplier = reshaped(filters, filters.shape[1:]), weight.shape[0] // channels
        arguments = (x, filters, bias, result, info, multiplier)
        return restore(compute("DepthwiseConvolutionLayer", *arguments, dilation=spread, layout=NHWC))
    parts = [
        compute(
            "ConvolutionLayer",
            image,
            permuted(w, (0, 2, 3, 1)),
            b,
            result,
            info,
            dilation=spread,
            layout=NHWC,
        )
        for image, w, b in _groups(x, weight, bias, groups)
    ]
    return restore(concatenate(parts, 3))


@op("input", "weight", "bias")
def conv_transpose2d(
    input: Data,
    weight: Data,
    bias: Data = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
    *,
    layout: str = "NCHW",
) -> Data:
    """The transpose of conv2d. `weight` has the shape (inputs, outputs / groups, height, width)."""
    x, restore = as_nhwc(input, layout)
    require_floats(x, weight, bias)
    strides, gaps = pair(stride, "stride"), pair(dilation, "dilation")
    groups = as_integer(groups, 1, LARGEST, "groups")
    crops, extras = pair(padding, "padding", 0), pair(output_padding, "output_padding", 0)
    require(
        weight.ndim == 4 and weight.shape[0] == x.shape[3] and x.shape[3] % groups == 0,
        f"weight must have the shape ({x.shape[3]}, outputs / groups, height, width), in {groups} "
        f"equal group(s)",
    )
    require_shape("bias", bias, (weight.shape[1] * groups,))
    sides = []
    for axis, (step, gap, crop, extra) in enumerate(zip(strides, gaps, crops, extras, strict=True)):
        require(extra < max(step, gap), "output_padding must be less than the stride or the dilation")
        weight = _dilated(weight, 2 + axis, gap)
        sides.append((crop, crop - extra))
        require(
            (x.shape[1 + axis] - 1) * step + weight.shape[2 + axis] > sum(sides[-1]),
            "padding leaves no output",
        )
    for axis, (before, after) in enumerate(sides):  # zeros at the kernel's end stand for output padding
        zeros = max(-after, 0)
        weight, sides[axis] = pad_axis(weight, 2 + axis, 0, zeros), (before, after + zeros)
    info = pad_stride(strides, sides)
    parts = [
        compute("DeconvolutionLayer", image, permuted(w, (1, 2, 3, 0)), b, OUT, info, layout=NHWC)
        for image, w, b in _groups(x, weight, bias, groups)
    ]
    return restore(concatenate(parts, 3))


def _dilated(weight: Value, axis: int, gap: int) -> Value:
    """With gap - 1 zeros between neighbours, as ACL's deconvolution has no dilation."""
    if gap == 1:
        return weight
    spaced = along(weight, axis, lambda rows: pad_axis(reshaped(rows, (-1, 1, rows.shape[2])), 1, 0, gap - 1))
    return pad_axis(spaced, axis, 0, 1 - gap)
