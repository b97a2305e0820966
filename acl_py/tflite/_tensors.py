"""TFLite's tensors as plain data."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._graph.types import Shape, require
from .._model.model import require_size
from .._values.data_types import Array
from ._schema import Contents, member, name_in, schema

DTYPES = (
    "bool", "complex64", "float16", "float32", "int16", "int32", "int64", "int8", "uint16", "uint32", "uint8",
)  # fmt: skip
_MOST_AXES = 16


class Steps(NamedTuple):
    """A real value is scale * (a stored one - zero). Several of them lie along the axis."""

    scale: Array
    zero: Array
    axis: int = 0


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    open_axes: list[int]  # those whose size a call may change
    steps: Steps | None
    values: Array | None
    is_variable: bool


def tensor_of(table: Any, buffers: list[Any], contents: Contents) -> Tensor:
    name, stored = contents.text(table.Name()), name_in("TensorType", table.Type()).lower()
    title, dtype = f"the tensor {name!r}", "int8" if stored == "int4" else stored
    if dtype not in DTYPES:  # it is refused if it is needed, together with the missing operators
        return Tensor(name, dtype, (), [], None, None, False)
    shape = tuple(contents.numbers(table, "Shape"))
    require(len(shape) <= _MOST_AXES, f"{title} has over {_MOST_AXES} axes")
    require_size(title, shape, dtype)
    open_axes = [axis for axis, size in enumerate(contents.numbers(table, "ShapeSignature")) if size < 0]
    data, size, values = _bytes_of(buffers[table.Buffer()], contents), math.prod(shape), None
    if data.size or table.Sparsity():
        contents.spend(size * np.dtype(dtype).itemsize)
        values = _halves(data, size) if stored == "int4" else data.view(dtype)
        if table.Sparsity():
            values = _dense(values, shape, table.Sparsity(), contents)
        require(values.size >= size, f"{title} has {values.size} of its {size} values")
        values = values[:size].reshape(shape).copy()  # a view would keep the whole file in memory
    steps = _steps_of(table.Quantization(), title, dtype, shape, contents)
    return Tensor(name, dtype, shape, open_axes, steps, values, table.IsVariable())


def _bytes_of(buffer: Any, contents: Contents) -> Array:
    if buffer.Offset() > 1:  # a large model has its weights after its tables
        return np.frombuffer(contents.data, np.uint8, buffer.Size(), buffer.Offset())
    return contents.array(buffer, "Data")


def _halves(data: Array, count: int) -> Array:
    pairs = data[: (count + 1) // 2].view(np.int8)
    return np.stack([pairs << 4, pairs], 1).reshape(-1) >> 4


def _steps_of(table: Any, title: str, dtype: str, shape: Shape, contents: Contents) -> Steps | None:
    """Wider integers have none of their own: a bias is in the steps of its sums."""
    if table is None or dtype not in ("int8", "uint8", "int16"):
        return None
    require(not table.DetailsType(), f"{title} is quantized in blocks or in a custom way, which acl_py lacks")
    scale = np.array(contents.numbers(table, "Scale"), np.float32)
    if not scale.any():
        return None
    zero, limits = contents.numbers(table, "ZeroPoint") or [0], np.iinfo(dtype)
    require(np.isfinite(scale).all() and scale.min() >= 0, f"{title} has a scale that is no positive number")
    require(limits.min <= min(zero) <= max(zero) <= limits.max, f"{title} has a zero point outside {dtype}")
    axis = table.QuantizedDimension() if scale.size > 1 and len(shape) > 1 else 0
    return Steps(scale, np.array(zero, dtype), axis)


def _dense(values: Array, shape: Shape, sparsity: Any, contents: Contents) -> Array:
    """The values are the leaves of a tree, with a level for each axis and for each axis of a block."""
    order, blocked = contents.numbers(sparsity, "TraversalOrder"), contents.numbers(sparsity, "BlockMap")
    levels = dict(zip(order, contents.tables(sparsity, "DimMetadata"), strict=True))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for at, axis in enumerate(blocked):
        strides.append(strides[axis])
        strides[axis] *= levels[len(shape) + at].DenseSize()
    places = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.Format() == schema.DimensionType.DENSE:
            contents.spend(8 * max(places.size, 1) * abs(level.DenseSize()))
            places = np.add.outer(places, np.arange(level.DenseSize()) * strides[axis]).reshape(-1)
            continue
        ends, indices = (
            contents.array(member("SparseIndexVector", *pair), "Values").astype(np.int64)
            for pair in (
                (level.ArraySegmentsType(), level.ArraySegments()),
                (level.ArrayIndicesType(), level.ArrayIndices()),
            )
        )
        contents.spend(ends.nbytes + indices.nbytes)
        require(
            ends[0] == 0 and ends[-1] == indices.size, "a sparse tensor's segments do not fit its indices"
        )
        places = np.repeat(places, np.diff(ends)) + indices * strides[axis]
    require(
        places.size == values.size and (places >= 0).all(), "a sparse tensor's indices do not fit its values"
    )
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values
    return dense
