"""Checking that the sides agree, timing them in turn, and judging their ratio."""

from __future__ import annotations

import gc
import math
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Side = Callable[[int], float]  # does the work that many times, and returns the seconds
SAMPLE_SECONDS = 0.004  # short, so that a change in the machine's speed reaches every side alike
MIN_ROUNDS = 7
HEADER = "| Work | acl_py | Beside | Ratio (quartiles) | Target | |\n|---|---|---|---|---|---|"


class Target(NamedTuple):
    """At most `factor` times the other side."""

    factor: float

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.factor

    def __str__(self) -> str:
        return f"≤ {self.factor:g}x"


def check_same(work: str, expected: ArrayLike, *results: ArrayLike, tolerance: float = 1e-4) -> None:
    """`tolerance` is a share of the range of the expected values."""
    wanted = np.asarray(expected, np.float64)
    for result in map(np.asarray, results):
        if result.shape != wanted.shape:
            raise SystemExit(f"{work}: one side gives the shape {result.shape}, not {wanted.shape}")
        error = np.abs(result - wanted).max()
        if not error <= tolerance * np.ptp(wanted):
            raise SystemExit(f"{work}: the sides differ by {error:g}, in a range of {np.ptp(wanted):g}")


def timed(statement: str, **names: Any) -> Side:
    """A statement has no call around it, as a function would. The garbage collector stays on."""
    return timeit.Timer(statement, gc.enable, globals=names).timeit


def alternate(*sides: Side, seconds: float = 1.5, rounds: int = MIN_ROUNDS) -> list[list[float]]:
    """For each side, the time of one repeat in each round. A different side starts each round."""
    loops, round_seconds = [], 0.0
    for side in sides:
        once = side(1)  # also does any one-off work
        if once < 1:
            once = side(1)
        if once < SAMPLE_SECONDS / 10:
            once = side(10) / 10
        loops.append(math.ceil(SAMPLE_SECONDS / once))
        round_seconds += loops[-1] * once
    samples: list[list[float]] = [[] for _ in sides]
    for first in range(max(rounds, int(seconds / round_seconds))):
        for turn in range(len(sides)):
            index = (first + turn) % len(sides)
            samples[index].append(sides[index](loops[index]) / loops[index])
    return samples


def as_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


def _quartiles(values: Sequence[float], show: Callable[[float], str]) -> str:
    if len(values) < 2:
        return ""
    low, _, high = statistics.quantiles(values, method="inclusive")
    return f" ({show(low)} to {show(high)})"


def _print_row(*cells: str, target: object, met: bool) -> None:
    verdict = ["", ""] if target is None else [str(target), "met" if met else "**missed**"]
    print(f"| {' | '.join([*cells, *verdict])} |", flush=True)


def report_ratio(
    work: str,
    ours: Sequence[float],
    other: str,
    theirs: Sequence[float],
    target: Target | None = None,
    *,
    faster: bool = False,
    show: Callable[[float], str] = as_time,
) -> None:
    """Prints the ratio of the medians, and the quartiles of the ratios within each round."""
    above, below = (theirs, ours) if faster else (ours, theirs)
    ratio = statistics.median(above) / statistics.median(below)
    digits = "{:.3f}" if ratio < 2 else "{:.2f}" if ratio < 10 else "{:.1f}"
    spread = _quartiles([a / b for a, b in zip(above, below, strict=True)], digits.format)
    _print_row(
        work,
        show(statistics.median(ours)),
        f"{other} {show(statistics.median(theirs))}",
        f"{digits.format(ratio)}x{' faster' * faster}{spread}",
        target=target,
        met=target is not None and target.is_met(ratio),
    )


def report_time(work: str, ours: Sequence[float], limit: float | None = None) -> None:
    median = statistics.median(ours)
    cells = work, as_time(median) + _quartiles(ours, as_time), "", ""
    _print_row(*cells, target=limit and f"≤ {as_time(limit)}", met=limit is not None and median <= limit)
