"""Fixed-format weights, which the user has laid out for ACL's matrix kernels."""

from __future__ import annotations

from enum import Enum
from typing import Any

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values.blocking import HAS_KERNELS, NO_KERNELS, Blocking, rounded_up
from ._common import floats
from .call import Call


def fixed_format_of(info: Any) -> Enum | None:
    """That of a GEMMInfo or a WeightsInfo, if it has one."""
    found: Enum | None = info.weight_format() if hasattr(info, "weight_format") else None
    return None if found is None or found.name == "UNSPECIFIED" else found


def declare_blocks(
    call: Call,
    name: str,
    format: Enum,
    tensors: tuple[Operand, Operand, Operand],
    axes: tuple[int, int],
    inputs: int,
) -> None:
    """Gives the weights the strides and the shape that a C++ program must set, as a TensorInfo has none.

    `tensors` are the input, the weights and the output. `axes` are the weights' inputs and outputs.
    """
    input, weights, output = tensors
    if weights.spec.blocking:
        return
    call.require(call.backend == "NE", name, "can have a weight_format only on the CPU")
    if format.name == "ANY":
        advice = "pass the one that has_opt_impl returns" if HAS_KERNELS else NO_KERNELS
        call.refuse(name, f"must name a weight_format, as ANY is only a question; {advice}")
    interleave, block, is_bf16 = format.value >> 8 & 0xFFF, format.value >> 20, format.value & 0x10
    call.types(input, *((DataType.F32,) if is_bf16 else floats(call)))
    call.types(weights, DataType.BFLOAT16 if is_bf16 else input.data_type)
    call.max_rank(max(axes) + 1, weights)
    call.require(not output.is_empty, output, "needs a shape, which fixed-format weights do not determine")
    shape = [weights.dim(axis) for axis in range(max(axes) + 1)]
    stored = [rounded_up(inputs, block), rounded_up(output.dim(0), interleave)]
    if [shape[axis] for axis in axes] != stored:
        call.refuse(
            weights,
            f"must have {stored[0]} inputs in dimension {axes[0]} and {stored[1]} outputs in dimension "
            f"{axes[1]}, in ACL's order: {format.name} takes whole blocks, filled up with zeros",
        )
    shape[axes[0]], shape[axes[1]] = inputs, output.dim(0)
    blocking = Blocking(interleave, block, weights.count // stored[1] * interleave, weights.count)
    weights.spec = weights.spec._replace(shape=tuple(shape), blocking=blocking)


def check_weights_type(call: Call, input: Operand, weights: Operand) -> None:
    """declare_blocks has checked that of fixed-format weights."""
    call.same_type(input, None if weights.spec.blocking else weights)
