"""What goes in and comes out: arrays, quantized arrays, and nests of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._generated.enums import DataType
from .._mirror.tensor import BaseTensor, storage_of
from .._values.data_types import Array
from .._values.dimensions import MAX_RANK, as_integer
from .._values.info import MAX_BYTES, Spec, array_spec
from .._values.scalars import QuantizationInfo
from ..errors import ValidationError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Scale = float | Sequence[float] | Array
_NARROWER = {"f8": "float32", "c16": "complex64", "b1": "uint8"}
FLOAT32 = Spec(data_type=DataType.F32)


class QuantizedArray:
    """int8 or uint8 `values` that stand for scale * (values - zero_point).

    A sequence of scales is one for each index of axis 0, the output channels of a weight.
    """

    __module__ = "acl_py.ops"
    __slots__ = ("_quantization", "_values")

    def __init__(self, values: ArrayLike, scale: Scale, zero_point: int = 0) -> None:
        self._values: Array = np.asarray(values)
        self._quantization = quantization_of(self._values.shape, self._values.dtype, scale, zero_point)

    @property
    def values(self) -> Array:
        return self._values

    @property
    def scale(self) -> float | list[float]:
        scales = self._quantization.scale()
        return scales if len(scales) > 1 else scales[0]

    @property
    def zero_point(self) -> int:
        return self._quantization.uniform().offset

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._values.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantizedArray, (self._values, self.scale, self.zero_point)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("use ops.dequantize(q) for the real values of a QuantizedArray, or q.values")

    def __repr__(self) -> str:
        return f"QuantizedArray({self._values!r}, scale={self.scale}, zero_point={self.zero_point})"


def quantization_of(shape: tuple[int, ...], dtype: Any, scale: Scale, zero_point: int) -> QuantizationInfo:
    if dtype not in (np.int8, np.uint8):
        raise ValidationError(f"quantized values are int8 or uint8, not {np.dtype(dtype)}")
    zero_point = as_integer(zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max, "zero_point")
    scales = QuantizationInfo(np.ravel(scale).tolist()).scale()
    if not scales or not all(scales):
        raise ValidationError(f"scale must be above 0, not {scale}")
    if len(scales) == 1:
        return QuantizationInfo(scales, zero_point)
    if shape[:1] != (len(scales),) or dtype != np.int8 or zero_point:
        raise ValidationError(
            f"{len(scales)} scales need int8 values, a zero_point of 0 and an axis 0 of that length; "
            f"these have {np.dtype(dtype)}, {zero_point} and the shape {shape}"
        )
    return QuantizationInfo(scales)


def unpack(data: Any) -> tuple[Array, Spec]:
    """The stored values, not copied, and the type of their elements as a Spec with no shape."""
    if (
        type(data) is np.ndarray
        and data.dtype == np.float32
        and 0 < data.nbytes <= MAX_BYTES
        and data.ndim <= MAX_RANK
    ):
        return data, FLOAT32  # the usual case, quickly
    if isinstance(data, BaseTensor):
        spec = storage_of(data).spec
        return storage_of(data).read(), Spec(
            (), spec.data_type, spec.channels, quantization=spec.quantization
        )
    if isinstance(data, QuantizedArray):
        return data.values, array_spec(data.values, None, data._quantization)._replace(shape=())
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("ACL would ignore the mask of a masked array; pass array.filled(value)")
    array = np.asarray(data)
    if isinstance(data, (list, tuple, int, float, complex)) and array.dtype.kind in "ifc":
        array = array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"expected an array of numbers, not {type(data).__name__} of {array.dtype}")
    if narrower := _NARROWER.get(array.dtype.str[1:]):
        raise ValidationError(f"ACL does not compute in {array.dtype}; use array.astype(np.{narrower})")
    element = array_spec(array, None, None)._replace(shape=())
    return array, FLOAT32 if element == FLOAT32 else element


def pack(array: Array, element: Spec) -> Array | QuantizedArray:
    if element.quantization.empty():
        return array
    packed = QuantizedArray.__new__(QuantizedArray)
    packed._values, packed._quantization = array, element.quantization
    return packed


def describe(shape: tuple[int, ...], element: Spec) -> str:
    text = f"{element.numpy_form()[1]} {shape}"
    scales, offset = element.quantization.scale(), element.quantization.uniform().offset
    if len(scales) > 1:
        return f"{text} with {len(scales)} scales"
    return f"{text} with scale {np.float32(scales[0])!s} and zero_point {offset}" if scales else text


def same_bits(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first.dtype == second.dtype and np.array_equal(first.view(bits), second.view(bits))


def map_nested(convert: Callable[[Any], Any], item: Any) -> Any:
    """`item` with `convert` applied to each leaf of its tuples, lists and dicts."""
    if type(item) in (tuple, list):
        return type(item)([map_nested(convert, inner) for inner in item])
    if isinstance(item, dict):
        return {key: map_nested(convert, inner) for key, inner in item.items()}
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return item._make([map_nested(convert, inner) for inner in item])
    return convert(item)
