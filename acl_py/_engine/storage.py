"""What the engine knows of a tensor: its description, and its memory if it has any."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._transport import wire
from .._values.data_types import Array
from .._values.dimensions import MAX_RANK, Coordinates, TensorShape
from .._values.info import Spec, info_of
from .._values.kinds import TensorLike
from ..errors import StateError, ValidationError
from .devices import Device
from .memory import Listeners, Memory


class Lender(Protocol):
    """A MemoryGroup, which gives a storage its memory for a while."""

    def end_lifetime(self, storage: RootStorage) -> None: ...


class Storage(TensorLike, ABC):
    spec: Spec
    memory: Memory | None

    @property
    @abstractmethod
    def root(self) -> RootStorage:
        """The one that holds the memory."""

    @abstractmethod
    def set_spec(self, spec: Spec) -> None: ...

    def required_memory(self) -> Memory:
        memory = self.memory
        if memory is None:
            raise StateError(f"{self!r} has no memory; {self.root.how_to_get_memory()}")
        return memory

    def read(self) -> Array:
        """A copy of the values."""
        return self.required_memory().values().copy()

    def write(self, values: Array) -> None:
        self.required_memory().write(values)

    def describe(self) -> str:
        state = "allocated" if self.memory is not None else "not allocated"
        return f"{self.spec.describe()}, {state}" if self.spec.shape else "empty"

    def __repr__(self) -> str:
        return f"<{self.root.device.tensor_name} {self.describe()}>"

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return info_of(self.spec).__wire__(scope)


class RootStorage(Storage):
    def __init__(self, device: Device, spec: Spec, values: Array | None = None) -> None:
        self.device, self.spec, self.memory = device, spec, None
        self.alignment = 0
        self.lender: Lender | None = None
        self.users = Listeners()
        if values is not None:
            self.memory = Memory.allocate(spec, device.new_block(spec.size))
            self.memory.write(values, is_first=True)

    @property
    def root(self) -> RootStorage:
        return self

    def set_spec(self, spec: Spec) -> None:
        if self.memory is not None and (not spec.size or spec.numpy_form() != self.spec.numpy_form()):
            raise StateError(f"{self!r} cannot change its shape or type; call allocator().free() first")
        if spec != self.spec:
            self.spec = spec
            self.users.invalidate()

    def set_memory(self, memory: Memory | None) -> None:
        self.memory = memory
        self.users.invalidate()

    def require_spec(self) -> Spec:
        if not self.spec.size:
            raise StateError(
                f"{self!r} has no shape or no type yet; call allocator().init(info), "
                "or configure the layer that writes it"
            )
        return self.spec

    def allocate(self) -> None:
        spec = self.require_spec()
        if self.lender is not None:
            self.lender.end_lifetime(self)
        elif self.memory is None:
            self.set_memory(Memory.allocate(spec, self.device.new_block(spec.size)))

    def how_to_get_memory(self) -> str:
        if self.lender is not None:
            return "a MemoryGroup manages it, so use it inside `with acl.MemoryGroupResourceScope(group):`"
        return "call allocator().allocate() or allocator().import_memory(array)"


class Box(Storage):
    """A part of another storage, with its type, layout and quantization."""

    def __init__(self, parent: Storage, shape: tuple[int, ...], start: tuple[int, ...]) -> None:
        region_of(parent.spec.shape, shape, start)
        self.parent, self.shape, self.start = parent, shape, start

    @property
    def root(self) -> RootStorage:
        return self.parent.root

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        return self.parent.spec._replace(shape=self.shape)

    @property
    def memory(self) -> Memory | None:  # type: ignore[override]
        memory = self.parent.memory
        return memory and part_of(memory, self.parent.spec, self.spec, self.start)

    def set_spec(self, spec: Spec) -> None:
        if spec.shape != self.shape:
            raise StateError("a SubTensor cannot change its shape; make another")
        self.parent.set_spec(spec._replace(shape=self.parent.spec.shape))


class Alias(Storage):
    """Consecutive bytes of a dense storage under another description, so that a reshape costs nothing."""

    def __init__(self, base: Storage, spec: Spec, offset: int = 0) -> None:
        self._base, self.spec = base.root, spec
        self.offset: int = offset + (base.offset if isinstance(base, Alias) else 0)

    @property
    def root(self) -> RootStorage:
        return self._base

    @property
    def memory(self) -> Memory | None:  # type: ignore[override]
        memory = self._base.memory
        if memory is None:
            return None
        return Memory(memory.block, np.ndarray(*self.spec.numpy_form(), memory.array, self.offset))

    def set_spec(self, spec: Spec) -> None:
        self.spec = spec


def region_of(whole: tuple[int, ...], shape: Sequence[int], start: Sequence[int]) -> tuple[slice, ...]:
    """NumPy's index for a box given in ACL's order."""
    outer, sizes, starts = TensorShape(whole), TensorShape(shape), Coordinates(start)
    if (
        not whole
        or not shape
        or any(not 0 <= starts[axis] <= outer[axis] - sizes[axis] for axis in range(MAX_RANK))
    ):
        raise ValidationError(
            f"a part of shape {tuple(shape)} at {tuple(start)} is not inside the shape {whole}"
        )
    return tuple(slice(starts[axis], starts[axis] + sizes[axis]) for axis in reversed(range(len(whole))))


def part_of(memory: Memory, whole: Spec, spec: Spec, start: Sequence[int]) -> Memory:
    part = memory.part(region_of(whole.shape, spec.shape, start))
    shape = spec.numpy_form()[0]  # differs by 1s at most, so these are views
    return Memory(
        part.block,
        part.array.reshape(shape),
        None if part.visible is part.array else part.visible.reshape(shape),
    )
