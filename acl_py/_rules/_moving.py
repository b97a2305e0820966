"""What the layers that only move elements share.

Tensors are dense, so neighbouring dimensions can be merged at no cost. That takes any rank and any axis to a
shape that ACL's kernels get right.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._engine.operand import Operand
from .._generated.enums import DataType
from ._common import MOVABLE
from .call import Call

KERNEL_RANK = 4  # most kernels ignore the dimensions beyond these
KERNEL_ELEMENT_SIZES = (1, 2, 4)


def moved(call: Call, output: Operand, shape: Iterable[int] | None, source: Operand) -> None:
    """Declares an output that holds elements of `source` as they are stored."""
    call.types(source, *MOVABLE)
    carried(call, output, shape, source)


def carried(call: Call, output: Operand, shape: Iterable[int] | None, source: Operand) -> None:
    """As `moved`, but every element is kept, so per-channel scales still apply."""
    call.output(output, shape, like=source, quantization=source.quantization, channels=source.spec.channels)


def check_narrow(call: Call, operand: Operand) -> None:
    narrow = operand.spec.element_size in KERNEL_ELEMENT_SIZES
    call.require(narrow, operand, "must have elements of 1, 2 or 4 bytes")


def check_indices(call: Call, operand: Operand, *types: DataType) -> None:
    call.types(operand, *types)
    call.require(operand.spec.channels == 1, operand, "must have one channel")


def padded(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    return (*shape, *[1] * (rank - len(shape)))


def replaced(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    """`shape` with the size along `axis` replaced by any number of sizes."""
    return (*padded(shape, axis)[:axis], *sizes, *shape[axis + 1 :])


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """Three dimensions, with `axis` in the middle."""
    return math.prod(shape[:axis]), math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 :])


def folded(operand: Operand, axis: int) -> Operand:
    return operand.view(shape=around(operand.shape, axis), keep_rank=3)


def as_words(operand: Operand) -> Operand:
    """Each element as a run of plain integers along a new first dimension, and the rest as a second."""
    size = operand.spec.element_size
    kind, width = (DataType.U8, 1) if size % 4 else (DataType.U32, 4)
    return operand.view(shape=(size // width, operand.count), data_type=kind, channels=1)


def copy(call: Call, input: Operand, output: Operand) -> None:
    call.layer("Copy", input, output.view(shape=input.shape))


class Stage(NamedTuple):
    before: tuple[int, ...]
    after: tuple[int, ...]
    options: tuple[Any, ...]


def in_stages(call: Call, family: str, input: Operand, output: Operand, stages: Sequence[Stage]) -> None:
    """Runs a layer that takes (input, output, *options) once for each stage."""
    if not stages:
        copy(call, input, output)
    for index, stage in enumerate(stages, 1):
        target = output if index == len(stages) else call.temporary(input, shape=stage.after)
        call.layer(family, input.view(shape=stage.before), target.view(shape=stage.after), *stage.options)
        input = target


def axis_by_axis(
    call: Call,
    family: str,
    input: Operand,
    output: Operand,
    options: Mapping[int, tuple[Any, ...]],
) -> None:
    """Takes each axis of `options` to its size in `output`, as the middle one of three dimensions."""
    shape, stages = input.shape, []
    for axis, arguments in options.items():
        after = replaced(shape, axis, output.dim(axis))
        stages.append(Stage(around(shape, axis), around(after, axis), arguments))
        shape = after
    in_stages(call, family, input, output, stages)
