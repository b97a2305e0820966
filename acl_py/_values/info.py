"""TensorInfo, and the immutable description behind it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from .._generated.enums import DataLayout, DataLayoutDimension, DataType, Format
from .._transport import wire
from ..errors import ValidationError
from .bfloat16 import bits_of, is_bfloat16
from .blocking import Blocking
from .data_types import FORMAT_CHANNELS, PLAIN, QUANTIZED_FOR, STORAGE, Array
from .dimensions import MAX_RANK, Coordinates, Strides, TensorShape, as_integer, without_trailing_ones
from .public import STRUCTS, public
from .scalars import QuantizationInfo

MAX_BYTES = 2**31 - 1  # ACL's offsets are 32-bit
_T = TypeVar("_T")
_ITEM_SIZES = {kind: STORAGE[kind].itemsize if kind in STORAGE else 0 for kind in DataType}
_AXIS_LETTERS = {"BATCHES": "N", "CHANNEL": "C", "DEPTH": "D", "HEIGHT": "H", "WIDTH": "W"}


def checked_type(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")
    return value


@functools.cache
def layout_axis(layout: DataLayout, letter: str) -> int:
    """ACL's index of N, C, D, H or W."""
    if layout is DataLayout.UNKNOWN or letter not in layout.name:
        raise ValidationError(f"the layout {layout.name} has no {letter} dimension")
    return layout.name[::-1].index(letter)


class Spec(NamedTuple):
    shape: tuple[int, ...] = ()
    data_type: DataType = DataType.UNKNOWN
    channels: int = 1
    layout: DataLayout = DataLayout.NCHW
    quantization: QuantizationInfo = QuantizationInfo()
    format: Format = Format.UNKNOWN
    constant: bool = True
    blocking: Blocking | None = None  # only an operand has one

    @property
    def element_size(self) -> int:
        return _ITEM_SIZES[self.data_type] * self.channels

    @property
    def size(self) -> int:
        """In bytes; 0 until there is a shape and a type."""
        if self.blocking:
            return self.blocking.total * self.element_size
        return math.prod(self.shape) * _ITEM_SIZES[self.data_type] * self.channels if self.shape else 0

    def numpy_form(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if self.channels == 2 and self.data_type in (DataType.F32, DataType.F64):
            return self.shape[::-1], np.dtype(f"c{self.element_size}")
        return self.shape[::-1] + (self.channels,) * (self.channels > 1), STORAGE[self.data_type]

    def within_limits(self) -> Spec:
        if self.size > MAX_BYTES:
            raise ValidationError(f"a tensor must be under 2 GiB, and {self.describe()} is {self.size} bytes")
        return self

    def describe(self) -> str:
        parts = [self.data_type.name if self.format is Format.UNKNOWN else self.format.name]
        parts += [f"x {self.channels}"] * (self.channels > 1) + [str(self.shape), self.layout.name]
        return " ".join(parts + [repr(self.quantization)] * (not self.quantization.empty()))


@functools.lru_cache(maxsize=1024)
def _encode_all_but_shape(*fields: Any) -> bytes:
    return wire.invoke("info", *fields)


def encode_info(spec: Spec, rank: int = 0, constant: bool = True) -> bytes:
    """ACL sees no trailing 1s, as in C++, beyond the first `rank` dimensions."""
    shape = without_trailing_ones(spec.shape)
    shape += (1,) * (rank - len(shape))
    info = wire.integers(shape) + _encode_all_but_shape(
        spec.channels, spec.data_type, spec.layout, spec.quantization, spec.format, constant
    )
    if blocking := spec.blocking:
        info += wire.encode([blocking.stride, blocking.start, blocking.total]) + wire.call("info.in_blocks")
    return info


def _format_fields(image_format: Format) -> dict[str, Any]:
    name = checked_type(image_format, Format, "the format").name
    if name not in FORMAT_CHANNELS and name not in DataType.__members__:
        raise ValidationError(f"the format {name} has several planes; use one tensor for each")
    kind = DataType.U8 if name in FORMAT_CHANNELS else DataType[name]
    return {"format": image_format, "data_type": kind, "channels": FORMAT_CHANNELS.get(name, 1)}


_FORMS = (
    (),
    ("info",),
    ("format",),
    ("tensor_shape", "format"),
    ("num_channels", "data_type"),
    ("width", "height", "format"),
    ("tensor_shape", "num_channels", "data_type"),
    ("tensor_shape", "num_channels", "data_type", "data_layout"),
    ("tensor_shape", "num_channels", "data_type", "quantization_info"),
    ("tensor_shape", "num_channels", "data_type", "data_layout", "quantization_info"),
)
_FIELD_TYPES = {
    "format": Format,
    "data_type": DataType,
    "data_layout": DataLayout,
    "quantization_info": QuantizationInfo,
}


def _read_form(base: Spec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Spec:
    """Applies the arguments of one of C++'s constructors to `base`."""
    for form in _FORMS:
        if len(form) != len(args) + len(kwargs) or set(form[len(args) :]) != kwargs.keys():
            continue
        given = dict(zip(form, args, strict=False), **kwargs)
        if all(isinstance(value, _FIELD_TYPES.get(name, object)) for name, value in given.items()):
            if "info" not in given:
                break
            if isinstance(given["info"], TensorInfo):
                return given["info"]._spec
    else:
        raise TypeError(
            "TensorInfo takes (tensor_shape, num_channels, data_type), then a DataLayout or a "
            "QuantizationInfo or "
            f"both; or (tensor_shape, format). It got "
            f"({', '.join(type(one).__name__ for one in (*args, *kwargs.values()))})"
        )
    if not given:
        return base
    shape = (given["width"], given["height"]) if "width" in given else given.get("tensor_shape", ())
    if "format" in given:
        fields = _format_fields(given["format"])
    else:
        channels = as_integer(given["num_channels"], 1, 4, "num_channels")
        fields = {"format": Format.UNKNOWN, "data_type": given["data_type"], "channels": channels}
    return base._replace(
        shape=tuple(TensorShape(shape)),
        layout=given.get("data_layout", base.layout),
        quantization=given.get("quantization_info", base.quantization),
        **fields,
    ).within_limits()


@public
class TensorInfo:
    """A tensor's shape, type, layout and quantization. Tensors are always dense: none has padding."""

    _spec: Spec

    @overload
    def __init__(self, info: TensorInfo = ...) -> None: ...
    @overload
    def __init__(
        self,
        tensor_shape: TensorShape | Sequence[int],
        num_channels: int,
        data_type: DataType,
        data_layout: DataLayout = ...,
        quantization_info: QuantizationInfo = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        tensor_shape: TensorShape | Sequence[int],
        num_channels: int,
        data_type: DataType,
        quantization_info: QuantizationInfo,
    ) -> None: ...
    @overload
    def __init__(self, num_channels: int, data_type: DataType) -> None: ...
    @overload
    def __init__(self, format: Format) -> None: ...
    @overload
    def __init__(self, tensor_shape: TensorShape | Sequence[int], format: Format) -> None: ...
    @overload
    def __init__(self, width: int, height: int, format: Format) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._spec = _read_form(Spec(), args, kwargs)

    def _set(self, **fields: Any) -> TensorInfo:
        self._spec = self._spec._replace(**fields).within_limits()
        return self

    def init(self, *args: Any, **kwargs: Any) -> None:
        """Takes what the constructor takes. The layout and the quantization stay, unless they are given."""
        self._spec = _read_form(self._spec, args, kwargs)

    def clone(self) -> TensorInfo:
        return info_of(self._spec)

    def set_tensor_shape(self, shape: TensorShape | Iterable[int]) -> TensorInfo:
        return self._set(shape=tuple(TensorShape(shape)))

    def set_data_type(self, data_type: DataType) -> TensorInfo:
        return self._set(data_type=checked_type(data_type, DataType, "data_type"), format=Format.UNKNOWN)

    def set_num_channels(self, num_channels: int) -> TensorInfo:
        return self._set(channels=as_integer(num_channels, 1, 4, "num_channels"), format=Format.UNKNOWN)

    def set_format(self, format: Format) -> TensorInfo:
        return self._set(**_format_fields(format))

    def set_data_layout(self, data_layout: DataLayout) -> TensorInfo:
        return self._set(layout=checked_type(data_layout, DataLayout, "data_layout"))

    def set_quantization_info(self, quantization_info: QuantizationInfo) -> TensorInfo:
        return self._set(quantization=checked_type(quantization_info, QuantizationInfo, "quantization_info"))

    def set_are_values_constant(self, are_values_constant: bool) -> TensorInfo:
        """A hint that weights will change, so a layer need not be rebuilt for them. Results do not depend on
        it.
        """
        return self._set(constant=bool(are_values_constant))

    def tensor_shape(self) -> TensorShape:
        return TensorShape(self._spec.shape)

    def dimension(self, index: int | DataLayoutDimension) -> int:
        if isinstance(index, DataLayoutDimension):
            index = layout_axis(self._spec.layout, _AXIS_LETTERS[index.name])
        return (
            self.tensor_shape()[as_integer(index, 0, MAX_RANK - 1, "the dimension")]
            if self._spec.shape
            else 0
        )

    def num_dimensions(self) -> int:
        return len(self._spec.shape)

    def num_channels(self) -> int:
        return self._spec.channels

    def data_type(self) -> DataType:
        return self._spec.data_type

    def data_layout(self) -> DataLayout:
        return self._spec.layout

    def format(self) -> Format:
        return self._spec.format

    def quantization_info(self) -> QuantizationInfo:
        return self._spec.quantization

    def are_values_constant(self) -> bool:
        return self._spec.constant

    def element_size(self) -> int:
        return self._spec.element_size

    def total_size(self) -> int:
        return self._spec.size

    def strides_in_bytes(self) -> Strides:
        steps = itertools.accumulate(self._spec.shape, operator.mul, initial=self.element_size())
        return Strides(list(steps)[:-1])

    def offset_first_element_in_bytes(self) -> int:
        return 0

    def offset_element_in_bytes(self, pos: Coordinates | Sequence[int]) -> int:
        return sum(map(operator.mul, Coordinates(pos), self.strides_in_bytes()))

    def is_resizable(self) -> bool:
        return True

    def has_padding(self) -> bool:
        return False

    def padding(self) -> Any:
        """An empty BorderSize."""
        return STRUCTS["BorderSize"]()

    def __reduce__(self) -> tuple[Any, ...]:
        spec = self._spec
        arguments = (spec.shape, spec.channels, spec.data_type, spec.layout, spec.quantization)
        return TensorInfo, arguments, {"format": spec.format, "are_values_constant": spec.constant}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" in state:
            self._set(format=state["format"], constant=state["are_values_constant"])
        else:  # a pickle of 0.1.0
            vars(self).update(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and encode_info(self._spec) == encode_info(other._spec)

    def __repr__(self) -> str:
        return f"TensorInfo({self._spec.describe() if self._spec != Spec() else ''})"

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return encode_info(self._spec) + wire.call("NE.stand_in")


def info_of(spec: Spec) -> TensorInfo:
    info = TensorInfo.__new__(TensorInfo)
    info._spec = spec
    return info


def spec_of(info: TensorInfo) -> Spec:
    return info._spec


def set_spec(info: TensorInfo, spec: Spec) -> None:
    info._spec = spec


def array_spec(
    values: Array,
    layout: DataLayout | None,
    quantization: QuantizationInfo | None,
    data_type: DataType | None = None,
) -> Spec:
    if is_bfloat16(values):
        if data_type not in (None, DataType.BFLOAT16):
            raise ValidationError(f"an array of bfloat16 makes a BFLOAT16 tensor, not {data_type!r}")
        values, data_type = bits_of(values), DataType.BFLOAT16
    channels = 2 if values.dtype.kind == "c" else 1
    stored = np.dtype(np.uint8) if values.dtype == np.bool_ else values.real.dtype.newbyteorder("=")
    if stored not in PLAIN:
        raise TypeError(f"ACL has no data type for an array of {values.dtype}")
    if values.ndim > MAX_RANK or not values.size:
        raise ValidationError(
            f"a tensor has at most {MAX_RANK} dimensions and none is empty, not {values.shape}"
        )
    kind = PLAIN[stored]
    if quantization is not None and not checked_type(quantization, QuantizationInfo, "quantization").empty():
        if stored not in QUANTIZED_FOR:
            raise ValidationError(f"a quantized tensor holds 8-bit or 16-bit integers, not {values.dtype}")
        per_channel = len(quantization.scale()) > 1 and stored == np.int8
        kind = DataType.QSYMM8_PER_CHANNEL if per_channel else QUANTIZED_FOR[stored]
    if data_type is not None:
        kind = checked_type(data_type, DataType, "data_type")
        if kind not in STORAGE or STORAGE[kind] != stored:
            raise ValidationError(f"{kind.name} is not stored as {values.dtype}; convert the array first")
    layout = DataLayout.NCHW if layout is None else checked_type(layout, DataLayout, "layout")
    return Spec(
        values.shape[::-1], kind, channels, layout, quantization or QuantizationInfo()
    ).within_limits()
