"""Layers that trade an image's width and height for channels or batches."""

from __future__ import annotations

from .._call import Call
from .._operand import Operand
from . import rule
from ._common import MOVABLE, check_image


@rule("ReorgLayer")
def reorg(call: Call, input: Operand, output: Operand, stride: int) -> None:
    call.types(input, *MOVABLE)
    check_image(call, input)
    height, width = input.dim("H"), input.dim("W")
    call.require(stride >= 1, "stride", f"must be at least 1, not {stride}")
    call.require(
        not (height % stride or width % stride), input, f"needs a height and width divisible by {stride}"
    )
    shape = input.resized(C=input.dim("C") * stride**2, H=height // stride, W=width // stride)
    call.output(output, shape, like=input, layout=input.layout, quantization=input.quantization)
