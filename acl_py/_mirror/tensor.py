"""Tensor, SubTensor and TensorAllocator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar, overload

import numpy as np

from .._engine.memory import Block, Listeners, Memory, address_of
from .._generated.enums import DataLayout, DataType
from .._transport import wire
from .._values.data_types import PLAIN, QUANTIZED_FOR, STORAGE, Array
from .._values.dimensions import MAX_RANK, Coordinates, Strides, TensorShape, as_integer
from .._values.info import Spec, TensorInfo, expect
from .._values.scalars import QuantizationInfo, Status
from ..errors import StateError, ValidationError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from .memory_manager import MemoryGroup

_Owner = TypeVar("_Owner", bound="OwningTensor")


class BaseTensor(ABC):
    """What layers need of a tensor, on any back end."""

    _interface: ClassVar[str]  # the C++ type of the parameters that take it
    _spec: Spec
    _memory: Memory | None

    @property
    @abstractmethod
    def _root(self) -> OwningTensor: ...

    @abstractmethod
    def _set_spec(self, spec: Spec) -> None: ...

    def info(self) -> TensorInfo:
        """The tensor's own info: a change to it is a change to the tensor."""
        return _OwnedInfo(self)

    def is_used(self) -> bool:
        """Always true. A layer may need its weights again, to rebuild itself."""
        return True

    def numpy(self) -> Array:
        """A writable view in NumPy's order, the reverse of ACL's. It keeps the memory alive."""
        return self._required_memory().view()

    def _read(self) -> Array:
        """A copy of the values."""
        return self._required_memory().values().copy()

    def _write(self, values: Array) -> None:
        self._required_memory().write(values)

    def _required_memory(self) -> Memory:
        memory = self._memory
        if memory is None:
            raise StateError(f"{self!r} has no memory; {self._root._how_to_get_memory()}")
        return memory

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        if copy is False and dtype is not None and np.dtype(dtype) != array.dtype:
            raise ValueError(f"a {array.dtype} tensor cannot be seen as {np.dtype(dtype)} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)  # the CPU

    def __repr__(self) -> str:
        state = "allocated" if self._memory is not None else "not allocated"
        return (
            f"<{type(self).__name__} {f'{self._spec.describe()}, {state}' if self._spec.shape else 'empty'}>"
        )

    def _encode(self, scope: wire.Scope | None) -> bytes:
        return self.info()._encode(scope)


class ITensor(BaseTensor):
    """A tensor in the CPU's memory: a Tensor or a SubTensor."""

    _interface = "ITensor"

    def copy_from(self, src: ITensor) -> None:
        source = expect(src, ITensor, "src")  # type: ignore[type-abstract]
        if source.info().tensor_shape() != self.info().tensor_shape() or source._spec[1:3] != self._spec[1:3]:
            raise ValidationError(
                f"copy_from needs the same shape and type, but {source!r} and {self!r} differ"
            )
        self._write(source._required_memory().visible)


AnyTensor: TypeAlias = "BaseTensor | TensorInfo"


class _OwnedInfo(TensorInfo):
    def __init__(self, tensor: BaseTensor) -> None:
        self._tensor = tensor

    @property
    def _spec(self) -> Spec:
        return self._tensor._spec

    @_spec.setter
    def _spec(self, spec: Spec) -> None:
        self._tensor._set_spec(spec)

    def is_resizable(self) -> bool:
        return self._tensor._memory is None

    def strides_in_bytes(self) -> Strides:
        return self._tensor._root.info().clone().strides_in_bytes()


class OwningTensor(BaseTensor):
    """A tensor with an allocator."""

    _backend: ClassVar[str] = "NE"  # the prefix of the shim's functions for its memory

    def __init__(self) -> None:
        self._spec = Spec()
        self._memory = None
        self._alignment = 0
        self._group: MemoryGroup | None = None
        self._users = Listeners()

    @classmethod
    def _of(cls: type[_Owner], spec: Spec, values: Array | None = None) -> _Owner:
        tensor = cls()
        tensor._spec = spec
        if values is not None:
            tensor._memory = tensor._new_memory()
            tensor._memory.write(values, is_first=True)
        return tensor

    @classmethod
    def from_numpy(
        cls: type[_Owner],
        array: ArrayLike,
        *,
        layout: DataLayout | None = None,
        quantization: QuantizationInfo | None = None,
        data_type: DataType | None = None,
    ) -> _Owner:
        """An allocated copy of `array`. complex64 becomes F32 with two channels, and a scalar gets the shape
        (1,).

        With `quantization`, the array holds stored values: uint8 is QASYMM8, int8 is QASYMM8_SIGNED (or
        QSYMM8_PER_CHANNEL with several scales), int16 is QSYMM16 and uint16 is QASYMM16. `data_type` picks
        another ACL type with the same storage, such as QSYMM8, or BFLOAT16 for bits in uint16.
        """
        values = np.atleast_1d(np.asarray(array))
        return cls._of(spec_of(values, layout, quantization, data_type), values)

    def allocator(self) -> TensorAllocator:
        return TensorAllocator(self)

    @property
    def _root(self) -> OwningTensor:
        return self

    @classmethod
    def _start_backend(cls) -> None:
        """A GPU needs a context first."""

    @classmethod
    def _new_block(cls, size: int) -> Block:
        return Block(size)

    def _new_memory(self) -> Memory:
        return Memory.allocate(self._spec, self._new_block(self._spec.size))

    def _adopt(self, source: Any) -> Memory:
        return Memory.adopt(self._spec, source)

    def _set_spec(self, spec: Spec) -> None:
        if self._memory is not None and (not spec.size or spec.numpy_form() != self._spec.numpy_form()):
            raise StateError(f"{self!r} cannot change its shape or type; call allocator().free() first")
        if spec != self._spec:
            self._spec = spec
            self._users.invalidate()

    def _set_memory(self, memory: Memory | None) -> None:
        self._memory = memory
        self._users.invalidate()

    def _how_to_get_memory(self) -> str:
        if self._group is not None:
            return "a MemoryGroup manages it, so use it inside `with acl.MemoryGroupResourceScope(group):`"
        return "call allocator().allocate() or allocator().import_memory(array)"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, (self._spec, self._memory and self._read())


class Tensor(OwningTensor, ITensor):
    """A dense tensor. Give it an info and memory through allocator(), or make one with from_numpy."""


def spec_of(
    values: Array,
    layout: DataLayout | None,
    quantization: QuantizationInfo | None,
    data_type: DataType | None = None,
) -> Spec:
    channels = 2 if values.dtype.kind == "c" else 1
    stored = np.dtype(np.uint8) if values.dtype == np.bool_ else values.real.dtype.newbyteorder("=")
    if stored not in PLAIN:
        raise TypeError(f"ACL has no data type for an array of {values.dtype}")
    if values.ndim > MAX_RANK or not values.size:
        raise ValidationError(
            f"a tensor has at most {MAX_RANK} dimensions and none is empty, not {values.shape}"
        )
    kind = PLAIN[stored]
    if quantization is not None and not expect(quantization, QuantizationInfo, "quantization").empty():
        if stored not in QUANTIZED_FOR:
            raise ValidationError(f"a quantized tensor holds 8-bit or 16-bit integers, not {values.dtype}")
        per_channel = len(quantization.scale()) > 1 and stored == np.int8
        kind = DataType.QSYMM8_PER_CHANNEL if per_channel else QUANTIZED_FOR[stored]
    if data_type is not None:
        kind = expect(data_type, DataType, "data_type")
        if kind not in STORAGE or STORAGE[kind] != stored:
            raise ValidationError(f"{kind.name} is not stored as {values.dtype}; convert the array first")
    layout = DataLayout.NCHW if layout is None else expect(layout, DataLayout, "layout")
    return Spec(
        values.shape[::-1], kind, channels, layout, quantization or QuantizationInfo()
    ).within_limits()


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


def _part(memory: Memory, whole: Spec, spec: Spec, start: Sequence[int]) -> Memory:
    part = memory.part(region_of(whole.shape, spec.shape, start))
    shape = spec.numpy_form()[0]  # differs by 1s at most, so these are views
    return Memory(
        part.block,
        part.array.reshape(shape),
        None if part.visible is part.array else part.visible.reshape(shape),
    )


class SubTensor(ITensor):
    """A box inside another tensor. It shares the parent's memory, type, layout and quantization."""

    def __init__(
        self,
        parent: ITensor,
        tensor_shape: TensorShape | Sequence[int],
        coords: Coordinates | Sequence[int],
        extend_parent: bool = False,
    ) -> None:
        self._parent = expect(parent, ITensor, "parent")  # type: ignore[type-abstract]
        self._shape, self._start = tuple(TensorShape(tensor_shape)), tuple(Coordinates(coords))
        if extend_parent:
            old, sizes, starts = (
                parent.info().tensor_shape(),
                TensorShape(self._shape),
                Coordinates(self._start),
            )
            rank = max(len(old), len(sizes), len(starts))
            parent.info().set_tensor_shape(max(old[axis], starts[axis] + sizes[axis]) for axis in range(rank))
        region_of(parent._spec.shape, self._shape, self._start)

    def parent(self) -> ITensor:
        return self._parent

    @property
    def _root(self) -> OwningTensor:
        return self._parent._root

    @property
    def _spec(self) -> Spec:  # type: ignore[override]
        return self._parent._spec._replace(shape=self._shape)

    @property
    def _memory(self) -> Memory | None:  # type: ignore[override]
        memory = self._parent._memory
        return memory and _part(memory, self._parent._spec, self._spec, self._start)

    def _set_spec(self, spec: Spec) -> None:
        if spec.shape != self._shape:
            raise StateError("a SubTensor cannot change its shape; make another")
        self._parent._set_spec(spec._replace(shape=self._parent._spec.shape))


class TensorAllocator:
    """Gives a tensor its info and its memory. Any order of these calls and configure works."""

    def __init__(self, owner: OwningTensor) -> None:
        self._tensor = owner

    @overload
    def init(self, input: TensorInfo, alignment: int = 0) -> None: ...
    @overload
    def init(
        self, allocator: TensorAllocator, coords: Coordinates | Sequence[int], sub_info: TensorInfo
    ) -> None: ...
    def init(self, *args: Any, **kwargs: Any) -> None:
        """init(info, alignment=0) describes the tensor. init(allocator, coords, sub_info) makes it a part of
        another, allocated tensor."""
        (self._init_inside if len(args) + len(kwargs) > 2 else self._init)(*args, **kwargs)

    def _init(self, input: TensorInfo, alignment: int = 0) -> None:
        alignment = as_integer(alignment, 0, 4096, "alignment")
        self._tensor._set_spec(expect(input, TensorInfo, "the argument of init")._spec)
        self._tensor._alignment = alignment

    def _init_inside(self, allocator: TensorAllocator, coords: Sequence[int], sub_info: TensorInfo) -> None:
        parent = expect(allocator, TensorAllocator, "allocator")._tensor
        spec = expect(sub_info, TensorInfo, "sub_info")._spec
        memory = expect(parent, type(self._tensor), "the other allocator's tensor")._required_memory()
        if not spec.size or (STORAGE[spec.data_type], spec.channels) != (
            STORAGE[parent._spec.data_type],
            parent._spec.channels,
        ):
            raise ValidationError(
                f"init: sub_info is {spec.describe()}; give it a shape and the type of {parent!r}"
            )
        part = _part(memory, parent._spec, spec, tuple(coords))
        self._refuse_if_managed()
        self._tensor._set_spec(spec)
        self._tensor._set_memory(part)

    def info(self) -> TensorInfo:
        return self._tensor.info()

    def alignment(self) -> int:
        return self._tensor._alignment

    def is_allocated(self) -> bool:
        return self._tensor._memory is not None

    def allocate(self) -> None:
        """Gives the tensor zeroed memory. One that has memory keeps it. A managed tensor's lifetime ends
        here.
        """
        tensor = self._initialised()
        if tensor._group is not None:
            tensor._group._end_lifetime(tensor)
        elif tensor._memory is None:
            tensor._set_memory(tensor._new_memory())

    def free(self) -> None:
        """Lets go of the memory. Arrays from numpy() stay valid."""
        self._tensor._set_memory(None)

    def import_memory(self, memory: Any) -> Status:
        """Makes the tensor an alias of an array of its NumPy shape and type, or of a flat array or buffer."""
        self._refuse_if_managed()
        tensor = self._initialised()
        adopted = tensor._adopt(memory)
        if tensor._alignment and address_of(adopted.visible) % tensor._alignment:
            raise ValidationError(
                f"import_memory: the array is not aligned to {tensor._alignment} bytes, as init asked"
            )
        tensor._set_memory(adopted)
        return Status()

    def _initialised(self) -> OwningTensor:
        if not self._tensor._spec.size:
            raise StateError(
                f"{self._tensor!r} has no shape or no type yet; call allocator().init(info), "
                "or configure the layer that writes it"
            )
        return self._tensor

    def _refuse_if_managed(self) -> None:
        if self._tensor._group is not None:
            raise StateError(
                f"{self._tensor!r} gets its memory from a MemoryGroup, so it cannot take another's"
            )

    def __repr__(self) -> str:
        return f"<TensorAllocator of {self._tensor!r}>"
