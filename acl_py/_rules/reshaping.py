"""Layers that keep every element, and change at most the shape and the order of the axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._engine.operand import Operand
from .._values.dimensions import Strides
from . import rule
from ._moving import KERNEL_ELEMENT_SIZES, KERNEL_RANK, Stage, as_words, carried, in_stages, padded
from .call import Call

_RESHAPED = ("U8", "S8", "QASYMM8", "QASYMM8_SIGNED", "U16", "S16", "F16", "U32", "S32", "F32")


@rule("Copy", channels=True)
def copy(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, input.shape, input)


@rule("ReshapeLayer", channels=True)
def reshape(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, None, input)
    call.require(output.count == input.count, output, f"must have {input.count} elements, as {input} has")
    if _is_exotic(input):
        call.native(input=as_words(input), output=as_words(output))


@rule("FlattenLayer", channels=True)
def flatten(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, (math.prod(input.shape[:3]), *input.shape[3:]), input)
    if _is_exotic(input) or input.used_rank > KERNEL_RANK:
        call.layer("ReshapeLayer", input, output)


def _is_exotic(operand: Operand) -> bool:
    """ACL's reshape goes by the data type, and knows only the common ones."""
    return operand.spec.channels > 1 or operand.data_type.name not in _RESHAPED


@rule("Transpose", channels=True)
def transpose(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, (input.dim(1), input.dim(0), *input.shape[2:]), input)
    if input.spec.element_size not in KERNEL_ELEMENT_SIZES:
        call.layer("Permute", input, output, (1, 0))


@rule("Permute", channels=True)
def permute(call: Call, input: Operand, output: Operand, perm: Strides) -> None:
    order = list(perm)
    call.require(
        order and sorted(order) == list(range(len(order))),
        "perm",
        f"must hold each axis from 0 to its last once, and is {tuple(order)}",
    )
    order += range(len(order), input.rank)
    shape = padded(input.shape, len(order))
    carried(call, output, [shape[axis] for axis in order], input)
    if input.spec.element_size not in KERNEL_ELEMENT_SIZES:
        words = as_words(input)
        stages = _moves((words.dim(0), *shape), [0, *(axis + 1 for axis in order)])
        in_stages(call, "Permute", words, as_words(output), stages)
    elif input.used_rank > KERNEL_RANK or not 2 <= len(perm) <= KERNEL_RANK:
        in_stages(call, "Permute", input, output, _moves(shape, order))
    elif call.backend == "CPP" or (len(perm) == 2 and call.version < (21, 0)):
        # CPP steps twice along a fourth dimension that `perm` leaves out, and the old NE takes no pair.
        call.native(perm=Strides([*perm, *range(len(perm), KERNEL_RANK)]))


def _moves(shape: Sequence[int], wanted: Sequence[int]) -> list[Stage]:
    """Any permutation, as four-dimensional ones that each bring a run of axes to its place."""
    wanted = [axis for axis in wanted if shape[axis] > 1]
    order, stages = sorted(wanted), []
    for place, axis in enumerate(wanted):
        start = end = order.index(axis)
        if start == place:
            continue
        while end < len(order) and order[end] == wanted[place + end - start]:
            end += 1
        groups = order[:place], order[place:start], order[start:end], order[end:]
        a, b, c, d = (math.prod(shape[one] for one in group) for group in groups)
        stages.append(Stage((a, b, c, d), (a, c, b, d), ((0, 2, 1, 3),)))
        order = groups[0] + groups[2] + groups[1] + groups[3]
    return stages
