"""Comparing arrays, with tolerances by type."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._values.data_types import Array

_FLOAT_TOLERANCES = {2: (1e-2, 1e-2), 4: (1e-4, 1e-5), 8: (1e-9, 1e-12)}  # bytes -> rtol, atol


class Difference(NamedTuple):
    largest: float  # the largest absolute error
    problem: str | None  # names the worst element, if any is out of tolerance


def tolerances(array: Array, quantized: bool, rtol: float | None, atol: float | None) -> tuple[float, float]:
    """By default a quantized value may be one step off, and a plain integer must be exact."""
    defaults = _FLOAT_TOLERANCES[array.real.itemsize] if array.dtype.kind in "fc" else (0, int(quantized))
    return defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol


def compare(
    actual: Array,
    expected: Array,
    *,
    quantized: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    where: Array | None = None,
) -> Difference:
    if actual.shape != expected.shape:
        return Difference(np.inf, f"the shape is {actual.shape}, not {expected.shape}")
    rtol, atol = tolerances(actual, quantized, rtol, atol)
    wide = np.result_type(actual, expected, np.float64)
    with np.errstate(invalid="ignore"):
        same = (actual == expected) | ((actual != actual) & (expected != expected))
        error = np.nan_to_num(abs(actual.astype(wide) - expected.astype(wide)), nan=np.inf, posinf=np.inf)
        if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
            error = np.maximum(error, 1)  # 64-bit integers can differ by less than a double shows
        error = np.where(same if where is None else same | ~where, 0, error)
        excess = error - (atol + rtol * np.nan_to_num(abs(expected.astype(wide)), posinf=0))
    if not (excess > 0).any():
        return Difference(float(error.max(initial=0)), None)
    worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    return Difference(
        float(error.max()),
        f"{(excess > 0).sum()} of {excess.size} elements are out of tolerance (rtol {rtol:g}, atol "
        f"{atol:g}); "
        f"the worst, at {worst}, is {actual[worst]} and should be {expected[worst]}",
    )
