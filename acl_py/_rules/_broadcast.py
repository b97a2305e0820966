"""What the element-wise layers on two tensors share."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo
from ._common import check_activation
from .call import Call


def broadcast_output(
    call: Call, first: Operand, second: Operand, output: Operand, *types: DataType, channels: int = 1
) -> None:
    """Declares the output. ACL lines shapes up at dimension 0, which in NumPy's order is NumPy's rule."""
    pairs = [(first.dim(axis), second.dim(axis)) for axis in range(max(first.rank, second.rank))]
    fits = all(a == b or 1 in (a, b) for a, b in pairs)
    call.require(fits, second, f"does not broadcast with {first}; each size must be the same, or 1")
    like = first.view(layout=second.layout) if second.count > first.count else first
    call.output(output, map(max, pairs), like=like, types=types, channels=channels)


def check_fused(call: Call, info: ActivationLayerInfo | None) -> None:
    if call.backend == "NE" and info is not None:
        call.require(
            not info.enabled(), "act_info", "cannot be fused on the CPU; run NEActivationLayer after"
        )
    check_activation(call, "act_info", info)
