"""Where CL's convolutions and matrix products need more than the shared rules."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataLayout, DataType
from .._generated.options import ActivationLayerInfo, GEMMInfo, PadStrideInfo, Size2D, WeightsInfo
from . import convolution_variants, rule
from ._convolution import activated
from ._products import activate, as_rows, flag, is_clamp, product
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import Conv3dInfo


@rule("ConvolutionLayer", "GEMMConvolutionLayer", backend="CL")
def convolution(
    call: Call,
    input: Operand,
    weights: Operand,
    biases: Operand | None,
    output: Operand,
    conv_info: PadStrideInfo,
    weights_info: WeightsInfo,
    dilation: Size2D,
    act_info: ActivationLayerInfo,
    *,
    num_groups: int = 1,
) -> None:
    is_large = input.layout is DataLayout.NCHW and weights.dim(1) > 5
    if call.family == "ConvolutionLayer" and (num_groups > 1 or (is_large and input.dim(2) > weights.dim(3))):
        # ACL may choose the FFT and then refuse to use it. Only GEMM has groups.
        options = conv_info, weights_info, dilation, act_info, num_groups
        call.layer("GEMMConvolutionLayer", input, weights, biases, output, *options)
        return
    call.follow_shared_rule()
    if num_groups > 1:
        call.bakes(biases)  # they are appended to the weights


@rule("DeconvolutionLayer", backend="CL")
def deconvolution(
    call: Call,
    input: Operand,
    weights: Operand,
    bias: Operand | None,
    output: Operand,
    info: PadStrideInfo,
    *,
    weights_info: WeightsInfo | None = None,
) -> None:
    if bias is not None:  # ACL compares the layouts, though a vector has none
        bias.spec = bias.spec._replace(layout=input.layout)
    convolution_variants.deconvolution(call, input, weights, bias, output, info, weights_info=weights_info)


@rule("Conv3D", backend="CL")
def convolution_3d(
    call: Call, input: Operand, weights: Operand, biases: Operand | None, output: Operand, info: Conv3dInfo
) -> None:
    if not info.act_info.enabled():
        call.follow_shared_rule()
        return
    plain = copy.copy(info)
    plain.act_info = ActivationLayerInfo()  # the kernel fuses none
    call.layer("Conv3D", input, weights, biases, output, plain)
    with activated(call, output, info.act_info) as clamp:
        activate(call, output, clamp)


@rule("GEMM", backend="CL")
def gemm(
    call: Call,
    a: Operand,
    b: Operand,
    c: Operand | None,
    d: Operand,
    alpha: float,
    beta: float,
    info: GEMMInfo,
) -> None:
    """ACL ignores pretranspose_B and accumulate, and reads C as a whole matrix unless told that it
    is a row.
    """
    call.follow_shared_rule()
    batches, activation = product(call, a, b, info).batches, info.activation_info()
    constant = info.reshape_b_only_on_first_run() and not call.changes(b)
    if constant:
        call.bakes(b)
    if flag(info, "pretranspose_B"):
        given, b = b, call.temporary(b, shape=())
        call.layer("Transpose", given, b)
    c, beta = (d, 1.0) if flag(info, "accumulate") else (c if beta else None, beta)
    is_row = c is not None and c.count == c.dim(0) == d.dim(0)
    if c is not None and not is_row and c.count < d.count:
        given, c = c, call.temporary(d)
        call.layer("Tile", given, c, [size // given.dim(axis) for axis, size in enumerate(d.shape)])
    fused = activation if is_clamp(activation) else ActivationLayerInfo()
    mixed = info.fp_mixed_precision()
    call.native(
        a=as_rows(a, batches),
        b=as_rows(b, batches),
        c=c and (c if is_row else as_rows(c, batches)),
        d=as_rows(d, batches),
        beta=beta,
        info=GEMMInfo(
            False, False, constant, fp_mixed_precision=mixed, broadcast_bias=is_row, activation_info=fused
        ),
    )
    if fused is not activation:
        activate(call, d, activation)


@rule("GEMMLowpMatrixMultiplyCore", backend="CL")
def integer_gemm(
    call: Call, a: Operand, b: Operand, c: Operand | None, output: Operand, info: GEMMInfo
) -> None:
    call.require(
        not flag(info, "accumulate"), "info", "cannot accumulate here; add with CLArithmeticAddition"
    )
    if a.data_type is DataType.QASYMM8 and b.data_type is DataType.QASYMM8_SIGNED:
        call.require(not b.quantization.uniform().offset, b, f"must have no offset, or the type of {a}")
    call.follow_shared_rule()
