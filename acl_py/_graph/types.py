"""The type of a value: its shape, its elements and their quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._values.data_types import Array
from .._values.dimensions import as_integer
from .._values.info import MAX_BYTES
from .._values.scalars import QuantizationInfo
from ..errors import ValidationError

Shape = tuple[int, ...]
Scale = float | Sequence[float] | Array
To = tuple[float, int] | None  # the scale and the zero point of a quantized result
Clamp = tuple[float, float] | None  # the bounds of a result
_WIDEST = 16  # bytes of an element
_STORED_AS = {"bool": "uint8", "int64": "int32"}
# An int64 is computed in 32 bits, where the two ends mean that it has overflowed.
INT64_RANGE = (-(2**31) + 1, 2**31 - 2)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValidationError(problem)


class Type(NamedTuple):
    shape: Shape
    dtype: str  # NumPy's name
    scale: tuple[float, ...] = ()  # several are one for each index of axis 0
    zero_point: int = 0
    kind: str = ""  # ACL's name for the type, where the rest does not tell it

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored(self) -> np.dtype[Any]:
        if self.kind == "F32":  # a float16, where there is no F16
            return np.dtype(np.float32)
        return np.dtype(self.dtype if self.kind else _STORED_AS.get(self.dtype, self.dtype))

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def to(self) -> To:
        return (self.scale[0], self.zero_point) if self.scale else None

    @property
    def element(self) -> Type:
        return self.shaped(())

    def shaped(self, shape: Iterable[int]) -> Type:
        return Type(tuple(shape), self.dtype, self.scale, self.zero_point, self.kind)

    def resized(self, axis: int, size: int) -> Type:
        return self.shaped((*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def quantized(self, to: To) -> Type:
        return self if to is None else Type(self.shape, self.dtype, (to[0],), to[1])

    def within_limits(self) -> Type:
        if 0 < math.prod(self.shape) <= MAX_BYTES // _WIDEST and (not self.shape or min(self.shape) > 0):
            return self
        size = self.size * self.stored.itemsize
        if not 0 < size <= MAX_BYTES or min(self.shape, default=1) < 1:
            raise ValidationError(f"a value is under 2 GiB, and of its axes none is empty; not {self}")
        return self

    def __str__(self) -> str:
        text = f"{self.dtype} {self.shape}"
        if len(self.scale) > 1:
            return f"{text} with {len(self.scale)} scales"
        if self.scale:
            return f"{text} with scale {np.float32(self.scale[0])!s} and zero_point {self.zero_point}"
        return text


def quantized_type(shape: Shape, dtype: Any, scale: Scale, zero_point: Any) -> Type:
    name = np.dtype(dtype).name
    require(name in ("int8", "uint8"), f"quantized values are int8 or uint8, not {name}")
    points = set(np.ravel(zero_point).tolist()) if np.ndim(zero_point) else {zero_point}
    require(len(points) == 1, "the channels must share one zero_point")
    point = as_integer(points.pop(), np.iinfo(name).min, np.iinfo(name).max, "zero_point")
    scales = tuple(QuantizationInfo(np.ravel(scale).tolist()).scale())
    if not scales or not all(scales):
        raise ValidationError(f"scale must be above 0, not {scale}")
    require(
        len(scales) == 1 or (shape[:1] == (len(scales),) and name == "int8" and not point),
        f"{len(scales)} scales need int8 values, a zero_point of 0 and an axis 0 of that length; "
        f"these have {name}, {point} and the shape {shape}",
    )
    return Type(shape, name, scales, point)


def broadcast(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValidationError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))
