"""Operators that make constants, and those that take nothing else."""

from __future__ import annotations

import math

import numpy as np

from ..._graph.types import require
from ..._model import xp
from ..._model.model import require_size
from ..._model.xp import Data
from ..._values.data_types import Array
from .._types import FLOAT, dtype_of
from .table import operator

operator("Det", constants_only=True)(lambda x: np.linalg.det(x))


@operator("Constant", on_arrays=True)
def constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Array:
    given = [one for one in (value, sparse_value) if isinstance(one, np.ndarray)]
    given += [np.array(one, np.float32) for one in (value_float, value_floats) if one is not None]
    given += [np.array(one, np.int64) for one in (value_int, value_ints) if one is not None]
    require(len(given) == 1, "needs exactly one value")
    return given[0]


@operator("ConstantOfShape", known="shape", on_arrays=True)
def filled(shape: Array, *, value: Array | None = None) -> Data:
    return xp.broadcast_to(np.zeros((), np.float32) if value is None else value.reshape(()), xp.ints(shape))


@operator("Range", known="start limit delta", on_arrays=True)
def steps(start: Array, limit: Array, delta: Array, *, stash_type: int = FLOAT) -> Array:
    first, end, step = start.item(), limit.item(), delta.item()
    wide = dtype_of(stash_type) if start.dtype.itemsize == 2 and start.dtype.kind != "i" else start.dtype
    count = len(range(first, end, step)) if wide.kind == "i" else max(math.ceil((end - first) / step), 0)
    require_size("its result", [count], wide)
    result: Array = (np.arange(count, dtype=wide) * wide.type(step) + wide.type(first)).astype(start.dtype)
    return result


@operator("Shape", measured="x", on_arrays=True)
def shape_of(x: Data, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


operator("Size", measured="x", on_arrays=True)(lambda x: np.array(x.size, np.int64))
operator("OptionalHasElement", measured="x", on_arrays=True)(lambda x=None: np.array(x is not None))


@operator("EyeLike", measured="x", on_arrays=True)
def eye(x: Data, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, k, dtype_of(dtype) if dtype else x.dtype)
