"""What the records of layers that only move elements share.

Tensors are dense, so neighbouring dimensions can be merged at no cost. That takes any rank and any axis to a
shape that ACL's kernels get right.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import DataType
from ..._rules._moving import replaced
from ..._values.data_types import Array
from ..._values.dimensions import around
from ..._values.scalars import QuantizationInfo
from ..planner import Steps
from ..record import Detour, Symptom

KERNEL_RANK = 4  # most kernels ignore the dimensions beyond these
UNSIGNED = {1: DataType.U8, 2: DataType.U16, 4: DataType.U32, 8: DataType.U64}  # by size
EITHER = Symptom.WRONG | Symptom.REFUSED
_JOINED_ALONG_2 = ("F32", "F16", "QASYMM8", "QASYMM8_SIGNED")
COMMON_TYPES = (*_JOINED_ALONG_2, "U8", "S8", "U16", "S16", "U32", "S32")


def numbered(*shape: int) -> Array:
    """For a reproducer: 1, 2, 3, ... in NumPy's order."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape)


def is_narrow(operand: Operand) -> bool:
    return operand.spec.element_size in (1, 2, 4)


def concatenates_along(axis: int, operand: Operand) -> bool:
    """Whether the kernel for this axis takes the type."""
    types = {2: _JOINED_ALONG_2, 3: COMMON_TYPES}.get(axis, ())
    return axis < 2 or (operand.data_type.name in types and operand.spec.channels == 1)


def miscounts(axis: int, operand: Operand) -> bool:
    """ACL counts a negative axis from the rank that is left without the trailing 1s."""
    return axis < 0 and operand.rank != operand.used_rank


def folded(operand: Operand, axis: int) -> Operand:
    return operand.view(shape=around(operand.shape, axis), keep_rank=3)


def as_bits(operand: Operand) -> Operand:
    """Each element as one unsigned integer."""
    return operand.view(
        data_type=UNSIGNED[operand.spec.element_size], channels=1, quantization=QuantizationInfo()
    )


def as_words(operand: Operand) -> Operand:
    """Each element as a run of plain integers along a new first dimension, and the rest as a second."""
    size = operand.spec.element_size
    width = 1 if size % 4 else 4
    return operand.view(
        shape=(size // width, operand.count), data_type=UNSIGNED[width], channels=1, keep_rank=0
    )


def copy(steps: Steps, input: Operand, output: Operand) -> None:
    if steps.has("Copy"):
        steps.layer("Copy", input, output.view(shape=input.shape))
    else:  # a build with CPP's layers and no NE
        steps.layer("Permute", as_words(input), as_words(output), (0, 1))


BY_COPY = Detour("Copy runs instead", copy)


class Stage(NamedTuple):
    before: tuple[int, ...]
    after: tuple[int, ...]
    options: tuple[Any, ...]


def in_stages(steps: Steps, family: str, input: Operand, output: Operand, stages: Sequence[Stage]) -> None:
    """Runs a layer that takes (input, output, *options) once for each stage."""
    if not stages:
        copy(steps, input, output)
    for index, (before, after, options) in enumerate(stages, 1):
        target = output if index == len(stages) else steps.temporary(input, shape=after)
        steps.layer(
            family, input.view(shape=before, keep_rank=0), target.view(shape=after, keep_rank=0), *options
        )
        input = target


def axis_by_axis(
    steps: Steps, family: str, input: Operand, output: Operand, options: Mapping[int, tuple[Any, ...]]
) -> None:
    """Takes each axis of `options` to its size in `output`, as the middle one of three dimensions."""
    shape, stages = input.shape, []
    for axis, arguments in options.items():
        after = replaced(shape, axis, output.dim(axis))
        stages.append(Stage(around(shape, axis), around(after, axis), arguments))
        shape = after
    in_stages(steps, family, input, output, stages)
