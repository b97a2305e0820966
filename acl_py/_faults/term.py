"""The builder of remedies: a tensor whose methods and operators add steps."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import (
    ActivationFunction,
    ConvertPolicy,
    DataType,
    Format,
    ReductionOperation,
    RoundingPolicy,
)
from .._generated.options import ActivationLayerInfo
from .._values.data_types import FLOATS, STORAGE, Array
from .._values.scalars import PixelValue, QuantizationInfo

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SATURATE, WRAP = ConvertPolicy.SATURATE, ConvertPolicy.WRAP
UNSIGNED = {1: DataType.U8, 2: DataType.U16, 4: DataType.U32, 8: DataType.U64}  # by size


class Builder(Protocol):
    """What a Term needs of Steps."""

    def native(self, **changes: Any) -> None: ...
    def layer(self, family: str, *args: Any) -> None: ...
    def temporary(self, like: Operand | None = None, **fields: Any) -> Term: ...
    def constant(self, values: Array, like: Operand | None = None, **fields: Any) -> Term: ...
    def changes(self, operand: Operand) -> bool: ...


remedying = contextvars.ContextVar[Builder]("acl_py.remedying")


class Range(NamedTuple):
    """Stored values, with both ends. With `low` above `high`, all but the gap between them."""

    tensor: Term
    low: float
    high: float
    allows_nan: bool = False
    once: bool = False  # only the first run reads the values, as it does of any baked argument


class Term(Operand):
    """Each tensor of a plan. Its steps join the remedy that is being planned.

    A result is a new private tensor, unless `into` gives one.
    """

    __slots__ = ()

    @property
    def is_f32(self) -> bool:
        return self.data_type is DataType.F32

    @property
    def is_f16(self) -> bool:
        return self.data_type is DataType.F16

    @property
    def is_float(self) -> bool:
        return self.data_type in FLOATS

    @property
    def is_signed(self) -> bool:
        return STORAGE[self.data_type].kind == "i"

    @property
    def scale(self) -> float:
        return self.quantization.uniform().scale

    @property
    def offset(self) -> int:
        return self.quantization.uniform().offset

    @property
    def limits(self) -> tuple[int, int]:
        """Of the stored integers."""
        limits = np.iinfo(STORAGE[self.data_type])
        return limits.min, limits.max

    @property
    def reach(self) -> float:
        """The largest magnitude that a quantized tensor can stand for."""
        return self.scale * max(abs(end - self.offset) for end in self.limits)

    @property
    def lanes(self) -> int:
        return 16 // self.spec.element_size

    @property
    def has_tail(self) -> bool:
        """Whether a row ends in a part of a vector, for which most kernels have scalar code."""
        return self.dim(0) % self.lanes != 0

    def within(self, limit: float, allows_nan: bool = False) -> Range:
        return Range(self, -limit, limit, allows_nan)

    def shaped(self, *shape: int) -> Term:
        return self.view(shape=shape)

    def typed(self, data_type: DataType, *quantization: Any) -> Term:
        """The same bytes as another type."""
        return self.view(data_type=data_type, channels=1, quantization=QuantizationInfo(*quantization))

    def bits(self) -> Term:
        return self.typed(UNSIGNED[self.spec.element_size])

    def in_steps(self) -> Term:
        """The same quantized bytes, with a scale of 1. In F32 their sums are exact, in whatever order."""
        return self.typed(DataType.QASYMM8_SIGNED if self.is_signed else DataType.QASYMM8, 1, self.offset)

    def blank(self, **fields: Any) -> Term:
        """A private tensor like this one, with `fields` of Spec replaced."""
        return remedying.get().temporary(self, **fields)

    def plain(self, data_type: DataType = DataType.F32) -> Term:
        """A blank with no quantization."""
        return self.blank(data_type=data_type, quantization=QuantizationInfo(), format=Format.UNKNOWN)

    def derived(self, **fields: Any) -> Term:
        """A blank for values that are made from these, and so change as often."""
        return self.blank(**fields).view(constant=not remedying.get().changes(self), dynamic=self.dynamic)

    def constant(self, values: ArrayLike, **fields: Any) -> Term:
        return remedying.get().constant(np.atleast_1d(values), self, **fields)

    def filled(self, value: float) -> Term:
        remedying.get().layer("Fill", result := self.blank(), value)
        return result

    def native(self) -> Term:
        """The layer that is being remedied, on these values."""
        remedying.get().native(input=self, output=(result := self.blank()))
        return result

    def layer(self, family: str, *options: Any, into: Term | None = None) -> Term:
        """One that takes an input, an output and then `options`."""
        steps = remedying.get()
        steps.layer(family, self, result := into or steps.temporary(), *options)
        return result

    def combined(self, family: str, other: Term | ArrayLike, *options: Any, into: Term | None = None) -> Term:
        """An element-wise layer on two inputs."""
        steps = remedying.get()
        second = other.view(layout=self.layout) if isinstance(other, Term) else self.constant(other)
        steps.layer(family, self, second, result := into or steps.temporary(), *options)
        return result

    def plus(
        self, other: Term | ArrayLike, into: Term | None = None, policy: ConvertPolicy = SATURATE
    ) -> Term:
        return self.combined("ArithmeticAddition", other, policy, into=into)

    def minus(self, other: Term | ArrayLike, into: Term | None = None) -> Term:
        return self.combined("ArithmeticSubtraction", other, SATURATE, into=into)

    def times(self, other: Term | ArrayLike, into: Term | None = None) -> Term:
        return self.combined("PixelWiseMultiplication", other, 1, SATURATE, RoundingPolicy.TO_ZERO, into=into)

    def over(self, other: Term | ArrayLike, into: Term | None = None) -> Term:
        return self.combined("ElementwiseDivision", other, into=into)

    __add__, __sub__, __mul__, __truediv__ = plus, minus, times, over

    def __rtruediv__(self, other: float) -> Term:
        return self.constant(other) / self

    def __neg__(self) -> Term:
        return self.layer("NegLayer")

    def __abs__(self) -> Term:
        return self.activation("ABS")

    def __lt__(self, other: float) -> Term:
        return self.combined("Less", other)

    def __gt__(self, other: float) -> Term:
        return self.combined("Greater", other)

    def __and__(self, other: Term) -> Term:
        return self.combined("LogicalAnd", other)

    def __or__(self, other: Term) -> Term:
        return self.combined("LogicalOr", other)

    def equals(self, other: Term | float) -> Term:
        return self.combined("Equal", other)

    def maximum(self, other: Term | float, into: Term | None = None) -> Term:
        return self.combined("ElementwiseMax", other, into=into)

    def minimum(self, other: Term | float) -> Term:
        return self.combined("ElementwiseMin", other)

    def select(self, chosen: Term, other: Term, into: Term | None = None) -> Term:
        """This is the mask, with as many elements as the others, or one for each outermost slice."""
        result, mask = into or chosen.blank(), self.bits()
        tensors = [mask, chosen, other, result]
        if mask.count == chosen.count:
            tensors = [tensor.shaped(mask.count) for tensor in tensors]
        remedying.get().layer("Select", *tensors)
        return result

    def activation(self, function: str, a: float = 0, b: float = 0, into: Term | None = None) -> Term:
        info = ActivationLayerInfo(ActivationFunction[function], a, b)
        return self.layer("ActivationLayer", info, into=into or self.blank())

    def linear(self, factor: float, term: float = 0, into: Term | None = None) -> Term:
        return self.activation("LINEAR", factor, term, into)

    def clamped(self, low: float, high: float, into: Term | None = None) -> Term:
        return self.activation("LU_BOUNDED_RELU", high, low, into)

    def reduced(self, axis: int, op: str, into: Term | None = None) -> Term:
        return self.layer("ReductionOperation", axis, ReductionOperation[op], True, into=into)

    def permuted(self, *order: int, into: Term | None = None) -> Term:
        return self.layer(
            "Permute",
            order,
            into=into or self.blank(shape=(*map(self.dim, order), *self.shape[len(order) :])),
        )

    def transposed(self) -> Term:
        return self.layer("Transpose", into=self.derived(shape=(self.dim(1), self.dim(0), *self.shape[2:])))

    def padded(self, padding: Sequence[tuple[int, int]], value: float = 0, into: Term | None = None) -> Term:
        """With a real value before and after each axis."""
        return self.layer(
            "PadLayer", padding, PixelValue(value, self.data_type, self.quantization), into=into
        )

    def cast(self, data_type: DataType) -> Term:
        return self if self.data_type is data_type else self.store(self.plain(data_type))

    def as_f32(self) -> Term:
        """The real values."""
        if self.data_type is DataType.QASYMM16:  # which DequantizationLayer lacks
            stored = self.bits().cast(DataType.U32).typed(DataType.S32)
            return stored.as_f32().linear(self.scale, -self.offset * self.scale)
        return self.cast(DataType.F32)

    def store(self, target: Term) -> Term:
        """Copies the real values, or converts them."""
        if self.data_type is target.data_type:
            return self.layer("Copy", into=target)
        if self.is_quantized or target.is_quantized:
            return self.layer(
                "DequantizationLayer" if self.is_quantized else "QuantizationLayer", into=target
            )
        return self.layer("Cast", SATURATE, into=target)

    @contextlib.contextmanager
    def through_f32(self) -> Iterator[Term]:
        """An F32 tensor for the steps in the block to write, whose values then go to this one."""
        real = self if self.is_f32 else self.plain()
        yield real
        if real is not self:
            real.store(self)
