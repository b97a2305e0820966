"""A tensor as one layer sees it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._generated.enums import DataLayout, DataType, Format
from .._transport import wire
from .._values.data_types import QUANTIZED
from .._values.dimensions import TensorShape, without_trailing_ones
from .._values.info import Spec, TensorInfo, encode_info, info_of, layout_axis
from .._values.kinds import TensorLike
from .._values.option import map_tensors
from .._values.scalars import QuantizationInfo
from .memory import Memory
from .storage import Storage, region_of

if TYPE_CHECKING:
    from typing_extensions import Self


class Operand(TensorLike):
    """What rules work with. Shapes are in ACL's order, and keep the user's trailing 1s."""

    __slots__ = ("dynamic", "keep_rank", "name", "region", "rows_apart", "spec", "storage")

    def __init__(self, name: str, storage: Storage) -> None:
        self.name = name
        self.storage = storage
        self.spec = storage.spec
        self.region: tuple[slice, ...] | None = None
        self.keep_rank = 0
        self.rows_apart = False
        self.dynamic: bool | None = None  # None is as the user marked it, unless ACL bakes it in

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def rank(self) -> int:
        return len(self.spec.shape)

    @property
    def used_rank(self) -> int:
        """The rank that ACL sees."""
        return len(without_trailing_ones(self.spec.shape))

    @property
    def count(self) -> int:
        return math.prod(self.spec.shape)

    @property
    def data_type(self) -> DataType:
        return self.spec.data_type

    @property
    def layout(self) -> DataLayout:
        return self.spec.layout

    @property
    def quantization(self) -> QuantizationInfo:
        return self.spec.quantization

    @property
    def is_quantized(self) -> bool:
        return self.spec.data_type in QUANTIZED

    @property
    def is_empty(self) -> bool:
        return not self.spec.shape

    @property
    def info(self) -> TensorInfo:
        """For ACL's shape_calculator."""
        return info_of(self.spec)

    def dim(self, axis: int | str) -> int:
        """The size along an axis, or along "N", "C", "D", "H" or "W" of the layout; 1 beyond the rank."""
        spec = self.spec
        index = layout_axis(spec.layout, axis) if isinstance(axis, str) else axis
        return spec.shape[index] if index < len(spec.shape) else 1

    def resized(self, **sizes: int) -> tuple[int, ...]:
        """The shape with some of N, C, D, H and W replaced, as in x.resized(H=3, W=5)."""
        shape = list(self.spec.shape)
        for letter, size in sizes.items():
            axis = layout_axis(self.spec.layout, letter)
            if size != 1 or axis < len(shape):
                shape += [1] * (axis + 1 - len(shape))
                shape[axis] = size
        return tuple(shape)

    def view(self, *, keep_rank: int | None = None, dynamic: bool | None = None, **fields: Any) -> Self:
        """The same bytes, described to ACL in another way; `fields` are those of Spec.

        ACL sees `keep_rank` dimensions even if the last are 1s. `dynamic` tells it that the values change.
        """
        other = Operand.__new__(type(self))
        other.name, other.storage, other.region, other.spec = self.name, self.storage, self.region, self.spec
        other.keep_rank = self.keep_rank if keep_rank is None else keep_rank
        other.dynamic = self.dynamic if dynamic is None else dynamic
        other.rows_apart = self.rows_apart and "shape" not in fields
        if fields:
            if "data_type" in fields or "channels" in fields:
                fields.setdefault("format", Format.UNKNOWN)
            if "shape" in fields:
                fields["shape"] = tuple(TensorShape(fields["shape"]))
            other.spec = self.spec._replace(**fields)
            if self.spec.size not in (0, other.spec.size):
                raise AssertionError(f"a view of {self} cannot be {other.spec.describe()}")
        return other

    def on(self, storages: Mapping[Storage, Storage]) -> Operand:
        """The same description of the storage that takes the place of this one's, if any does."""
        other = Operand.__new__(Operand)
        other.name, other.region, other.spec = self.name, self.region, self.spec
        other.keep_rank, other.dynamic, other.rows_apart = self.keep_rank, self.dynamic, self.rows_apart
        other.storage = storages.get(self.storage, self.storage)
        return other

    def as_rows(self, width: int) -> Self:
        """A view as rows that ACL does not merge, so that its threads share out whole rows."""
        other = self.view(shape=(width, self.count // width, 1), keep_rank=3)
        other.rows_apart = True
        return other

    def part(self, shape: Sequence[int], start: Sequence[int]) -> Self:
        """A box inside the tensor. Take it before any view that changes the shape."""
        inner = region_of(self.shape, shape, start)
        other = self.view()
        outer = self.region or (slice(0, None),) * len(inner)
        other.region = tuple(
            slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True)
        )
        other.spec = self.spec._replace(shape=tuple(shape))
        return other

    def memory(self) -> Memory | None:
        memory = self.storage.memory
        return memory.part(self.region) if memory is not None and self.region is not None else memory

    def native_info(self) -> bytes:
        info = encode_info(self.spec, self.keep_rank, not self.dynamic)
        return info + wire.call("info.rows_apart") if self.rows_apart else info

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return self.info.__wire__(None) if scope is None else wire.pick(scope.slots[self])

    def __str__(self) -> str:
        return f"{self.name} ({self.spec.describe() if self.spec != Spec() else 'empty'})"


def operands_in(value: Any) -> list[Operand]:
    if isinstance(value, Operand):
        return [value]
    found: list[Operand] = []
    map_tensors(value, "", lambda operand, name: found.append(operand))
    return found
