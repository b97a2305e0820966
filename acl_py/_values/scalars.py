"""Small immutable values: Status, QuantizationInfo and PixelValue."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from .._generated.enums import DataType, ErrorCode
from .._transport import wire
from ..errors import ValidationError
from .data_types import PLAIN, QUANTIZED, STORAGE
from .dimensions import as_integer
from .public import public

_LARGEST_FLOAT = 3.4028235e38


def as_real(value: Any, what: str = "the value") -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{what} must be a float, not {type(value).__name__}")
    if _LARGEST_FLOAT < abs(cast(float, value)) < math.inf:
        raise ValidationError(f"{what} must fit a 32-bit float, and {value} does not")
    return float(value)


@public
class Status:
    """The answer of validate: true when all is well."""

    __slots__ = ("_code", "_description")

    def __init__(self, error_status: ErrorCode = ErrorCode.OK, error_description: str = "") -> None:
        self._code = error_status
        self._description = error_description.strip()

    def error_code(self) -> ErrorCode:
        return self._code

    def error_description(self) -> str:
        return self._description

    def throw_if_error(self) -> None:
        if not self:
            raise ValidationError(self._description)

    def __bool__(self) -> bool:
        return self._code is ErrorCode.OK

    def __reduce__(self) -> tuple[Any, ...]:
        return Status, (self._code, self._description)

    def __repr__(self) -> str:
        return "Status(OK)" if self else f"Status({self._code.name}, {self._description!r})"


@public
class UniformQuantizationInfo(NamedTuple):
    scale: float
    offset: int

    def empty(self) -> bool:
        return self == (0, 0)


def _as_items(value: Any) -> Iterable[Any]:
    return (
        value
        if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0
        else ()
        if value is None
        else (value,)
    )


@public
class QuantizationInfo:
    """real = scale * (stored - offset). A sequence of scales is one for each output channel."""

    __slots__ = ("_dynamic", "_offsets", "_scales")

    def __init__(
        self,
        scale: float | Iterable[float] | None = None,
        offset: int | Iterable[int] | None = None,
        is_dynamic: bool = False,
    ) -> None:
        """`is_dynamic` has no effect: a layer always follows changes to its tensors' quantization."""
        self._scales = tuple(
            [float(np.float32(as_real(one, "a quantization scale"))) for one in _as_items(scale)]
        )
        self._offsets = tuple(
            [as_integer(one, -(2**31), 2**31 - 1, "a quantization offset") for one in _as_items(offset)]
        )
        self._dynamic = bool(is_dynamic)
        if not all(0 <= one < math.inf for one in self._scales):
            raise ValidationError(f"a quantization scale must be finite and not negative, not {scale}")

    def scale(self) -> list[float]:
        return list(self._scales)

    def offset(self) -> list[int]:
        return list(self._offsets)

    def uniform(self) -> UniformQuantizationInfo:
        return UniformQuantizationInfo(next(iter(self._scales), 0.0), next(iter(self._offsets), 0))

    def is_dynamic(self) -> bool:
        return self._dynamic

    def empty(self) -> bool:
        return not self._scales and not self._offsets

    def _key(self) -> tuple[tuple[float, ...], tuple[int, ...]]:
        return self._scales, self._offsets if any(self._offsets) else ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantizationInfo) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantizationInfo, (self._scales, self._offsets, self._dynamic)

    def __repr__(self) -> str:
        scales = [float(str(np.float32(scale))) for scale in self._scales]
        parts = [str(part[0] if len(part) == 1 else list(part)) for part in (scales, self._offsets) if part]
        return f"QuantizationInfo({', '.join(parts)})"

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        # ACL compares these as vectors, so a missing offset and an offset of 0 must look the same to it.
        offsets = self._offsets or (0,) * (len(self._scales) == 1)
        return wire.invoke("quantization", self._scales, offsets)


@public
class PixelValue:
    """One element, for padding or filling.

    A bare number is the stored value, in the type of the layer's tensor. With a quantized `datatype` and
    `qinfo`, it is a real value, which ACL quantizes.
    """

    __slots__ = ("datatype", "qinfo", "value")

    def __init__(
        self, v: float = 0, datatype: DataType | None = None, qinfo: QuantizationInfo | None = None
    ) -> None:
        self.value = as_real(v, "a PixelValue")
        if not isinstance(datatype, (DataType, type(None))) or not isinstance(
            qinfo, (QuantizationInfo, type(None))
        ):
            raise TypeError("PixelValue takes a number, then a DataType, then a QuantizationInfo")
        if isinstance(v, numbers.Integral) and int(self.value) != v:
            raise ValidationError(f"a PixelValue must be exact as a double, and {v} is not")
        self.datatype = datatype
        self.qinfo = qinfo

    def get(self) -> float:
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PixelValue) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelValue, (self.value, self.datatype, self.qinfo)

    def __repr__(self) -> str:
        parts = (repr(part) for part in (self.value, self.datatype, self.qinfo) if part is not None)
        return f"PixelValue({', '.join(parts)})"

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        if scope is None:
            return wire.invoke("pixel", self.value, DataType.F64, QuantizationInfo())
        # In C++ this is a union, which ACL reads as the tensor's type whatever was put in.
        kind, stored = scope.element.data_type, STORAGE[scope.element.data_type]
        if self.datatype not in (None, kind, PLAIN[stored]):
            raise ValidationError(
                f"{self!r} does not have the tensor's type; leave the type out or use {kind!r}"
            )
        if self.datatype in QUANTIZED:
            quantization = self.qinfo or scope.element.quantization
            if not quantization.uniform().scale or not math.isfinite(self.value):
                raise ValidationError(
                    f"{self!r} cannot be quantized; give a finite value and a scale above 0"
                )
            return wire.invoke("pixel", self.value, kind, quantization)
        if stored.kind in "iu" and kind is not DataType.BFLOAT16:
            limits = np.iinfo(stored)
            if not self.value.is_integer() or not limits.min <= self.value <= limits.max:
                mend = (
                    f"; for a real value use PixelValue(v, {kind!r}, quantization)"
                    if kind in QUANTIZED
                    else ""
                )
                raise ValidationError(f"{self!r} is not a value that a {kind.name} tensor stores{mend}")
            kind = PLAIN[stored]
        return wire.invoke("pixel", self.value, kind, QuantizationInfo())
