"""The classes that only CL has."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, Coordinates2D, PadStrideInfo
from . import rule
from ._common import floats
from ._convolution import convolve, kernel_of
from .arithmetic import binary
from .call import Call
from .convolution import direct_convolution
from .logic import compare
from .opencl_products import deconvolution
from .resize import insert_zeros

_INDIRECT_BLOCK = 8  # the most pixels that one work item computes

rule("ArithmeticDivision")(binary)
rule("Comparison")(compare)
rule("DirectDeconvolutionLayer")(deconvolution)


@rule("IndirectConvolutionLayer")
def indirect_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    call.types(input, *floats(call))
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    if convolve(call, input, weights, bias, output, conv_info).positions < _INDIRECT_BLOCK:
        # The kernel would shrink its block to fit, and the table of addresses would not.
        call.layer("DirectConvolutionLayer", input, weights, bias, output, conv_info, act_info)
    else:
        call.roles.renew_each_run()  # ACL frees that table after the first run, and goes on using it
        direct_convolution(call, input, weights, bias, output, conv_info, act_info)


@rule("GEMMDeconvolutionLayer")
def tiled_deconvolution(
    call: Call, input: Operand, weights: Operand, bias: Operand | None, output: Operand, info: PadStrideInfo
) -> None:
    call.require(
        weights.layout in (DataLayout.NCHW, DataLayout.NHWC) and kernel_of(weights) == tuple(info.stride()),
        weights,
        f"must be a kernel as large as the stride, {info.stride()}; use CLDeconvolutionLayer for others",
    )
    deconvolution(call, input, weights, bias, output, info)


@rule("DeconvolutionLayerUpsample")
def spread(call: Call, input: Operand, output: Operand, info: PadStrideInfo) -> None:
    insert_zeros(call, input, output, info)
    # ACL goes on until the padding begins, so it would read past the input to fill a larger output.
    (across, down), left, top = info.stride(), info.pad_left(), info.pad_top()
    right = output.dim("W") - left - (input.dim("W") - 1) * across - 1
    bottom = output.dim("H") - top - (input.dim("H") - 1) * down - 1
    call.native(info=PadStrideInfo(across, down, left, right, top, bottom, info.round()))


@rule("Crop")
def crop(
    call: Call, input: Operand, output: Operand, start: Coordinates2D, end: Coordinates2D, batch_index: int
) -> None:
    call.types(input, *floats(call), *(DataType[f"{sign}{bits}"] for sign in "US" for bits in (8, 16, 32)))
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    call.max_rank(4, input)
    for name, corner in (("start", start), ("end", end)):
        inside = 0 <= corner.x < input.dim("W") and 0 <= corner.y < input.dim("H")
        call.require(inside, name, f"must be inside {input}, and is {corner}")
    call.require(batch_index < input.dim("N"), "batch_index", f"must be under {input.dim('N')}")
    shape = (input.dim("C"), abs(end.x - start.x) + 1, abs(end.y - start.y) + 1)
    call.output(output, shape, like=input, types=[DataType.F32], layout=DataLayout.NHWC)
