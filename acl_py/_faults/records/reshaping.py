"""Layers that keep every element, and change at most the shape and the order of the axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._rules._moving import with_trailing_ones
from ..._values.dimensions import Strides
from ._moving import COMMON_TYPES, KERNEL_RANK, Stage, as_words, in_stages, is_narrow
from ._vocabulary import *

Defect(
    "reshape-rare-types",
    "ReshapeLayer throws for 64-bit, 16-bit quantized and other rare types, and moves one channel of several",
    before_24_11("ReshapeLayer"),
    applies=lambda input: input.spec.channels > 1 or input.data_type.name not in COMMON_TYPES,
    remedy=viewing("the same bytes are moved as plain integers", as_words),
    reproducer=lambda: Problem(given([[1], [2]], "S64"), expect([1, 2], "S64")),
    symptom=THROWS,
    source="NEReshapeLayerKernel.cpp: run_op",
)

Limit(
    "transpose-wide-elements",
    "Transpose takes elements of 1, 2 or 4 bytes alone",
    on_cpu_and_cl("Transpose"),
    applies=lambda input: not is_narrow(input),
    remedy=Detour("Permute runs instead", lambda input, output: input.permuted(1, 0, into=output)),
    reproducer=lambda: Problem(given(numbered(2, 3), "S64"), expect(numbered(2, 3).T, "S64")),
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


def _permute_words(steps: Steps, input: Term, output: Term, perm: Strides) -> None:
    words = as_words(input)
    stages = _moves((words.dim(0), *input.shape), [0, *(axis + 1 for axis in perm)])
    in_stages(steps, "Permute", words, as_words(output), stages)


_PERMUTE = on_cpp("Permute", backends="NE CPP CL")
Defect(
    "permute-wide-elements",
    "Permute throws, or moves only a part of each element, unless that has 1, 2 or 4 bytes",
    _PERMUTE,
    applies=lambda input: not is_narrow(input),
    remedy=Detour("the same bytes are moved as plain integers", _permute_words),
    reproducer=lambda: Problem(given(numbered(2, 3, 2) * 1j), expect(numbered(2, 3, 2).T * 1j), (2, 1, 0)),
    symptom=THROWS | REFUSED,
    source="CpuPermuteKernel.cpp: run_op",
)

Limit(
    "permute-high-rank",
    "Permute supports at most four dimensions",
    _PERMUTE,
    applies=lambda input, perm: max(input.used_rank, len(perm)) > KERNEL_RANK,
    remedy=Detour(
        "one or more permutations of four merged dimensions",
        lambda steps, input, output, perm: in_stages(
            steps, "Permute", input, output, _moves(input.shape, perm)
        ),
    ),
    reproducer=lambda: Problem(
        given(numbered(2, 2, 2, 2, 3)), expect(numbered(2, 2, 2, 2, 3).swapaxes(1, 4)), (3, 1, 2, 0)
    ),
    symptom=EITHER,
)

_LENGTHENED = Detour(
    "the vector is lengthened to four",
    lambda steps, perm: steps.native(perm=Strides([*perm, *range(len(perm), KERNEL_RANK)])),
)


def _swap_by_a_pair() -> Problem:
    return Problem(given(numbered(2, 2, 2, 3)), expect(numbered(2, 2, 2, 3).swapaxes(2, 3)), (1, 0))


Limit(
    "permute-short-vector",
    "NEPermute refuses a vector of fewer than three axes",
    before_24_11("Permute"),
    applies=lambda perm: len(perm) < 3,
    remedy=_LENGTHENED,
    reproducer=_swap_by_a_pair,
    symptom=REFUSED,
)

Defect(
    "permute-double-step",
    "CPPPermute steps twice along the last dimension when the vector leaves out two or more",
    on_cpp("Permute"),
    applies=lambda input, perm: input.used_rank > len(perm) + 1,
    remedy=_LENGTHENED,
    reproducer=_swap_by_a_pair,
    symptom=CRASH,
    source="CPPPermuteKernel.cpp: run_permute",
)
