"""Matrix products, and the Fourier transform."""

from __future__ import annotations

from ... import ops
from ..._graph import primitives as p
from ..._graph.types import require
from ..._model import xp
from ..._model.fourier import fourier
from ..._values.data_types import Array
from ...ops import Value
from .table import operator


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


@operator("RFFT2D", known="lengths")
def real_fourier(x: Value, lengths: Array) -> Value:
    height, width = xp.ints(lengths)
    pairs = fourier(x[..., :height, :, None], width, inverse=0, onesided=1)
    if height != 1:
        pairs = fourier(pairs.swapaxes(-3, -2), height, inverse=0, onesided=0).swapaxes(-3, -2)
    return p.retype(pairs, dtype="complex64")
