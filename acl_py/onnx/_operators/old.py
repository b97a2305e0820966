"""Operators as they were before opset 7, where that differs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..._graph.types import require
from ..._model import xp
from ..._model.xp import Data
from ..._values.data_types import Array
from ...ops import Value
from .._types import DTYPES
from . import elementwise, moving, products, reducing, resize
from .table import chosen, operator

_TYPE_NAMES = {name.upper(): name for name in DTYPES.values()} | {"FLOAT": "float32", "DOUBLE": "float64"}


def _from_axis(x: Data, axis: int, rank: int) -> Data:
    """Lined up so that its first axis is that one of `rank` axes."""
    after = rank - range(rank)[axis] - x.ndim
    require(after >= 0, f"its second input does not fit from axis {axis}")
    return x.reshape(*x.shape, *[1] * after)


def _binary(
    function: Callable[[Data, Data], Data], a: Data, b: Data, *, broadcast: int = 0, axis: int | None = None
) -> Data:
    return function(a, _from_axis(b, axis, a.ndim) if broadcast and axis is not None and b.size > 1 else b)


for _name, _function in elementwise.BINARY.items():
    operator(_name, on_arrays=True)(functools.partial(_binary, _function))


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    """A vector has a slope for each channel."""
    return elementwise.prelu(x, _from_axis(slope, 1, x.ndim) if slope.ndim == 1 < x.ndim else slope)


@operator("Gemm")
def gemm(a: Value, b: Value, c: Value | None = None, *, broadcast: int = 0, **attributes: Any) -> Value:
    return products.gemm(a, b, c, **attributes)


# Exporters that leave is_test out do not mean to train.
@operator("BatchNormalization")
def batch_norm(*inputs: Value, is_test: int = 1, **attributes: Any) -> Any:
    require(is_test, "ACL does not train")
    return reducing.batch_norm(*inputs, **attributes)


@operator("Dropout", on_arrays=True)
def dropout(x: Data, *, is_test: int = 1, ratio: float = 0.5) -> tuple[Data, Array]:
    require(is_test or not ratio, "ACL does not train")
    return elementwise.kept(x, x.dtype)


@operator("Cast", on_arrays=True)
def cast(x: Data, *, to: str) -> Data:
    return xp.astype(x, chosen("to", to, _TYPE_NAMES))


@operator("Tile", known="count axis", on_arrays=True)
def tile(x: Data, count: Array, axis: Array) -> Data:
    counts = [1] * x.ndim
    counts[int(axis.item())] = int(count.item())
    return xp.tile(x, counts)


@operator("Upsample")
def upsample(x: Value, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Value:
    mode = chosen("mode", mode, {"nearest": "nearest", "bilinear": "linear"})
    return resize.resize_by_scales(x, [1, 1, height_scale, width_scale], mode=mode)


@operator("Pad", on_arrays=True)
def pad(x: Data, *, paddings: list[int], mode: str = "constant", value: float = 0.0) -> Data:
    return moving.pad(x, paddings, value, mode=mode)


operator("Concat", on_arrays=True)(lambda x, *others, axis=1: xp.concatenate([x, *others], axis))
