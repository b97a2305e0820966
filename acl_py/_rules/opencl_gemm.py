"""Where CL's convolutions and matrix products need more than the shared rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo, GEMMInfo
from . import rule
from ._products import activate, as_rows, flag, is_clamp, product
from .call import Call

if TYPE_CHECKING:
    pass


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
        call.roles.bakes(b)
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
