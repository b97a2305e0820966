"""Fourier transforms, and what goes with them."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model.fourier import fourier
from ..._model.model import require_size
from ..._values.data_types import Array
from ...ops import Value
from .._types import FLOAT, dtype_of
from .table import operator


@operator("DFT", since=20, known="length axis")
def dft(
    x: Value, length: Array | None = None, axis: Array | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    along = range(x.ndim)[-2 if axis is None else axis.item()]
    require(along < x.ndim - 1, "its last axis is for the real and imaginary parts")
    usual = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    y = fourier(x.swapaxes(along, -2), usual if length is None else length.item(), inverse, onesided)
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
    return fourier(frames if window is None else frames * window[:, None], size, 0, onesided)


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
