"""What traced values and QuantizedArrays have in common with NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .types import Type

_Self = TypeVar("_Self", bound="Methods")
# The ops by name. They are in a folder above, and add themselves here.
OPS: dict[str, Callable[..., Any]] = {}


def _operator(name: str, reflected: bool = False) -> Callable[[_Self, Any], _Self]:
    def method(self: _Self, other: Any) -> _Self:
        result: _Self = OPS[name](other, self) if reflected else OPS[name](self, other)
        return result

    return method


class Methods:
    __slots__ = ()
    type: Type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type.dtype)

    @property
    def scale(self) -> Any:
        """A float, or a list with one for each channel; 0 for a value that is not quantized."""
        scales = self.type.scale or (0.0,)
        return list(scales) if len(scales) > 1 else scales[0]

    @property
    def zero_point(self) -> int:
        return self.type.zero_point

    def _op(self: _Self, name: str, *arguments: Any) -> _Self:
        result: _Self = OPS[name](self, *arguments)
        return result

    def reshape(self: _Self, *shape: Any) -> _Self:
        return self._op("reshape", shape[0] if len(shape) == 1 else shape)

    def transpose(self: _Self, *axes: Any) -> _Self:
        return self._op("transpose", axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self: _Self, axis1: int, axis2: int) -> _Self:
        return self._op("swapaxes", axis1, axis2)

    def squeeze(self: _Self, axis: Any = None) -> _Self:
        return self._op("squeeze", axis)

    def astype(self, dtype: Any) -> Any:
        return self._op("astype", dtype)

    @property
    def T(self: _Self) -> _Self:
        return self.transpose()

    def __getitem__(self: _Self, index: Any) -> _Self:
        return self._op("getitem", index)

    def __neg__(self: _Self) -> _Self:
        return self._op("negative")

    def __abs__(self: _Self) -> _Self:
        return self._op("abs")

    def __invert__(self: _Self) -> _Self:
        return self._op("logical_not")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a value with no axes")
        return self.shape[0]

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __hash__ = object.__hash__
    __array_ufunc__ = None  # makes `array + value` call __radd__

    def __iter__(self: _Self) -> Iterator[_Self]:
        return (self[index] for index in range(len(self)))
