"""Assertions on values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._faults.compare import compare
from .._faults.problem import Data, store
from .._generated.enums import DataType
from .._graph.arrays import QuantizedArray
from .._mirror.tensor import BaseTensor, storage_of
from .._values.data_types import QUANTIZED, Array
from ..errors import ValidationError

_BFLOAT16_TOLERANCE = 2e-2  # it keeps 8 bits, so this is two or three units in the last place


def real_values(tensor: BaseTensor, *, channel_axis: int = 0) -> Array:
    """A copy of what a tensor's values stand for, as float64, complex128 or int64, to feed a reference.

    `channel_axis` is NumPy's axis of per-channel scales.
    """
    if not isinstance(tensor, BaseTensor):
        raise TypeError(f"real_values takes a tensor, not {type(tensor).__name__}")
    spec, stored = storage_of(tensor).spec, storage_of(tensor).read()
    if spec.data_type is DataType.BFLOAT16:
        return (stored.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    if stored.dtype == np.uint64:  # int64 would wrap
        return stored
    axis, scales = range(stored.ndim)[channel_axis], len(spec.quantization.scale())
    if scales > 1 and stored.shape[axis] != scales:
        raise ValidationError(f"{tensor!r} has {scales} scales; pass the axis of that size as channel_axis")
    return Data(spec.data_type, stored, quantization=spec.quantization, channel_axis=axis).real


def _check_tolerances(**tolerances: float | None) -> None:
    for name, tolerance in tolerances.items():
        if tolerance is not None and not 0 <= tolerance < np.inf:
            raise ValidationError(f"{name} must be finite and not negative, not {tolerance}")


def assert_close(
    actual: BaseTensor | ArrayLike,
    expected: BaseTensor | ArrayLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raises an AssertionError that names the worst element, unless the shapes match and the values are
    close.

    The default tolerances follow the type of `actual`. For a quantized tensor, atol counts steps, and
    `expected` holds real values, unless it is an array of the tensor's own dtype.
    """
    __tracebackhide__ = True
    _check_tolerances(rtol=rtol, atol=atol)
    wanted = real_values(expected) if isinstance(expected, BaseTensor) else np.atleast_1d(expected)
    kind = storage_of(actual).spec.data_type if isinstance(actual, BaseTensor) else None
    if not isinstance(actual, BaseTensor):
        found = np.atleast_1d(actual)
    elif kind is DataType.BFLOAT16:
        found = real_values(actual)
        rtol, atol = (_BFLOAT16_TOLERANCE if tolerance is None else tolerance for tolerance in (rtol, atol))
    else:
        found = storage_of(actual).read()
        if kind in QUANTIZED and wanted.dtype.newbyteorder("=") != found.dtype:
            if len(storage_of(actual).spec.quantization.scale()) > 1:
                raise ValidationError(f"{actual!r} has several scales; expect its stored values, as int8")
            if np.isnan(wanted).any():
                raise AssertionError("the expected values include NaN, which no quantized tensor holds")
            wanted = store(wanted, storage_of(actual).spec.data_type, storage_of(actual).spec.quantization)
    if problem := compare(found, wanted, quantized=kind in QUANTIZED, rtol=rtol, atol=atol).problem:
        raise AssertionError(problem + " (stored values; atol counts steps)" * (kind in QUANTIZED))


def assert_all_close(
    actual: Mapping[str, Any], expected: Mapping[str, Any], *, tolerance: float = 1e-4, atol: float = 0
) -> None:
    """Compares two dicts, such as those of Pipeline.intermediates, and names the first value that goes wrong.

    `tolerance` is a part of each expected value's largest magnitude, or of 1 if it is all zeros, and `atol`
    is added to that. A QuantizedArray counts as its real values, and may be one step off besides. Names that
    only one side has are passed over.
    """
    __tracebackhide__ = True
    _check_tolerances(tolerance=tolerance, atol=atol)
    scales = {name: largest_of(expected[name]) or 1 for name in actual if name in expected}
    assert_within(actual, expected, {name: tolerance * scale for name, scale in scales.items()}, atol)


def largest_of(item: Any) -> float:
    """The largest finite magnitude."""
    values = _real(item)[0]
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def assert_within(
    actual: Mapping[str, Any], expected: Mapping[str, Any], allowed: Mapping[str, float], atol: float = 0
) -> None:
    """`allowed` is the error of each value to compare, unless it is expected as integers, which are exact."""
    __tracebackhide__ = True
    if not allowed:
        raise AssertionError("the two have no name in common")
    for count, (name, error) in enumerate(allowed.items()):
        (found, step), (wanted, other_step) = _real(actual[name]), _real(expected[name])
        limit = atol + 1.001 * max(step, other_step) + (error if wanted.dtype.kind in "fc" else 0)
        if problem := compare(found, wanted, rtol=0, atol=limit).problem:
            raise AssertionError(
                f"the first value that differs is {name!r}, after {count} that agree: {problem}"
            )


def _real(item: Any) -> tuple[Array, float]:
    """The values, and the size of a step."""
    if isinstance(item, QuantizedArray):
        return ((item.values.T.astype(np.float64) - item.zero_point) * item.scale).T, max(item.type.scale)
    array = np.asarray(item)
    return array.astype(np.uint8) if array.dtype == np.bool_ else array, 0
