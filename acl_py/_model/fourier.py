"""Fourier transforms, as products with tables.

A signal is (rows, length, 1), or (rows, length, 2) with real and imaginary parts. ACL's own FFT takes only
some lengths, and its twiddle factors drift.
"""

from __future__ import annotations

import math

import numpy as np

from .. import ops
from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value, precomputed
from .._values.data_types import Array
from . import xp

_LONGEST_TABLE = 512  # a longer transform is made of short ones
_LONGEST = 2**22


def _turns(steps: Array, whole: int) -> Array:
    """exp(2 pi i * steps / whole), with exact zeros."""
    turned: Array = np.exp(2j * np.pi / whole * (steps % whole)).round(14)
    return turned


def _pairs(numbers: Array) -> Array:
    return np.stack([numbers.real, numbers.imag], -1).astype(np.float32)


def _table(length: int, given: int, parts: int, count: int, sign: int) -> Array:
    turned = _turns(sign * np.outer(np.arange(given), np.arange(count)), length)
    return _pairs(np.stack([turned, turned * 1j][:parts], 1)).reshape(given * parts, -1)


def _twiddles(rows: int, columns: int, sign: int) -> Array:
    return _pairs(_turns(sign * np.outer(np.arange(rows), np.arange(columns)), rows * columns))


def _times(x: Value, factors: Value) -> Value:
    """Of complex numbers."""
    a, b = (p.retype(one, dtype="complex64") for one in (_resized(x, -1, 2), factors))
    return p.retype(a * b, dtype="float32")


def _resized(x: Value, axis: int, size: int) -> Value:
    """Cut, or filled up with zeros."""
    return ops.pad(x, [0, 0] * (-1 - axis) + [0, size - x.shape[axis]])


def _transformed(x: Value, length: int, count: int, sign: int) -> Value:
    """The first `count` of sum(x[j] * exp(sign * 2 pi i * j * k / length)). x may be shorter."""
    rows, given, parts = x.shape
    if length <= _LONGEST_TABLE:
        table = precomputed("dft", _table, length, given, parts, count, sign)
        return (x.reshape(rows, given * parts) @ table).reshape(rows, count, 2)
    first = max(factor for factor in range(1, math.isqrt(length) + 1) if not length % factor)
    if first == 1:
        return _by_chirps(x, length, count, sign)
    second = length // first  # Cooley and Tukey's step
    columns = _resized(x, -2, length).reshape(rows, first, second, parts).swapaxes(1, 2)
    inner = _transformed(columns.reshape(-1, first, parts), first, first, sign).reshape(
        rows, second, first, 2
    )
    turned = _times(inner, precomputed("twiddles", _twiddles, second, first, sign)).swapaxes(1, 2)
    outer = _transformed(turned.reshape(-1, second, 2), second, -(-count // first), sign)
    return outer.reshape(rows, first, -1, 2).swapaxes(1, 2).reshape(rows, -1, 2)[:, :count]


def _by_chirps(x: Value, length: int, count: int, sign: int) -> Value:
    """Bluestein's way for a prime length: a convolution, by transforms of a power of two."""
    size = 2 ** (2 * length).bit_length()
    chirp = _turns(sign * np.arange(length) ** 2, 2 * length)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _transformed(_times(x, xp.as_value(_pairs(chirp[: x.shape[1]]))), size, size, -1)
    filtered = _times(spectrum, xp.as_value(_pairs(np.fft.fft(kernel) / size)))
    return _times(_transformed(filtered, size, count, 1), xp.as_value(_pairs(chirp[:count])))


def fourier(x: Value, length: int, inverse: int, onesided: int) -> Value:
    """Along the last axis but one."""
    require(x.type.is_float and x.shape[-1] in (1, 2), "needs floats, with a last axis of 1 or 2")
    require(0 < length <= _LONGEST, f"takes a length from 1 to 2**22, not {length}")
    half = length // 2 + 1
    signal = ops.astype(x, np.float32).reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    if inverse and onesided:
        require(x.shape[-1] == 2, "needs a complex input for a one-sided inverse")
        signal = signal[:, :half]
        mirrored = np.where(2 * np.arange(signal.shape[1]) % length, 2, 1).astype(np.float32)
        y = _transformed(signal * mirrored[:, None], length, length, 1)[..., :1]
    else:
        require(not onesided or x.shape[-1] == 1, "needs a real input for a one-sided result")
        y = _transformed(signal[:, :length], length, half if onesided else length, 1 if inverse else -1)
    return ops.astype(y / length if inverse else y, x.dtype).reshape(*x.shape[:-2], *y.shape[1:])
