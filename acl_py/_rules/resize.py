"""Layers that change an image's width and height."""

from __future__ import annotations

from typing import TypeVar

from .._engine.operand import Operand
from .._generated.enums import BorderMode, DataLayout, DataType, InterpolationPolicy, SamplingPolicy
from .._generated.options import PadStrideInfo, ScaleKernelInfo, Size2D
from .._values.scalars import PixelValue
from . import rule
from ._common import MOVABLE, QUANTIZED_8, check_image, floats
from .call import Call

_Image = TypeVar("_Image", bound=Operand)


def as_scaled(image: _Image, info: ScaleKernelInfo) -> _Image:
    """In the info's layout, which overrides the tensor's."""
    layout = getattr(info, "data_layout", DataLayout.UNKNOWN)
    return image if layout is DataLayout.UNKNOWN else image.view(layout=layout)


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
    """In ACL too, this overload only calls the other. Faults see the info that it makes."""
    info = ScaleKernelInfo(policy, border_mode, border_value, sampling, use_padding, align_corners)
    call.absent["info"] = info
    scale(call, input, output, info)


@rule("Scale")
def scale(call: Call, input: Operand, output: Operand, info: ScaleKernelInfo, *, policy: None = None) -> None:
    call.types(input, *floats(call), *QUANTIZED_8, DataType.U8, DataType.S8, DataType.S16)
    call.output(output, None, like=input, layout=input.layout)
    input, output = as_scaled(input, info), as_scaled(output, info)
    check_image(call, input, output)
    call.shape(output, input.resized(H=output.dim("H"), W=output.dim("W")))
    call.require(
        not info.align_corners or info.sampling_policy is SamplingPolicy.TOP_LEFT,
        "align_corners",
        "needs SamplingPolicy.TOP_LEFT",
    )


@rule("Upsample")
def insert_zeros(call: Call, input: Operand, output: Operand, info: PadStrideInfo) -> None:
    call.types(input, *MOVABLE)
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
