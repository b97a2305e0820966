"""What the rules of layers that only move elements share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._engine.operand import Operand
from .._generated.enums import DataType
from ._common import MOVABLE
from .call import Call


def moved(call: Call, output: Operand, shape: Iterable[int] | None, source: Operand) -> None:
    """Declares an output that holds elements of `source` as they are stored."""
    call.types(source, *MOVABLE)
    carried(call, output, shape, source)


def carried(call: Call, output: Operand, shape: Iterable[int] | None, source: Operand) -> None:
    """As `moved`, but every element is kept, so per-channel scales still apply."""
    call.output(output, shape, like=source, quantization=source.quantization, channels=source.spec.channels)


def check_indices(call: Call, operand: Operand, *types: DataType) -> None:
    call.types(operand, *types)
    call.require(operand.spec.channels == 1, operand, "must have one channel")


def with_trailing_ones(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    return (*shape, *[1] * (rank - len(shape)))


def replaced(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    """`shape` with the size along `axis` replaced by any number of sizes."""
    return (*with_trailing_ones(shape, axis)[:axis], *sizes, *shape[axis + 1 :])
