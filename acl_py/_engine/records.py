"""What a timed run found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class KernelTime(NamedTuple):
    name: str  # after a slash comes the micro-kernel, where ACL tells it
    seconds: float


class Record(NamedTuple):
    """Of one step."""

    seconds: float
    kernels: list[KernelTime]


def median_kernels(runs: Sequence[Sequence[Record]]) -> tuple[KernelTime, ...]:
    """Each run has the records of the same steps.

    A kernel that runs several times counts once, with their sum.
    """
    totals: list[dict[str, float]] = [{} for _ in runs]
    for total, records in zip(totals, runs, strict=True):
        for name, seconds in (kernel for record in records for kernel in record.kernels):
            total[name] = total.get(name, 0) + seconds
    return tuple(
        KernelTime(name, float(np.median([one.get(name, 0) for one in totals]))) for name in totals[-1]
    )
