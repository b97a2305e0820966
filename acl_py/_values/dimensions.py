"""TensorShape, Coordinates and Strides: up to six integers, fastest dimension first."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, SupportsIndex, TypeVar

from .._transport import wire
from ..errors import ValidationError
from .public import public

MAX_RANK = 6
_Self = TypeVar("_Self", bound="Dimensions")


def as_integer(value: Any, low: int, high: int, what: str = "the value") -> int:
    """Takes NumPy's integers too, but no bool or float."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an int, not {type(value).__name__}")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValidationError(f"{what} must be from {low} to {high}, not {number}")
    return number


def without_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    return shape


class Dimensions:
    __slots__ = ("_values",)
    num_max_dimensions: ClassVar[int] = MAX_RANK
    _bounds: ClassVar[tuple[int, int]]
    _unset: ClassVar[int] = 0

    def __init__(self, *values: SupportsIndex | Iterable[SupportsIndex]) -> None:
        """Takes the values one by one, as in C++, or as one sequence."""
        first: Any = values[0] if len(values) == 1 else None
        self._assign(
            first if isinstance(first, (tuple, Iterable)) and getattr(first, "ndim", None) != 0 else values
        )

    def _assign(self, values: Iterable[Any]) -> None:
        name = type(self).__name__
        (low, high), what = self._bounds, f"each value of a {name}"
        checked = tuple([as_integer(value, low, high, what) for value in values])
        if len(checked) > MAX_RANK:
            raise ValidationError(f"a {name} has at most {MAX_RANK} dimensions, not {len(checked)}")
        self._values: tuple[int, ...] = checked

    def set(self: _Self, dimension: int, value: int) -> _Self:
        dimension = as_integer(dimension, 0, MAX_RANK - 1, "the dimension")
        values = [self[index] for index in range(max(len(self), dimension + 1))]
        values[dimension] = value
        self._assign(values)
        return self

    def set_num_dimensions(self, num_dimensions: int) -> None:
        self._assign([self[index] for index in range(as_integer(num_dimensions, 0, MAX_RANK))])

    def num_dimensions(self) -> int:
        return len(self._values)

    def x(self) -> int:
        return self[0]

    def y(self) -> int:
        return self[1]

    def z(self) -> int:
        return self[2]

    def __getitem__(self, dimension: int) -> int:
        return self._unset if len(self._values) <= dimension < MAX_RANK else self._values[dimension]

    def __setitem__(self, dimension: int, value: int) -> None:
        self.set(dimension, value)

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._values == other._values

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self._values))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._values

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return wire.encode([self._values])


@public
class Coordinates(Dimensions):
    """A position, or a list of axes, in ACL's order."""

    __slots__ = ()
    _bounds = (-(2**31), 2**31 - 1)


@public
class Strides(Dimensions):
    """Steps in bytes, in ACL's order. PermutationVector is the same class."""

    __slots__ = ()
    _bounds = (0, 2**32 - 1)


@public
class TensorShape(Dimensions):
    """A shape in ACL's order, the reverse of NumPy's. It keeps trailing 1s, but they do not count in ==."""

    __slots__ = ()
    _bounds = (1, 2**31 - 1)
    _unset = 1

    def set(self, dimension: int, value: int, apply_dim_correction: bool = True) -> TensorShape:
        """`apply_dim_correction` has no effect, as trailing 1s are always kept."""
        return super().set(dimension, value)

    def remove_dimension(self, n: int) -> None:
        n = as_integer(n, 0, len(self) - 1, "the dimension")
        self._values = self._values[:n] + self._values[n + 1 :]

    def collapse(self, n: int, first: int = 0) -> None:
        """Merges `n` dimensions into one, starting at `first`."""
        first = as_integer(first, 0, MAX_RANK - 1, "first")
        end = first + as_integer(n, 0, MAX_RANK - first, "n")
        if merged := self._values[first:end]:
            self._assign([*self._values[:first], math.prod(merged), *self._values[end:]])

    def collapsed_from(self, start: int) -> TensorShape:
        shape = TensorShape(self)
        shape.collapse(MAX_RANK - start, start)
        return shape

    def total_size(self) -> int:
        return math.prod(self._values) if self._values else 0

    def total_size_upper(self, dimension: int) -> int:
        return math.prod(self._values[dimension:])

    def total_size_lower(self, dimension: int) -> int:
        return math.prod(self._values[:dimension])

    @staticmethod
    def broadcast_shape(*shapes: Iterable[int]) -> TensorShape:
        """The shape that all broadcast to; as in ACL, an empty one if they do not."""
        given = [TensorShape(shape) for shape in shapes]
        sizes = [{shape[axis] for shape in given} - {1} for axis in range(max(map(len, given), default=0))]
        return TensorShape(
            [] if any(len(size) > 1 for size in sizes) else [max(size, default=1) for size in sizes]
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorShape) and (
            without_trailing_ones(self._values) == without_trailing_ones(other._values)
        )


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """Three dimensions, with `axis` in the middle."""
    return math.prod(shape[:axis]), math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 :])
