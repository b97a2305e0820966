"""Seeded choices for a case."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .._generated.enums import DataType
from .._rules.call import IS_ARMHF, VERSION
from .._values.data_types import QUANTIZED, STORAGE
from .._values.scalars import QuantizationInfo
from ._problem import Data, Unsupported, given

_T = TypeVar("_T")


class Draw:
    """Shapes and options come from the methods here, and tensor values from `numbers` alone.

    A case is made twice with the same choices and other numbers, to show that a second run sees new values.
    So no shape or option may depend on `numbers`.
    """

    version = VERSION

    def __init__(self, source: random.Random, *, family: str, backend: str, wild: bool = False) -> None:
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
        self._replay, self._made = self._made[::-1], []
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
        return self.integer(1, 70) if self.wild else self.choice([19, 37, 7, 33, 1, 16, 67])

    def shape(self, low: int = 1, high: int = 4) -> tuple[int, ...]:
        """In NumPy's order, of a rank from `low` to `high`."""
        return (*(self.integer(1, 3) for _ in range(self.integer(low, high) - 1)), self.width())

    def quantization(self, data_type: DataType, reach: float = 4.0) -> QuantizationInfo:
        """One that covers about -reach to reach, or an empty one for a type that is not quantized."""
        if data_type not in QUANTIZED:
            return QuantizationInfo()
        limits = np.iinfo(STORAGE[data_type])
        scale = 2 * reach / (int(limits.max) - int(limits.min)) * self.integer(8, 13) / 10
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
            return given(values, data_type, **fields)
        limits = np.iinfo(dtype)
        bounds = int(limits.min if low is None else low), int(limits.max if high is None else high)
        return given(self.numbers.integers(*bounds, shape, dtype, endpoint=True), data_type, **fields)

    @property
    def is_32_bit(self) -> bool:
        """Whether to leave out the kernels that are for aarch64 alone. A wild draw asks for them too."""
        return IS_ARMHF and self.backend == "NE" and not self.wild

    def needs_aarch64(self, condition: object = True) -> None:
        self.needs(not (condition and self.is_32_bit), "a 32-bit ACL has no such kernel")

    def needs(self, condition: object, reason: str) -> None:
        if not condition:
            raise Unsupported(reason)
