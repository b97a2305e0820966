"""One converter for each kind of C++ parameter: it checks a Python argument, and reads a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .. import _transport
from .._generated.enums import ErrorCode
from .._transport import wire
from ..errors import ValidationError
from .dimensions import Coordinates, Dimensions, Strides, TensorShape, as_integer
from .info import TensorInfo, checked_type
from .public import STRUCTS
from .scalars import PixelValue, QuantizationInfo, Status, UniformQuantizationInfo, as_real


class TensorLike:
    """What may stand where C++ takes a tensor. The classes are in the folders above."""

    __slots__ = ()
    __interface__: ClassVar[str] = ""  # the C++ type of the parameters that take it; "" is our own, for any


AnyTensor: TypeAlias = "TensorLike | TensorInfo"


class Kind:
    """`accept(value, what)` returns a private copy of an argument, or raises an error that names `what`."""

    holds_tensors = False

    def __init__(
        self, accept: Callable[[Any, str], Any], decode: Callable[[Any], Any] = lambda raw: raw
    ) -> None:
        self.accept = accept
        self.decode = decode

    def evaluate(self, code: bytes) -> Any:
        return self.decode(_transport.evaluate(code))


def _boolean(value: Any, what: str) -> bool:
    return bool(value) if isinstance(value, (bool, np.bool_)) else checked_type(value, bool, what)


def _info(value: Any, what: str) -> TensorInfo | TensorLike:
    if not isinstance(value, TensorLike):
        return checked_type(value, TensorInfo, what)
    if value.__interface__:
        raise TypeError(f"{what} must be a TensorInfo, not a tensor; pass its .info()")
    return value


def _items(value: Any, what: str) -> list[Any]:
    if isinstance(value, (str, bytes, dict, set, TensorLike)) or not isinstance(value, Iterable):
        raise TypeError(f"{what} must be a sequence, not {type(value).__name__}")
    return list(value)


VOID = Kind(lambda value, what: None)
BOOL = Kind(_boolean, bool)
FLOAT = Kind(as_real)
STR = Kind(lambda value, what: checked_type(value, str, what))
INFO = Kind(_info)
INFO.holds_tensors = True


class Integer(Kind):
    def __init__(self, low: int, high: int) -> None:
        super().__init__(lambda value, what: as_integer(value, low, high, what))


class Member(Kind):
    def __init__(self, members: type[Enum]) -> None:
        super().__init__(lambda value, what: checked_type(value, members, what), members)


class Struct(Kind):
    def __init__(self, name: str) -> None:
        super().__init__(lambda value, what: checked_type(value, STRUCTS[name], what).__copy__())
        self.name, self.holds_tensors = name, name == "LSTMParams"

    def evaluate(self, code: bytes) -> Any:
        return STRUCTS[self.name].__from_wire__(code)


class TensorOf(Kind):
    holds_tensors = True

    def __init__(self, interface: str) -> None:
        def accept(value: Any, what: str) -> Any:
            if isinstance(value, TensorLike) and value.__interface__ in ("", interface):
                return value
            if interface == "AnyTensor" and isinstance(value, (TensorLike, TensorInfo)):
                return value
            wanted = "Tensor" if interface == "AnyTensor" else interface.removeprefix("I")
            mend = f"; use {wanted}.from_numpy(array)" if isinstance(value, (np.ndarray, TensorLike)) else ""
            raise TypeError(
                f"{what} must be a {wanted}, not {type(value).__name__.replace('_Owned', 'Tensor')}{mend}"
            )

        super().__init__(accept)


class Items(Kind):
    def __init__(self, item: Kind, length: int | None) -> None:
        def accept(value: Any, what: str) -> tuple[Any, ...]:
            items = _items(value, what)
            if length is not None and len(items) != length:
                raise ValidationError(f"{what} must have {length} items, not {len(items)}")
            return tuple([item.accept(one, f"{what}[{index}]") for index, one in enumerate(items)])

        super().__init__(accept, lambda raw: [item.decode(one) for one in raw])
        self.holds_tensors = item.holds_tensors


class Row(Kind):
    """A pair, or a result together with what C++ returns through references."""

    def __init__(self, *items: Kind) -> None:
        def accept(value: Any, what: str) -> tuple[Any, ...]:
            given = _items(value, what)
            if len(given) != len(items):
                raise ValidationError(f"{what} must have {len(items)} items, not {len(given)}")
            return tuple([item.accept(one, what) for item, one in zip(items, given, strict=True)])

        super().__init__(
            accept, lambda raw: tuple(item.decode(one) for item, one in zip(items, raw, strict=True))
        )
        self.holds_tensors = any(item.holds_tensors for item in items)


def _dimensions(kind: type[Dimensions]) -> Kind:
    def accept(value: Any, what: str) -> Dimensions:
        items = _items(value, what)
        try:
            return kind(items)
        except (TypeError, ValidationError) as error:
            raise type(error)(f"{what}: {error}") from None

    return Kind(accept, kind)


def _pixel(value: Any, what: str) -> PixelValue:
    if isinstance(value, PixelValue):
        return PixelValue(value.value, value.datatype, value.qinfo)
    as_real(value, what)
    return PixelValue(value)


def _uniform(value: Any, what: str) -> QuantizationInfo:
    if not isinstance(value, QuantizationInfo):
        value = QuantizationInfo(*checked_type(value, UniformQuantizationInfo, what))
    return _Uniform(*value.uniform())


class _Uniform(QuantizationInfo):
    """A UniformQuantizationInfo on its way to ACL. The public class is a tuple, and would travel as one."""

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return wire.invoke("uniform_quantization", *self.uniform())


WRITTEN = {
    **{kind.__name__: _dimensions(kind) for kind in (Coordinates, Strides, TensorShape)},
    "PixelValue": Kind(_pixel),
    "QuantizationInfo": Kind(
        lambda value, what: checked_type(value, QuantizationInfo, what), lambda raw: QuantizationInfo(*raw)
    ),
    "UniformQuantizationInfo": Kind(_uniform),
    "Status": Kind(
        lambda value, what: checked_type(value, Status, what), lambda raw: Status(ErrorCode(raw[0]), raw[1])
    ),
}
