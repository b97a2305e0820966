"""Matrix products on real values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, GEMMLowpOutputStageType
from .._generated.options import ActivationLayerInfo, GEMMInfo
from . import rule
from ._common import MOVABLE, QUANTIZED_8, check_activation, floats
from ._products import (
    activate,
    as_rows,
    batch_shape,
    check_gain,
    check_quantized_activation,
    flag,
    is_clamp,
    plain_info,
    product,
)
from .call import Call

if TYPE_CHECKING:
    from .._generated.options import MatMulInfo


@rule("GEMM")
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
    call.types(a, *floats(call))
    call.same_type(a, b, c)
    activation, accumulates = info.activation_info(), flag(info, "accumulate")
    check_activation(call, "info", activation)
    staged = info.gemmlowp_output_stage().type is not GEMMLowpOutputStageType.NONE
    call.require(not staged, "info", "has an output stage, which only GEMMLowpMatrixMultiplyCore takes")
    result = product(call, a, b, info)
    call.output(d, result.shape, like=a)
    if c is not None:
        fits = all(size in (1, d.dim(axis)) for axis, size in enumerate(c.shape))
        call.require(fits, c, f"must broadcast to the result's shape {result.shape}, in ACL's order")
    c = c if beta else None
    if accumulates:
        call.require(alpha == 1 and c is None, "info", "can accumulate only with alpha=1 and no c")
        call.roles.updates(d)
    if call.backend != "NE":
        call.roles.bakes(b if call.backend == "GC" else None)
        return

    # The kernel for a batch of changing matrices cannot accumulate.
    constant = (info.reshape_b_only_on_first_run() and not call.changes(b)) or (
        accumulates and result.batches > 1
    )
    if constant:
        call.roles.bakes(b)
    # The assembly kernels, which a constant B selects, look for A's batches in the fourth dimension.
    batches = (1, result.batches) if constant else (result.batches,)
    # They take C for a row whatever its shape, and apply alpha after both it and the activation.
    is_bias = c is not None and c.count == c.dim(0) == d.dim(0) and alpha == beta == 1
    addend = None if is_bias and (constant or call.version >= (23, 0)) else c
    fused = addend is None and alpha == 1 and not accumulates and is_clamp(activation)
    target = d if addend is None else call.temporary(d)
    call.native(
        a=as_rows(a, *batches),
        b=b.view(shape=(b.dim(0), b.dim(1), result.batches), dynamic=not constant),
        c=c if addend is None else None,
        d=as_rows(target, *batches),
        beta=float(c is not None and addend is None),
        info=plain_info(info, constant, activation_info=activation if fused else ActivationLayerInfo()),
    )
    if addend is not None:
        if beta != 1:
            scaled = call.temporary(addend)
            call.layer(
                "ActivationLayer", addend, scaled, ActivationLayerInfo(ActivationFunction.LINEAR, beta, 0)
            )
            addend = scaled
        call.layer("ArithmeticAddition", target, addend.view(layout=d.layout), d, ConvertPolicy.SATURATE)
    if not fused:
        activate(call, d, activation)


@rule("MatMul")
def matmul(
    call: Call,
    lhs: Operand,
    rhs: Operand,
    dst: Operand,
    info: MatMulInfo,
    settings: object,
    activation: ActivationLayerInfo,
) -> None:
    call.types(lhs, *floats(call), *QUANTIZED_8)
    call.same_type(lhs, rhs)
    call.require(
        not flag(settings, "fixed_format"), "settings", "must not set fixed_format; pass plain matrices"
    )
    check_activation(call, "activation", activation)
    check_quantized_activation(call, "activation", lhs, activation)
    inner, rows = (lhs.dim(1), lhs.dim(0)) if info.adj_lhs() else (lhs.dim(0), lhs.dim(1))
    columns, rhs_inner = (rhs.dim(1), rhs.dim(0)) if info.adj_rhs() else (rhs.dim(0), rhs.dim(1))
    call.require(inner == rhs_inner, lhs, f"has an inner size of {inner}, but {rhs} has {rhs_inner}")
    call.require(batch_shape(lhs) == batch_shape(rhs), rhs, f"must have the batch dimensions of {lhs}")
    is_vector = lhs.rank == 1 and not info.adj_lhs()
    call.output(dst, (columns,) if is_vector else (columns, rows, *lhs.shape[2:]), like=lhs)
    check_gain(call, lhs, rhs, dst, inner)
    # NEMatMul drops an activation that its kernels cannot fuse.
    fused = lhs.is_quantized or (is_clamp(activation) and not activation.b())
    batches = math.prod(lhs.shape[2:])
    call.native(
        lhs=as_rows(lhs, batches).view(dynamic=True),
        rhs=as_rows(rhs, batches).view(dynamic=True),
        dst=as_rows(dst, batches),
        activation=activation if fused else ActivationLayerInfo(),
    )
    if not fused:
        activate(call, dst, activation)


@rule("GEMMInterleave4x4")
def interleave(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *MOVABLE)
    shape = (input.dim(0) * 4, -(-input.dim(1) // 4), *input.shape[2:])
    call.output(output, shape, like=input, quantization=input.quantization)


@rule("GEMMTranspose1xW")
def transpose_1xw(call: Call, input: Operand, output: Operand) -> None:
    call.types(input, *MOVABLE)
    lanes = 16 // input.spec.element_size
    shape = (input.dim(1) * lanes, -(-input.dim(0) // lanes), *input.shape[2:])
    call.output(output, shape, like=input, quantization=input.quantization)
