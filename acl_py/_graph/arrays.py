"""What goes in and comes out: arrays, quantized arrays, and nests of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._mirror.tensor import BaseTensor, storage_of
from .._values.data_types import Array
from .._values.info import Spec, array_spec
from .._values.scalars import QuantizationInfo
from ..errors import ValidationError
from .methods import Methods
from .types import Scale, Type, quantized_type

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_NARROWER = {"float64": "float32", "complex128": "complex64", "float128": "float32"}
_FLOAT32 = np.dtype(np.float32)


class QuantizedArray(Methods):
    """int8 or uint8 `values` that stand for scale * (values - zero_point).

    A sequence of scales is one for each index of axis 0, the output channels of a weight.
    """

    __module__ = "acl_py.ops"
    __slots__ = ("_values", "type")

    def __init__(self, values: ArrayLike, scale: Scale, zero_point: int | ArrayLike = 0) -> None:
        self._values: Array = np.asarray(values)
        self.type = quantized_type(self._values.shape, self._values.dtype, scale, zero_point)

    @property
    def values(self) -> Array:
        return self._values

    def __reduce__(self) -> tuple[Any, ...]:
        if self.type.dtype in ("int8", "uint8") and not self.type.kind:
            return QuantizedArray, (self._values, self.scale, self.zero_point)
        # One of ACL's other quantized types, from ops.apply.
        return QuantizedArray, (np.int8(0), 1.0), {"values": self._values, "type": tuple(self.type[1:])}

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # a pickle of 0.1.0
            values, info = state[1]["_values"], state[1]["_quantization"]
            state = {
                "values": values,
                "type": (values.dtype.name, tuple(info.scale()), info.uniform().offset),
            }
        self._values = state["values"]
        self.type = Type(self._values.shape, *state["type"])

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("use ops.dequantize(q) for the real values of a QuantizedArray, or q.values")

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"QuantizedArray({self._values!r}, scale={self.scale}, zero_point={self.zero_point})"


@functools.lru_cache(maxsize=512)
def type_of(spec: Spec) -> Type:
    """Of one of ACL's tensors."""
    shape, dtype = spec.numpy_form()
    quantization = spec.quantization
    usual = array_spec(np.zeros(1, dtype), None, None if dtype.itemsize > 2 else quantization).data_type
    kind = "" if usual is spec.data_type and dtype != np.int64 else spec.data_type.name
    return Type(shape, dtype.name, tuple(quantization.scale()), quantization.uniform().offset, kind)


def quantization_of(kind: Type) -> QuantizationInfo:
    if len(kind.scale) == 1:
        return QuantizationInfo(kind.scale, kind.zero_point)
    return QuantizationInfo(kind.scale)


def unpack(data: Any, like: str = "float32") -> tuple[Array, Type]:
    """The stored values, not copied, and their type. Python's numbers and lists become `like`."""
    if type(data) is np.ndarray and data.dtype == _FLOAT32:
        return data, Type(data.shape, "float32")  # the usual case, quickly
    if isinstance(data, QuantizedArray):
        return data.values, data.type
    if isinstance(data, BaseTensor):
        return storage_of(data).read(), type_of(storage_of(data).spec)
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("ACL would ignore the mask of a masked array; pass array.filled(value)")
    array = np.asarray(data)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"expected an array of numbers, not {type(data).__name__} of {array.dtype}")
    if is_untyped(data):
        array = _as_type(array, like)
    if narrower := _NARROWER.get(array.dtype.name):
        raise ValidationError(f"ACL does not compute in {array.dtype}; use array.astype(np.{narrower})")
    return array, Type(array.shape, array.dtype.name)


def is_untyped(data: Any) -> bool:
    return isinstance(data, (list, tuple, range, int, float, complex, np.number))


def _as_type(array: Array, dtype: str) -> Array:
    if array.dtype.kind == "c":
        return array.astype(np.complex64)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if converted.dtype.kind in "biu" and (lost := array[converted != array]).size:
        raise ValidationError(f"{lost[0]} is not a value of {dtype}, the type of the array beside it")
    return converted


def pack(array: Array, kind: Type) -> Array | QuantizedArray:
    if not kind.scale:
        return array
    packed = QuantizedArray.__new__(QuantizedArray)
    packed._values, packed.type = array, kind
    return packed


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


def leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, item)
    return found
