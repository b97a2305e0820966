"""Between real values and stored ones. Where to_steps follows to_real, the passes put ACL's int8 layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from .._graph.types import require
from .._graph.value import Value, held_by
from . import xp
from .xp import Data

_BYTES = ("int8", "uint8")


def is_one(*numbers: Data) -> bool:
    """Whether each of these scales and zero points is one known number, or absent."""
    return all(one is None or (isinstance(one, np.ndarray) and one.size == 1) for one in numbers)


def _spread(number: Data, x: Data, axis: int, block: int, dtype: Any = np.float32) -> Data:
    """As floats that broadcast with x."""
    number = xp.astype(number, dtype)
    if block:
        return xp.take(number, np.arange(x.shape[axis]) // block, axis)
    if number.size == 1:
        return number.reshape(())
    require(number.shape == (x.shape[axis],), f"needs one scale, or one for each index of axis {axis}")
    return number.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def to_steps(
    x: Data, scale: Data, zero: Data, dtype: Any, axis: int = 1, block: int = 0, precision: Any = np.float32
) -> Data:
    x = xp.astype(x, precision)
    is_native = xp.is_traced(x) and np.dtype(dtype).name in _BYTES
    if is_native and precision == np.float32 and is_one(scale, zero) and scale.item() > 0:
        return ops.stored_values(ops.quantize(x, scale.item(), 0 if zero is None else zero.item(), dtype))
    steps = xp.round(xp.astype(xp.divide(x, _spread(scale, x, axis, block, precision)), np.float32))
    steps = steps if zero is None else steps + _spread(zero, x, axis, block)
    return ops.stored_values(ops.quantize(steps, 1.0, 0, dtype)) if is_native else xp.astype(steps, dtype)


def to_real(x: Value, scale: Data, zero: Data, axis: int = 1, block: int = 0) -> Value:
    """int8 weights stay as they are, for the passes."""
    is_known = not xp.is_traced(scale, zero) and not block and (scale > 0).all()
    if is_known and x.dtype.name in _BYTES and is_one(scale, zero):
        return ops.dequantize(ops.as_quantized(x, scale.item(), 0 if zero is None else zero.item()))
    if is_known and x.dtype == np.int8 and held_by(x) and not np.any(zero):
        return ops.dequantize(ops.as_quantized(x.swapaxes(0, axis), scale)).swapaxes(0, axis)
    return xp.as_value(scaled(xp.as_array(x), scale, zero, axis, block))


def scaled(x: Data, scale: Data, zero: Data, axis: int, block: int) -> Data:
    """(x - zero) * scale, in float32."""
    steps = xp.astype(x, np.float32)
    steps = steps if zero is None else xp.subtract(steps, _spread(zero, x, axis, block))
    return xp.multiply(steps, _spread(scale, x, axis, block))
