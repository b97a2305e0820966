"""One problem for a layer: its arguments, with the values to put in and the values to expect."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._generated.enums import ActivationFunction, DataLayout, DataType, Format
from .._generated.options import ActivationLayerInfo
from .._values.data_types import QUANTIZED, STORAGE, Array
from .._values.info import TensorInfo
from .._values.scalars import QuantizationInfo
from .compare import Difference, compare, tolerances

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


NCHW, NHWC = DataLayout.NCHW, DataLayout.NHWC
UINT8, INT8 = "QASYMM8", "QASYMM8_SIGNED"


class Unsupported(Exception):
    """This release or back end has no such thing to test."""


def newer(owner: object, name: str) -> Any:
    """A struct, an enum or a member that not every release has."""
    if not hasattr(owner, name):
        raise Unsupported(f"this ACL has no {name}")
    return getattr(owner, name)


@dataclass(eq=False)
class Data:
    """A tensor argument, as stored values in NumPy's order. With both `values` and `expected` it
    is a state.
    """

    data_type: DataType
    values: Array | None = None
    expected: Array | None = None
    layout: DataLayout = DataLayout.NCHW
    quantization: QuantizationInfo = field(default_factory=QuantizationInfo)
    format: Format = Format.UNKNOWN  # for an image with several channels, whose last NumPy axis they are
    channel_axis: int = 0  # NumPy's axis of per-channel scales
    constant: bool = True  # the info's are_values_constant
    # These are for an output. The tolerances default by type; for integers, atol counts steps.
    rtol: float | None = None
    atol: float | None = None
    defined: Array | None = None  # a mask of the elements that have a defined value
    inferable: bool = True  # configure can work out the shape

    @property
    def stored(self) -> Array:
        array = self.expected if self.values is None else self.values
        assert array is not None
        return array

    @property
    def real(self) -> Array:
        """What the values stand for, in double precision; integers stay integers."""
        if self.data_type not in QUANTIZED:
            return self.stored.astype(
                {"c": np.complex128, "f": np.float64}.get(self.stored.dtype.kind, np.int64)
            )
        shape = [-1 if axis == self.channel_axis else 1 for axis in range(self.stored.ndim)]
        scales: Array = np.reshape(self.quantization.scale(), shape)
        result: Array = (self.stored.astype(np.float64) - self.quantization.uniform().offset) * scales
        return result

    def info(self) -> TensorInfo:
        shape = self.stored.shape[::-1]
        if self.format is not Format.UNKNOWN:
            several = TensorInfo(self.format).num_channels() > 1
            return TensorInfo(shape[1:] if several else shape, self.format)
        channels = 2 if self.stored.dtype.kind == "c" else 1
        info = TensorInfo(shape, channels, self.data_type, self.layout, self.quantization)
        return info.set_are_values_constant(self.constant)

    def tolerance(self) -> Array:
        """For each element, and -1 for one with no defined value."""
        rtol, atol = tolerances(self.stored, self.data_type in QUANTIZED, self.rtol, self.atol)
        allowed = atol + rtol * np.nan_to_num(abs(self.stored).astype(np.float64), posinf=0)
        return np.where(True if self.defined is None else self.defined, allowed, -1)

    def compare(self, actual: Array) -> Difference:
        assert self.expected is not None
        quantized = self.data_type in QUANTIZED
        return compare(
            actual, self.expected, quantized=quantized, rtol=self.rtol, atol=self.atol, where=self.defined
        )


def store(real: ArrayLike, data_type: DataType, quantization: QuantizationInfo | None = None) -> Array:
    """Real values as `data_type` stores them: rounded to the nearest, and saturated."""
    array, dtype = np.atleast_1d(real), STORAGE[data_type]
    if array.dtype.kind == "c":
        return array.astype(np.complex64)
    if data_type in QUANTIZED and quantization is not None:
        array = array / quantization.uniform().scale + quantization.uniform().offset
    if dtype.kind in "iu" and array.dtype != dtype and array.dtype.kind != "b":
        limits = np.iinfo(dtype)
        array = np.clip(
            np.rint(array) if array.dtype.kind == "f" else array, limits.min, min(limits.max, 2**63 - 1)
        )
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def given(values: ArrayLike, data_type: DataType | str = "F32", *quantization: Any, **fields: Any) -> Data:
    """An input with these stored values, as in given([1, 2], "QASYMM8", 0.5, 3)."""
    data_type = DataType[data_type] if isinstance(data_type, str) else data_type
    fields.setdefault("quantization", QuantizationInfo(*quantization))
    return Data(data_type, values=store(values, data_type), **fields)


def expect(real: ArrayLike, like: Data | str = "F32", *quantization: Any, **fields: Any) -> Data:
    """An output with these real values. It is described as `like` is, or as for `given`."""
    like = like if isinstance(like, Data) else given(0, like, *quantization)
    data_type = fields.pop("data_type", like.data_type)
    fields.setdefault("layout", like.layout)
    fields.setdefault("quantization", like.quantization if data_type in QUANTIZED else QuantizationInfo())
    return Data(data_type, expected=store(real, data_type, fields["quantization"]), **fields)


class Problem:
    """configure's arguments, with Data for tensors.

    A callable argument is called with a function that turns Data into a tensor or an info; LSTMParams needs
    that. `may_refuse` says that a ValidationError is a right answer too.
    """

    def __init__(self, *args: Any, may_refuse: bool = False, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs
        self.may_refuse = may_refuse

    def arguments(self, place: Any) -> tuple[list[Any], dict[str, Any]]:
        def convert(value: Any) -> Any:
            if isinstance(value, Data):
                return place(value)
            if isinstance(value, list):
                return [convert(item) for item in value]
            return value(place) if callable(value) else value

        return [convert(value) for value in self.args], {
            name: convert(value) for name, value in self.kwargs.items()
        }

    def tensors(self) -> list[Data]:
        found: dict[Data, TensorInfo] = {}
        self.arguments(lambda data: found.setdefault(data, data.info()))
        return list(found)

    def __repr__(self) -> str:
        args, kwargs = self.arguments(Data.info)
        return f"({', '.join([*map(repr, args), *(f'{name}={value!r}' for name, value in kwargs.items())])})"


def numbered(*shape: int) -> Array:
    """1, 2, 3, ... in NumPy's order."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape)


def fused(function: str, a: float = 0, b: float = 0) -> ActivationLayerInfo:
    return ActivationLayerInfo(newer(ActivationFunction, function), a, b)
