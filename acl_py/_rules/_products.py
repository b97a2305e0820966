"""What the rules of the matrix products share. For the records, all name their tensors a, b, c and d."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._generated.options import ActivationLayerInfo, GEMMInfo
from .._values.dimensions import without_trailing_ones
from ._blocked import fixed_format_of
from .call import Call

CLAMPS = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")


def flag(info: object, name: str) -> bool:
    """False for a getter that this release lacks."""
    return hasattr(info, name) and bool(getattr(info, name)())


def batch_shape(operand: Operand, axis: int = 2) -> tuple[int, ...]:
    shape = operand.shape[axis:]
    return without_trailing_ones(shape) if math.prod(shape) > 1 else ()


def batch_axis(a: Operand, b: Operand) -> int:
    """Where the batches of B start, in A and in the result."""
    return 3 if b.used_rank == 3 and batch_shape(a, 3) == batch_shape(b) else 2


def has_3d_flags(info: GEMMInfo) -> bool:
    return bool(info.depth_output_gemm3d() or info.reinterpret_input_as_3d())


def product_shape(call: Call, a: Operand, b: Operand, info: GEMMInfo) -> tuple[int, ...]:
    """Checks the shapes against each other and against `info`, which the rule must call by that name."""
    for name in ("is_a_reshaped", "is_b_reshaped", "pretranspose_A"):
        call.require(not flag(info, name), "info", f"must not set {name}; pass plain matrices")
    is_fixed = flag(info, "fixed_format") or fixed_format_of(info)
    call.require(
        bool(is_fixed) == bool(b.spec.blocking),
        "info",
        "can set fixed_format and weight_format only together, and only for NEGEMM or CpuGemm",
    )
    columns, inner = (b.dim(1), b.dim(0)) if flag(info, "pretranspose_B") else (b.dim(0), b.dim(1))
    call.require(a.dim(0) == inner, a, f"must have {inner} columns, to be multiplied by {b}")
    shape, depth = (columns, *a.shape[1:]), info.depth_output_gemm3d()
    if info.reinterpret_input_as_3d():
        shape = (columns, a.dim(1) * a.dim(2), *a.shape[3:])
    if depth:
        rows = math.prod(shape[1:2])
        call.require(
            depth > 0 and not rows % depth, "info", f"needs a depth_output_gemm3d that divides {rows}"
        )
        shape = (columns, rows // depth, depth, *shape[2:])
    if batches := batch_shape(b):
        call.require(not has_3d_flags(info), b, "must be one matrix, with the 3-D flags")
        matches = batch_shape(a, batch_axis(a, b)) == batches
        call.require(matches, b, f"must be one matrix, or one for each matrix of {a}")
    return shape


def is_clamp(info: ActivationLayerInfo) -> bool:
    """Whether it is disabled or at most cuts values off, as ACL's matrix kernels can."""
    return not info.enabled() or info.activation().name in CLAMPS


def check_quantized_activation(call: Call, name: str, input: Operand, info: ActivationLayerInfo) -> None:
    call.require(
        is_clamp(info) or not input.is_quantized,
        name,
        f"can fuse only {', '.join(CLAMPS)} for quantized tensors; add an activation layer instead",
    )
