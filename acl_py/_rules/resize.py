"""Layers that change an image's width and height."""

from __future__ import annotations

import copy

from .._engine.operand import Operand
from .._generated.enums import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PoolingType,
    SamplingPolicy,
)
from .._generated.options import PadStrideInfo, PoolingLayerInfo, ScaleKernelInfo, Size2D
from .._values.scalars import PixelValue, QuantizationInfo
from . import rule
from ._common import MOVABLE, QUANTIZED_8, check_image, floats
from ._detours import in_f32, requantizes
from .call import Call


@rule("Scale", having="policy")
def scale_by_arguments(
    call: Call,
    input: Operand,
    output: Operand,
    policy: InterpolationPolicy,
    border_mode: BorderMode,
    border_value: PixelValue,
    sampling: SamplingPolicy,
    use_padding: bool,
    align_corners: bool,
) -> None:
    """In ACL too, this overload only calls the other."""
    info = ScaleKernelInfo(policy, border_mode, border_value, sampling, use_padding, align_corners)
    call.layer("Scale", input, output, info)


@rule("Scale")
def scale(call: Call, input: Operand, output: Operand, info: ScaleKernelInfo) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.U8, DataType.S8, DataType.S16)
    call.output(output, None, like=input, layout=input.layout)
    layout = getattr(info, "data_layout", DataLayout.UNKNOWN)
    if layout is not DataLayout.UNKNOWN:
        input, output = input.view(layout=layout), output.view(layout=layout)
    check_image(call, input, output)
    call.shape(output, input.resized(H=output.dim("H"), W=output.dim("W")))
    call.require(
        not info.align_corners or info.sampling_policy is SamplingPolicy.TOP_LEFT,
        "align_corners",
        "needs SamplingPolicy.TOP_LEFT",
    )

    info = copy.copy(info)
    if info.interpolation_policy is InterpolationPolicy.AREA:
        if any(output.dim(letter) < input.dim(letter) for letter in "HW"):
            return _shrink_by_area(call, input, output)
        info.interpolation_policy = InterpolationPolicy.NEAREST_NEIGHBOR  # as ACL does
    nearest = info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR
    if nearest or info.border_mode is BorderMode.UNDEFINED:
        info.border_mode, info.constant_border_value = BorderMode.REPLICATE, PixelValue()
    if call.backend == "NE":
        # This changes no result. Old releases need it, and new ones refuse it though it is their default.
        info.use_padding = call.version < (21, 0)
    with in_f32(call, input, output, nearest and requantizes(input, output)) as (source, result):
        call.native(input=source, output=result, info=info)


def _shrink_by_area(call: Call, input: Operand, output: Operand) -> None:
    """ACL's own kernel averages too large a box, reads outside the image, and sees only its first plane."""
    (width, spare_columns), (height, spare_rows) = (divmod(input.dim(at), output.dim(at)) for at in "WH")
    call.require(
        not (spare_columns or spare_rows),
        output,
        f"must divide the height and width of {input} for AREA; use BILINEAR for other sizes",
    )
    call.types(input, *floats(call), *QUANTIZED_8, DataType.U8)
    if input.data_type is DataType.U8:
        input, output = (
            one.view(data_type=DataType.QASYMM8, quantization=QuantizationInfo(1.0, 0))
            for one in (input, output)
        )
    boxes = PoolingLayerInfo(
        PoolingType.AVG, Size2D(width, height), input.layout, PadStrideInfo(width, height)
    )
    call.layer("PoolingLayer", input, output, boxes)


@rule("Upsample")
def insert_zeros(call: Call, input: Operand, output: Operand, info: PadStrideInfo) -> None:
    # ACL would fill QASYMM16 with a stored 0, not a real one.
    call.types(input, *(kind for kind in MOVABLE if kind is not DataType.QASYMM16))
    check_image(call, input)
    call.require(min(info.stride()) >= 1, "info", f"needs strides of at least 1, not {info.stride()}")
    least = {
        "W": (input.dim("W") - 1) * info.stride()[0] + 1 + info.pad_left() + info.pad_right(),
        "H": (input.dim("H") - 1) * info.stride()[1] + 1 + info.pad_top() + info.pad_bottom(),
    }
    if output.spec.size:  # a larger one gets more zeros at the right and the bottom
        least = {at: max(size, output.view(layout=input.layout).dim(at)) for at, size in least.items()}
    call.output(
        output, input.resized(**least), like=input, layout=input.layout, quantization=input.quantization
    )


@rule("UpsampleLayer")
def upsample(
    call: Call, input: Operand, output: Operand, factors: Size2D, policy: InterpolationPolicy
) -> None:
    call.types(input, *floats(call), *QUANTIZED_8)
    check_image(call, input)
    shape = input.resized(W=input.dim("W") * factors.width, H=input.dim("H") * factors.height)
    call.output(output, shape, like=input, layout=input.layout)
    with in_f32(call, input, output, requantizes(input, output)) as (source, result):
        call.native(input=source, output=result)
