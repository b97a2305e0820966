"""Seeded choices for a case."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .._faults.problem import Data, Unsupported, given
from .._generated.enums import DataType
from .._values.build import IS_ARMHF, RELEASE
from .._values.data_types import QUANTIZED, STORAGE, Array
from .._values.scalars import QuantizationInfo

_T = TypeVar("_T")
# The ways in which a problem can be hard.
HARD = (
    "extremes",  # integers at the ends of their type, and floats from 1e-6 to 1e6
    "scales",  # quantization scales over 12 orders of magnitude
    "specials",  # some floats are inf, -inf or NaN
    "mean",  # floats lie around 1000
    "long",  # one axis has tens of thousands of elements, whose mean is not 0
)


class Draw:
    """Shapes and options come from the methods here, and tensor values from `numbers` alone.

    A case is made twice with the same choices and other numbers, to show that a second run sees new values.
    So no shape or option may depend on `numbers`.
    """

    version = RELEASE or (9999,)  # a development build has what the newest release has

    def __init__(
        self, source: random.Random, *, family: str, backend: str, wild: bool = False, hard: str = ""
    ) -> None:
        self.hard = hard
        self._is_long_drawn = False
        self.family = family
        self.backend = backend
        self.wild = (
            wild  # draws may leave the supported range: the answer is then the right result or a refusal
        )
        self.numbers = np.random.default_rng(source.randrange(2**32))
        self._source = source
        self._made: list[int] = []
        self._replay: list[int] = []

    def again(self) -> Draw:
        """Repeats the choices so far, and goes on with the numbers."""
        self._replay, self._made, self._is_long_drawn = self._made[::-1], [], False
        return self

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        self._made.append(self._replay.pop() if self._replay else self._source.randint(low, high))
        return self._made[-1]

    def choice(self, options: Sequence[_T], wild: Sequence[_T] = ()) -> _T:
        """`wild` adds options that ACL may not support; the reference must still be right for them."""
        pool = [*options, *wild] if self.wild else options
        return pool[self.integer(0, len(pool) - 1)]

    def flag(self) -> bool:
        return bool(self.integer(0, 1))

    def width(self) -> int:
        """For the fastest dimension: sizes on either side of a vector's 4, 8, 16 and 32 lanes."""
        return self.length(self.integer(1, 70) if self.wild else self.choice([19, 37, 7, 33, 1, 16, 67]))

    def length(self, usual: int, longest: int = 70_000) -> int:
        """`usual`, but for the first axis that a "long" problem asks for."""
        if self.hard != "long" or self._is_long_drawn:
            return usual
        self._is_long_drawn = True
        return self.integer(longest // 2, longest)

    def shape(self, low: int = 1, high: int = 4) -> tuple[int, ...]:
        """In NumPy's order, of a rank from `low` to `high`."""
        return (*(self.integer(1, 3) for _ in range(self.integer(low, high) - 1)), self.width())

    def quantization(self, data_type: DataType, reach: float = 4.0) -> QuantizationInfo:
        """One that covers about -reach to reach, or an empty one for a type that is not quantized."""
        if data_type not in QUANTIZED:
            return QuantizationInfo()
        limits = np.iinfo(STORAGE[data_type])
        scale = 2 * reach / (int(limits.max) - int(limits.min)) * self.integer(8, 13) / 10
        if self.hard == "scales":
            scale *= 10.0 ** self.integer(-6, 6)
        if data_type.name.startswith("QSYMM"):
            return QuantizationInfo(scale)
        return QuantizationInfo(scale, (int(limits.max) + int(limits.min)) // 2 + self.integer(-20, 20))

    def tensor(
        self,
        shape: Sequence[int],
        data_type: DataType,
        low: float | None = None,
        high: float | None = None,
        **fields: Any,
    ) -> Data:
        """A random input. The bounds are on stored values: by default -4 to 4, or all that an integer type
        has.
        """
        if "quantization" not in fields:
            fields["quantization"] = self.quantization(data_type)
        dtype = STORAGE[data_type]
        if dtype.kind == "f":
            values = self.numbers.uniform(-4 if low is None else low, 4 if high is None else high, shape)
            return given(self._hardened(values, low is None and high is None), data_type, **fields)
        limits = np.iinfo(dtype)
        bounds = int(limits.min if low is None else low), int(limits.max if high is None else high)
        if self.hard in ("extremes", "long"):  # mostly one end, so that sums are as large as they can be
            ends = np.array(bounds if self.flag() else bounds[::-1], dtype)
            return given(self.numbers.choice(ends, shape, p=[0.9, 0.1]), data_type, **fields)
        return given(self.numbers.integers(*bounds, shape, dtype, endpoint=True), data_type, **fields)

    def _hardened(self, values: Array, is_unbounded: bool) -> Array:
        """Floats whose bounds the case has set stay inside them."""
        if not self.hard or not is_unbounded:
            return values
        if self.hard == "specials":
            specials = self.numbers.choice([np.inf, -np.inf, np.nan], values.shape)
            return np.where(self.numbers.random(values.shape) < 2 / values.size, specials, values)
        if self.hard == "extremes":
            return values * 10.0 ** self.integer(-6, 6)
        return {"mean": values + 1000, "long": 0.7 + values / 1000}.get(self.hard, values)

    @property
    def is_32_bit(self) -> bool:
        """Whether to leave out the kernels that are for aarch64 alone. A wild draw asks for them too."""
        return IS_ARMHF and self.backend == "NE" and not self.wild

    def needs_aarch64(self, condition: object = True) -> None:
        self.needs(not (condition and self.is_32_bit), "a 32-bit ACL has no such kernel")

    def needs(self, condition: object, reason: str) -> None:
        if not condition:
            raise Unsupported(reason)
