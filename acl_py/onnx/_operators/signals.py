"""Fourier transforms, as products with tables, and what goes with them.

A signal is (rows, length, 1), or (rows, length, 2) with real and imaginary parts. ACL's own FFT takes only
some lengths, and its twiddle factors drift.
"""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import require
from ..._graph.value import precomputed
from ..._model import xp
from ..._model.model import require_size
from ..._values.data_types import Array
from ...ops import Value
from .._types import FLOAT, dtype_of
from .table import operator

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


def _fourier(x: Value, length: int, inverse: int, onesided: int) -> Value:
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


@operator("DFT", since=20, known="length axis")
def dft(
    x: Value, length: Array | None = None, axis: Array | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    along = range(x.ndim)[-2 if axis is None else axis.item()]
    require(along < x.ndim - 1, "its last axis is for the real and imaginary parts")
    usual = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    y = _fourier(x.swapaxes(along, -2), usual if length is None else length.item(), inverse, onesided)
    return y.swapaxes(along, -2)


@operator("DFT", known="length")
def old_dft(
    x: Value, length: Array | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft(x, length, np.array(axis), inverse=inverse, onesided=onesided)


@operator("STFT", known="step length")
def stft(
    x: Value, step: Array, window: Value | None = None, length: Array | None = None, *, onesided: int = 1
) -> Value:
    x = x[..., None] if x.ndim == 2 else x  # as PyTorch's exporter writes it
    (batch, samples, parts), hop = x.shape, step.item()
    size = length.item() if length is not None else samples if window is None else len(window)
    require(window is None or window.shape == (size,), f"the window must have the frame's length, {size}")
    require(hop > 0 and 0 < size <= samples, "needs a step above 0, and a frame no longer than the signal")
    block, count = math.gcd(hop, size), (samples - size) // hop + 1  # frames are made of whole blocks
    require_size("its frames", (batch, count, size, parts), np.float32)
    blocks = x[:, : samples - samples % block].reshape(batch, samples // block, block * parts)
    places = np.arange(count)[:, None] * (hop // block) + np.arange(size // block)
    frames = ops.take(blocks, places, 1).reshape(batch, count, size, parts)
    return _fourier(frames if window is None else frames * window[:, None], size, 0, onesided)


@operator("MelWeightMatrix", known="bands length rate low high", on_arrays=True)
def mel_weights(
    bands: Array, length: Array, rate: Array, low: Array, high: Array, *, output_datatype: int = FLOAT
) -> Array:
    """The corners of the triangles lie on whole bins, as in ONNX's tests and in onnxruntime."""
    count, bins = bands.item(), length.item() // 2 + 1
    require_size("its result", (bins, count + 2), np.float64)
    lowest, highest = (math.log1p(edge.item() / 700) for edge in (low, high))
    mels = np.linspace(lowest, highest, count + 2, endpoint=False)
    corners = (length.item() + 1) * (700 * np.expm1(mels)) // rate.item()
    require(((corners >= 0) & (corners < bins)).all(), "its edges must lie from 0 to half of the sample rate")
    left, centre, right, at = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
    slopes = np.where(at < centre, centre - left, right - centre)
    weights: Array = np.maximum(1 - abs(at - centre) / np.maximum(slopes, 1), 0)
    return weights.astype(dtype_of(output_datatype))
