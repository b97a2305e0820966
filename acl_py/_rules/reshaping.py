"""Layers that keep every element, and change at most the shape and the order of the axes."""

from __future__ import annotations

import math

from .._engine.operand import Operand
from .._values.dimensions import Strides
from . import rule
from ._moving import carried, with_trailing_ones
from .call import Call


@rule("Copy", channels=True)
def copy(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, input.shape, input)


@rule("ReshapeLayer", channels=True)
def reshape(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, None, input)
    call.require(output.count == input.count, output, f"must have {input.count} elements, as {input} has")


@rule("FlattenLayer", channels=True)
def flatten(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, (math.prod(input.shape[:3]), *input.shape[3:]), input)


@rule("Transpose", channels=True)
def transpose(call: Call, input: Operand, output: Operand) -> None:
    carried(call, output, (input.dim(1), input.dim(0), *input.shape[2:]), input)


@rule("Permute", channels=True)
def permute(call: Call, input: Operand, output: Operand, perm: Strides) -> None:
    order = list(perm)
    call.require(
        order and sorted(order) == list(range(len(order))),
        "perm",
        f"must hold each axis from 0 to its last once, and is {tuple(order)}",
    )
    order += range(len(order), input.rank)
    shape = with_trailing_ones(input.shape, len(order))
    carried(call, output, [shape[axis] for axis in order], input)
