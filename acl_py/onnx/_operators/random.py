"""Random numbers, which NumPy draws on each call. A seed sets the series from the model's first call on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._graph.types import require
from ..._model.model import require_size
from ..._values.data_types import Array
from .._types import FLOAT, dtype_of, number_of
from .table import operator


def _generator(memory: dict[str, Any], seed: float | None, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    require(dtype.kind == "f", f"gives floats, not {dtype}")
    require_size("its result", shape, np.float64)
    if not memory:
        memory["generator"] = np.random.default_rng(
            None if seed is None else np.float32(seed).view(np.uint32)
        )
    return memory["generator"]


@operator("RandomNormal", is_random=True)
def normal(
    *,
    shape: Sequence[int],
    memory: dict[str, Any],
    dtype: int = FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Any:
    return _generator(memory, seed, shape, dtype_of(dtype)).normal(mean, scale, shape).astype(dtype_of(dtype))


@operator("RandomUniform", is_random=True)
def uniform(
    *,
    shape: Sequence[int],
    memory: dict[str, Any],
    dtype: int = FLOAT,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Any:
    return _generator(memory, seed, shape, dtype_of(dtype)).uniform(low, high, shape).astype(dtype_of(dtype))


@operator("RandomNormalLike", is_random=True)
def normal_like(x: Array, *, memory: dict[str, Any], dtype: int = 0, **attributes: Any) -> Any:
    return normal(shape=x.shape, memory=memory, dtype=dtype or number_of(x.dtype), **attributes)


@operator("RandomUniformLike", is_random=True)
def uniform_like(x: Array, *, memory: dict[str, Any], dtype: int = 0, **attributes: Any) -> Any:
    return uniform(shape=x.shape, memory=memory, dtype=dtype or number_of(x.dtype), **attributes)
