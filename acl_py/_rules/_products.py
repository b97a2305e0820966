"""What the matrix products share: shapes, GEMMInfo and fused activations."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from .._engine.operand import Operand
from .._generated.options import ActivationLayerInfo, GEMMInfo
from .._values.dimensions import without_trailing_ones
from ._convolution import largest_gain
from .call import Call

_CLAMPS = ("RELU", "BOUNDED_RELU", "LU_BOUNDED_RELU")
_KEPT_FLAGS = ("fp_mixed_precision", "fast_math", "pretranspose_B", "accumulate", "use_fp32_acc")


class Product(NamedTuple):
    shape: tuple[int, ...]
    batch_shape: tuple[int, ...]  # that of B; empty when one matrix serves every row of A
    batch_axis: int  # where it starts in A and in the result

    @property
    def batches(self) -> int:
        return math.prod(self.batch_shape)


def flag(info: object, name: str) -> bool:
    """False for a getter that this release lacks."""
    return hasattr(info, name) and bool(getattr(info, name)())


def batch_shape(operand: Operand, axis: int = 2) -> tuple[int, ...]:
    shape = operand.shape[axis:]
    return without_trailing_ones(shape) if math.prod(shape) > 1 else ()


def as_rows(operand: Operand, *batches: int) -> Operand:
    """One tall matrix, or a stack of them with these outer sizes."""
    width = operand.dim(0)
    return operand.view(shape=(width, operand.count // width // math.prod(batches), *batches))


def product(call: Call, a: Operand, b: Operand, info: GEMMInfo) -> Product:
    """Checks the shapes against each other and against `info`, which the rule must call by that name."""
    for name in ("is_a_reshaped", "is_b_reshaped", "pretranspose_A", "fixed_format"):
        call.require(not flag(info, name), "info", f"must not set {name}; pass plain matrices")
    check_plain_weights(call, "info", info)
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
    batches = batch_shape(b)
    if not batches:
        return Product(shape, (), len(shape))
    call.require(not (depth or info.reinterpret_input_as_3d()), b, "must be one matrix, with the 3-D flags")
    axis = 3 if len(batches) == 1 and batch_shape(a, 3) == batches else 2
    call.require(batch_shape(a, axis) == batches, b, f"must be one matrix, or one for each matrix of {a}")
    return Product(shape, batches, axis)


def check_plain_weights(call: Call, name: str, info: Any) -> None:
    plain = not hasattr(info, "weight_format") or info.weight_format().name == "UNSPECIFIED"
    call.require(plain, name, "must leave weight_format UNSPECIFIED; pass plain weights")


def plain_info(info: GEMMInfo, constant_b: bool, **options: Any) -> GEMMInfo:
    """`info` for matrices from as_rows, with no activation or output stage but those in `options`."""
    kept: dict[str, Any] = {name: True for name in _KEPT_FLAGS if flag(info, name)}
    return GEMMInfo(False, False, constant_b, **kept, **options)


def is_clamp(info: ActivationLayerInfo) -> bool:
    """Whether it is disabled or at most cuts values off, as ACL's matrix kernels can."""
    return not info.enabled() or info.activation().name in _CLAMPS


def check_quantized_activation(call: Call, name: str, input: Operand, info: ActivationLayerInfo) -> None:
    call.require(
        is_clamp(info) or not input.is_quantized,
        name,
        f"can fuse only {', '.join(_CLAMPS)} for quantized tensors; add an activation layer instead",
    )


def check_gain(call: Call, left: Operand, right: Operand, output: Operand, terms: int) -> None:
    """ACL scales quantized sums of this many products in 32 bits, which wrap around."""
    if left.is_quantized:
        gain = largest_gain(left, right, output)
        least = 1.0001e-5 if call.version < (21, 0) else 2**-30  # ACL takes less for 0
        fits = least <= gain < 1 or 1 <= gain < 2**30 / (terms * 255**2)
        call.require(
            fits,
            output,
            f"needs the sums times {gain:.3g}, beyond ACL's arithmetic; fit its scale to the results",
        )


def activate(call: Call, output: Operand, info: ActivationLayerInfo) -> None:
    if info.enabled():
        call.layer("ActivationLayer", output, None, info)
