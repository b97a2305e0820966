"""Matrix products."""

from __future__ import annotations

import numpy as np

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import require
from ..._model import xp
from ..._values.data_types import Array
from ...ops import Value
from .table import operator

_LONGEST_TRANSFORM = 2048


@operator("FULLY_CONNECTED")
def fully_connected(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    keep_num_dims: bool = False,
    weights_format: int = 0,
) -> Value:
    require(not weights_format, "takes no shuffled weights")
    rows = x if keep_num_dims else x.reshape(-1, weight.shape[-1])
    return ops.linear(rows, weight, None if bias is None else bias.reshape(-1))


@operator("BATCH_MATMUL")
def batch_matmul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return ops.matmul(a.swapaxes(-1, -2) if adj_x else a, b.swapaxes(-1, -2) if adj_y else b)


def _turns(count: int, length: int, terms: int) -> tuple[Array, Array]:
    """The real and the imaginary part of the first rows and columns of a Fourier matrix."""
    angles = np.outer(np.arange(count), np.arange(terms)) * (-2 * np.pi / length)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


@operator("RFFT2D", known="lengths")
def real_fourier(x: Value, lengths: Array) -> Value:
    """As products, which suit the short frames of a spectrogram, and need no padding."""
    height, width = xp.ints(lengths)
    require(
        0 < min(height, width) <= max(height, width) <= _LONGEST_TRANSFORM,
        f"takes lengths from 1 to {_LONGEST_TRANSFORM}",
    )
    x = x[..., :height, :width]
    real, imaginary = (ops.linear(x, part) for part in _turns(width // 2 + 1, width, x.shape[-1]))
    if height > 1:
        cos, sin = map(xp.as_value, _turns(height, height, x.shape[-2]))
        real, imaginary = cos @ real - sin @ imaginary, sin @ real + cos @ imaginary
    return p.retype(ops.stack([real, imaginary], -1), dtype="complex64")
