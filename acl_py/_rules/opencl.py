"""The classes that only CL has."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, Coordinates2D, PadStrideInfo
from . import rule
from ._common import floats
from ._convolution import kernel_of
from .call import Call
from .convolution import direct_convolution
from .convolution_variants import deconvolution
from .logic import compare
from .resize import insert_zeros

rule("Comparison")(compare)
rule("DirectDeconvolutionLayer")(deconvolution)
rule("DeconvolutionLayerUpsample")(insert_zeros)


@rule("IndirectConvolutionLayer")
def indirect_convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    act_info: ActivationLayerInfo,
) -> None:
    call.types(input, *floats(call))
    call.require(input.layout is DataLayout.NHWC, input, "must be NHWC")
    direct_convolution(call, input, weights, biases, output, conv_info, act_info)


@rule("GEMMDeconvolutionLayer")
def tiled_deconvolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
) -> None:
    call.require(
        weights.layout in (DataLayout.NCHW, DataLayout.NHWC)
        and kernel_of(weights) == tuple(conv_info.stride()),
        weights,
        f"must be a kernel as large as the stride, {conv_info.stride()}; or use CLDeconvolutionLayer",
    )
    deconvolution(call, input, weights, biases, output, conv_info)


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
