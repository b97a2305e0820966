"""What the records of layers that only move elements share.

Tensors are dense, so neighbouring dimensions can be merged at no cost. That takes any rank and any axis to a
shape that ACL's kernels get right.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._rules._moving import replaced
from ..._values.dimensions import around
from ..planner import Steps
from ..problem import INT8, UINT8
from ..term import UNSIGNED, Term

KERNEL_RANK = 4  # most kernels ignore the dimensions beyond these
_JOINED_ALONG_2 = ("F32", "F16", UINT8, INT8)
COMMON_TYPES = (*_JOINED_ALONG_2, "U8", "S8", "U16", "S16", "U32", "S32")


def is_narrow(tensor: Term) -> bool:
    return tensor.spec.element_size in (1, 2, 4)


def concatenates_along(axis: int, tensor: Term) -> bool:
    """Whether the kernel for this axis takes the type."""
    types = {2: _JOINED_ALONG_2, 3: COMMON_TYPES}.get(axis, ())
    return axis < 2 or (tensor.data_type.name in types and tensor.spec.channels == 1)


def miscounts(axis: int, tensor: Term) -> bool:
    """ACL counts a negative axis from the rank that is left without the trailing 1s."""
    return axis < 0 and tensor.rank != tensor.used_rank


def folded(tensor: Term, axis: int) -> Term:
    return tensor.view(shape=around(tensor.shape, axis), keep_rank=3)


def as_words(tensor: Term) -> Term:
    """Each element as a run of plain integers along a new first dimension, and the rest as a second."""
    size = tensor.spec.element_size
    width = 1 if size % 4 else 4
    return tensor.view(
        shape=(size // width, tensor.count), data_type=UNSIGNED[width], channels=1, keep_rank=0
    )


def copy(steps: Steps, input: Term, output: Term) -> None:
    if steps.has("Copy"):
        input.store(output.view(shape=input.shape))
    else:  # a build with CPP's layers and no NE
        as_words(input).permuted(0, 1, into=as_words(output))


class Stage(NamedTuple):
    before: tuple[int, ...]
    after: tuple[int, ...]
    options: tuple[Any, ...]


def in_stages(steps: Steps, family: str, input: Term, output: Term, stages: Sequence[Stage]) -> None:
    """Runs a layer that takes (input, output, *options) once for each stage."""
    if not stages:
        copy(steps, input, output)
    for index, (before, after, options) in enumerate(stages, 1):
        target = output if index == len(stages) else input.blank(shape=after)
        input = input.view(shape=before, keep_rank=0).layer(
            family, *options, into=target.view(shape=after, keep_rank=0)
        )


def axis_by_axis(
    steps: Steps, family: str, input: Term, output: Term, options: Mapping[int, tuple[Any, ...]]
) -> None:
    """Takes each axis of `options` to its size in `output`, as the middle one of three dimensions."""
    shape, stages = input.shape, []
    for axis, arguments in options.items():
        after = replaced(shape, axis, output.dim(axis))
        stages.append(Stage(around(shape, axis), around(after, axis), arguments))
        shape = after
    in_stages(steps, family, input, output, stages)
