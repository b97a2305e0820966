"""Matrix products on real values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import GEMMLowpOutputStageType
from .._generated.options import ActivationLayerInfo, GEMMInfo
from . import rule
from ._blocked import check_weights_type, declare_blocks, fixed_format_of
from ._common import MOVABLE, QUANTIZED_8, check_activation, floats
from ._products import batch_shape, check_quantized_activation, flag, product_shape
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
    if (format := fixed_format_of(info)) and flag(info, "fixed_format"):
        axes = (0, 1) if flag(info, "pretranspose_B") else (1, 0)
        declare_blocks(call, "info", format, (a, b, d), axes, a.dim(0))
    check_weights_type(call, a, b)
    call.same_type(a, c)
    check_activation(call, "info", info.activation_info())
    staged = info.gemmlowp_output_stage().type is not GEMMLowpOutputStageType.NONE
    call.require(not staged, "info", "has an output stage, which only GEMMLowpMatrixMultiplyCore takes")
    shape = product_shape(call, a, b, info)
    call.output(d, shape, like=a)
    if c is not None:
        fits = all(size in (1, d.dim(axis)) for axis, size in enumerate(c.shape))
        call.require(fits, c, f"must broadcast to the result's shape {shape}, in ACL's order")
    if flag(info, "accumulate"):
        call.require(
            alpha == 1 and (c is None or not beta), "info", "can accumulate only with alpha=1 and no c"
        )
        call.roles.updates(d)
    # The operator goes by B's own info, and the layers by the flag.
    if info.reshape_b_only_on_first_run() or call.name in ("CpuGemm", "GCGEMM"):
        call.roles.bakes(b)


@rule("MatMul")
def matmul(
    call: Call,
    a: Operand,
    b: Operand,
    d: Operand,
    info: MatMulInfo,
    settings: object,
    activation: ActivationLayerInfo,
) -> None:
    call.types(a, *floats(call), *QUANTIZED_8)
    call.same_type(a, b)
    call.require(
        not flag(settings, "fixed_format"), "settings", "must not set fixed_format; pass plain matrices"
    )
    check_activation(call, "activation", activation)
    check_quantized_activation(call, "activation", a, activation)
    inner, rows = (a.dim(1), a.dim(0)) if info.adj_lhs() else (a.dim(0), a.dim(1))
    columns, b_inner = (b.dim(1), b.dim(0)) if info.adj_rhs() else (b.dim(0), b.dim(1))
    call.require(inner == b_inner, a, f"has an inner size of {inner}, but {b} has {b_inner}")
    call.require(batch_shape(a) == batch_shape(b), b, f"must have the batch dimensions of {a}")
    is_vector = a.rank == 1 and not info.adj_lhs()
    call.output(d, (columns,) if is_vector else (columns, rows, *a.shape[2:]), like=a)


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
