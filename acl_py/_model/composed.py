"""Operators that the formats have in common, and that are made of several functions of xp."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import ops
from .._values.data_types import Array
from . import xp
from .xp import Data


def sign(x: Data) -> Data:
    capped = xp.where(x > 0, xp.number(1, x), x)
    return capped if x.dtype.kind == "u" else xp.where(x < 0, xp.number(-1, x), capped)


def clip(x: Data, min: Data = None, max: Data = None) -> Data:
    """A bound may be a number too, as ONNX's attributes were before opset 11."""
    low, high = (_bound(one, x) for one in (min, max))
    if xp.is_traced(x) and x.type.is_float and not xp.is_traced(low, high):
        return ops.clip(x, *(None if one is None else one.item() for one in (low, high)))
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


def _bound(bound: Data, x: Data) -> Data:
    bound = xp.as_array(bound)
    if bound is None or xp.is_traced(bound):
        return bound
    bound = np.asarray(bound, x.dtype).reshape(())
    # Exporters leave an int64 open with the ends of that type, and data has 32 bits.
    is_open = xp.is_traced(x) and x.dtype == np.int64 and abs(bound.item()) >= 2**63 - 1
    return np.asarray(bound.clip(-(2**31), 2**31 - 1)) if is_open else bound


def stepping(axis: int, step: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(None, None, step))


def running(
    function: Callable[[Data, int], Data],
    start: int,
    x: Data,
    axis: Array,
    *,
    exclusive: int = 0,
    reverse: int = 0,
) -> Data:
    along = range(x.ndim)[axis.item()]
    order = stepping(along, -1 if reverse else 1)
    terms = x[order]
    if exclusive and x.size:
        terms = xp.pad(terms, [(1, -1) if other == along else (0, 0) for other in range(x.ndim)], value=start)
    return function(terms, along)[order]
