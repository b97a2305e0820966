"""Other ways to put the axes of a ReductionOperation, an ArgMinMaxLayer or a ReduceMean."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from ..._rules.reduction import reduced_shape
from ..planner import Steps
from ..term import Term

Axes = int | Iterable[int]


def axes_of(input: Term, axis: Axes) -> list[int]:
    return [one + input.rank * (one < 0) for one in ([axis] if isinstance(axis, int) else axis)]


def terms_of(input: Term, axis: Axes) -> int:
    return math.prod(map(input.dim, axes_of(input, axis)))


def merge_neighbours(input: Term, axis: Axes) -> tuple[Term, list[int]]:
    """A real view with no 1s, in which reduced and kept dimensions alternate, and its reduced axes."""
    axes = axes_of(input, axis)
    sizes = [(input.spec.channels, False), *((size, at in axes) for at, size in enumerate(input.shape))]
    runs = [
        (math.prod(size for size, _ in run), is_reduced)
        for is_reduced, run in itertools.groupby((one for one in sizes if one[0] > 1), lambda one: one[1])
    ]
    if not any(is_reduced for _, is_reduced in runs):
        runs.insert(0, (1, True))
    view = input.view(channels=1, shape=[size for size, _ in runs])
    return view, [at for at, (_, is_reduced) in enumerate(runs) if is_reduced]


def native_along(steps: Steps, input: Term, output: Term, axis: int) -> None:
    """ReductionOperation or ArgMinMaxLayer, on another form of the input."""
    keeps = {"keep_dims": True} if steps.family == "ReductionOperation" else {}
    shape = reduced_shape(input.shape, [axis], bool(keeps)) or (1,)
    steps.native(input=input, axis=axis, output=output.view(channels=1, shape=shape), **keeps)


def reduce_in_turn(input: Term, output: Term, axis: Axes, op: str) -> None:
    """A ReductionOperation for each run of neighbouring axes."""
    source, axes = merge_neighbours(input, axis)
    for at in axes:
        shape = reduced_shape(source.shape, [at])
        source = source.reduced(
            at, op, output.view(channels=1, shape=shape) if at == axes[-1] else source.blank(shape=shape)
        )
