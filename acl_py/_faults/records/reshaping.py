"""Layers that keep every element, and change at most the shape and the order of the axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._engine.operand import Operand
from ..._rules._moving import with_trailing_ones
from ..._values.dimensions import Strides
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import ALL, ALL_WITH_CPP, Detour, Fault, Symptom, Where
from ._moving import COMMON_TYPES, EITHER, KERNEL_RANK, Stage, as_words, in_stages, is_narrow, numbered

Fault(
    "reshape-rare-types",
    "ReshapeLayer throws for 64-bit, 16-bit quantized and other rare types, and moves one channel of several",
    Where("ReshapeLayer", seen="20.08", fixed="24.11"),
    applies=lambda input: input.spec.channels > 1 or input.data_type.name not in COMMON_TYPES,
    remedy=Detour(
        "the same bytes are moved as plain integers",
        lambda steps, input, output: steps.native(input=as_words(input), output=as_words(output)),
    ),
    reproducer=lambda: Problem(holding([[1j], [2j]]), wanted([1j, 2j])),
)

Fault(
    "transpose-wide-elements",
    "Transpose takes elements of 1, 2 or 4 bytes alone",
    Where("Transpose", seen=ALL, backends="NE CL"),
    applies=lambda input: not is_narrow(input),
    remedy=Detour(
        "Permute runs instead", lambda steps, input, output: steps.layer("Permute", input, output, (1, 0))
    ),
    reproducer=lambda: Problem(holding(numbered(2, 3), "S64"), wanted(numbered(2, 3).T, "S64")),
    symptom=EITHER,
)


def _moves(shape: Sequence[int], perm: Sequence[int]) -> list[Stage]:
    """Any permutation, as four-dimensional ones that each bring a run of axes to its place."""
    shape = with_trailing_ones(shape, len(perm))
    goal = [axis for axis in (*perm, *range(len(perm), len(shape))) if shape[axis] > 1]
    order, stages = sorted(goal), []
    for place, axis in enumerate(goal):
        start = end = order.index(axis)
        if start == place:
            continue
        while end < len(order) and order[end] == goal[place + end - start]:
            end += 1
        groups = order[:place], order[place:start], order[start:end], order[end:]
        a, b, c, d = (math.prod(shape[one] for one in group) for group in groups)
        stages.append(Stage((a, b, c, d), (a, c, b, d), ((0, 2, 1, 3),)))
        order = groups[0] + groups[2] + groups[1] + groups[3]
    return stages


def _permute_words(steps: Steps, input: Operand, output: Operand, perm: Strides) -> None:
    words = as_words(input)
    stages = _moves((words.dim(0), *input.shape), [0, *(axis + 1 for axis in perm)])
    in_stages(steps, "Permute", words, as_words(output), stages)


Fault(
    "permute-wide-elements",
    "Permute throws, or moves only a part of each element, unless that has 1, 2 or 4 bytes",
    Where("Permute", seen=ALL_WITH_CPP, backends="NE CPP CL"),
    applies=lambda input: not is_narrow(input),
    remedy=Detour("the same bytes are moved as plain integers", _permute_words),
    reproducer=lambda: Problem(holding(numbered(2, 3, 2) * 1j), wanted(numbered(2, 3, 2).T * 1j), (2, 1, 0)),
    symptom=EITHER,
)

Fault(
    "permute-high-rank",
    "Permute is wrong above four dimensions, or refuses them",
    Where("Permute", seen=ALL_WITH_CPP, backends="NE CPP CL"),
    applies=lambda input, perm: max(input.used_rank, len(perm)) > KERNEL_RANK,
    remedy=Detour(
        "one or more permutations of four merged dimensions",
        lambda steps, input, output, perm: in_stages(
            steps, "Permute", input, output, _moves(input.shape, perm)
        ),
    ),
    reproducer=lambda: Problem(
        holding(numbered(2, 2, 2, 2, 3)), wanted(numbered(2, 2, 2, 2, 3).swapaxes(1, 4)), (3, 1, 2, 0)
    ),
    symptom=EITHER,
)

_LENGTHENED = Detour(
    "the vector is lengthened to four",
    lambda steps, perm: steps.native(perm=Strides([*perm, *range(len(perm), KERNEL_RANK)])),
)


def _swap_by_a_pair() -> Problem:
    return Problem(holding(numbered(2, 2, 2, 3)), wanted(numbered(2, 2, 2, 3).swapaxes(2, 3)), (1, 0))


Fault(
    "permute-short-vector",
    "NEPermute refuses a vector of fewer than three axes",
    Where("Permute", seen="20.08", fixed="24.11"),
    applies=lambda perm: len(perm) < 3,
    remedy=_LENGTHENED,
    reproducer=_swap_by_a_pair,
    symptom=Symptom.REFUSED,
)

Fault(
    "permute-double-step",
    "CPPPermute steps twice along the last dimension when the vector leaves out two or more",
    Where("Permute", seen=ALL_WITH_CPP, backends="CPP"),
    applies=lambda input, perm: input.used_rank > len(perm) + 1,
    remedy=_LENGTHENED,
    reproducer=_swap_by_a_pair,
)
