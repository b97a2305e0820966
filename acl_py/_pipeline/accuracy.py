"""How far int8 is from float, and which layers to keep in float so that it is near enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._graph.arrays import leaves, unpack

MOST_GROUPS = 64  # each takes a trial. A fixed number keeps the time linear in the layers


def _real(result: Any) -> Any:
    array, kind = unpack(result)
    return (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64).ravel() - kind.zero_point


def _by_size(exact: Any, rough: Any) -> float:
    """Where sizes depend on the data and differ, elements cannot be paired. It is as if the rest agreed."""
    return 1 - math.sqrt(min(exact.size, rough.size) / max(exact.size, rough.size))


def _of_one_output(exact: Sequence[Any], rough: Sequence[Any], is_real: bool) -> float:
    pairs = list(zip(map(_real, exact), map(_real, rough), strict=True))
    unpaired = sum(_by_size(a, b) for a, b in pairs if a.size != b.size) / len(pairs)
    pairs = [(a, b) for a, b in pairs if a.size == b.size]
    if not pairs:
        return unpaired
    a, b = map(np.concatenate, zip(*pairs, strict=True))
    a, b = a[np.isfinite(a)], b[np.isfinite(a)]  # a mask's -inf says nothing
    if np.array_equal(a, b):
        return unpaired
    if not is_real:
        return unpaired + float(np.mean(a != b))
    norms = float(np.linalg.norm(a) * np.linalg.norm(b))
    return unpaired + (max(0.0, 1 - float(a @ b) / norms) if 0 < norms < math.inf else 1.0)


def distance(exact: Sequence[Any], rough: Sequence[Any]) -> float:
    """1 - cosine of the worst output, over these samples' results together.

    Integers, such as labels, count where there is nothing else, by the part of them that differs.
    """
    outputs: dict[tuple[int, bool], tuple[list[Any], list[Any]]] = {}
    for expected, got in zip(map(leaves, exact), map(leaves, rough), strict=True):
        if len(expected) != len(got):  # a sequence whose length depends on the data
            return 1.0
        for at, (a, b) in enumerate(zip(expected, got, strict=True)):
            kind = unpack(a)[1]
            sides = outputs.setdefault((at, kind.is_float or bool(kind.scale)), ([], []))
            sides[0].append(a)
            sides[1].append(b)
    has_reals = any(is_real for _, is_real in outputs)
    return max(
        (_of_one_output(*sides, is_real) for (_, is_real), sides in outputs.items() if is_real == has_reals),
        default=0.0,
    )


def choose(
    works: Sequence[int], measure: Callable[[Sequence[int]], float], tolerance: float
) -> tuple[Sequence[int], float]:
    """The layers to have in int8, and the distance that `measure` gave for them.

    Each layer is tried alone, or with its neighbours in a deep network. Those that do the least harm for
    their work then go into int8, as far as the tolerance allows.
    """
    everything = range(len(works))
    reached = measure(everything)
    if reached <= tolerance:
        return everything, reached
    count = min(len(works), MOST_GROUPS)
    groups = [everything[at * len(works) // count : (at + 1) * len(works) // count] for at in range(count)]
    if count > 1:
        groups.sort(key=lambda group: measure(group) / sum(works[at] for at in group))
    best: tuple[Sequence[int], float] = ([], 0.0)
    passes, fails = 0, count
    while fails - passes > 1:
        middle = (passes + fails) // 2
        layers = [at for group in groups[:middle] for at in group]
        if (reached := measure(layers)) <= tolerance:
            passes, best = middle, (layers, reached)
        else:
            fails = middle
    return best
