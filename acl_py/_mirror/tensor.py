"""Tensor, SubTensor and TensorAllocator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TextIO, TypeVar, overload

import numpy as np

from .._engine.devices import HOST, Device
from .._engine.memory import Memory, address_of
from .._engine.storage import Box, RootStorage, Storage, part_of
from .._generated.enums import DataLayout, DataType
from .._generated.options import IOFormatInfo
from .._transport import wire
from .._values import bfloat16
from .._values.data_types import STORAGE, Array
from .._values.dimensions import Coordinates, Strides, TensorShape, as_integer
from .._values.info import Spec, TensorInfo, array_spec, checked_type, info_of, spec_of
from .._values.kinds import TensorLike
from .._values.public import public
from .._values.scalars import QuantizationInfo, Status
from ..errors import StateError, ValidationError
from .printing import tensor_text

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_Owner = TypeVar("_Owner", bound="OwningTensor")


class BaseTensor(TensorLike):
    """What every tensor offers, on any back end."""

    _storage: Storage

    def info(self) -> TensorInfo:
        """The tensor's own info: a change to it is a change to the tensor."""
        return OwnedInfo(self._storage)

    def is_used(self) -> bool:
        """Always true. A layer may need its weights again, to rebuild itself."""
        return True

    def numpy(self) -> Array:
        """A writable view in NumPy's order, the reverse of ACL's. It keeps the memory alive."""
        return self._as_given(self._storage.required_memory().view())

    def _as_given(self, array: Array) -> Array:
        dtype = self._storage.required_memory().block.given_as
        return array if dtype is None or not self._holds_bfloat16() else array.view(dtype)

    def _holds_bfloat16(self) -> bool:
        return self._storage.spec.data_type is DataType.BFLOAT16

    def print(self, s: TextIO | None = None, io_fmt: IOFormatInfo | None = None) -> None:
        """Writes the stored values as C++ does, by default to sys.stdout."""
        form = IOFormatInfo() if io_fmt is None else checked_type(io_fmt, IOFormatInfo, "io_fmt")
        print(tensor_text(self._storage.spec, self._storage.read(), form), end="", file=s)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        if dtype is not None and self._holds_bfloat16() and np.dtype(dtype).name == "bfloat16":
            array = array.view(dtype)
        if copy is False and dtype is not None and np.dtype(dtype) != array.dtype:
            raise ValueError(f"a {array.dtype} tensor cannot be seen as {np.dtype(dtype)} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        if self._holds_bfloat16():
            return bfloat16.exported(bfloat16.bits_of(self.numpy()), **options)
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)  # the CPU

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._storage.describe()}>"

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return self._storage.__wire__(scope)


def storage_of(tensor: BaseTensor) -> Storage:
    return tensor._storage


class ITensor(BaseTensor):
    """A tensor in the CPU's memory: a Tensor or a SubTensor."""

    __interface__ = "ITensor"

    def buffer(self) -> Array | None:
        """The bytes from the first element to the last, as a flat uint8 view. None if there is no memory."""
        if self._storage.memory is None:
            return None
        array, info = self._storage.memory.view(), self.info()
        shape = self._storage.spec.shape
        strides = zip(
            shape[::-1], array.strides, [*info.strides_in_bytes()][: len(shape)][::-1], strict=False
        )
        dense_items = array.ndim == len(shape) or array.strides[-1] == array.itemsize
        if not (dense_items and array.dtype.isnative) or any(
            n > 1 and own != told for n, own, told in strides
        ):
            raise StateError(f"the memory of {self!r} is not laid out as its info says; use numpy()")
        size = info.offset_element_in_bytes([count - 1 for count in shape]) + info.element_size()
        first = array[(0,) * (array.ndim - 1)][:1].view(np.uint8)
        return np.lib.stride_tricks.as_strided(first, (size,), (1,))

    def copy_from(self, src: ITensor) -> None:
        source, own = checked_type(src, ITensor, "src")._storage, self._storage
        if src.info().tensor_shape() != self.info().tensor_shape() or source.spec[1:3] != own.spec[1:3]:
            raise ValidationError(f"copy_from needs the same shape and type, but {src!r} and {self!r} differ")
        own.write(source.required_memory().visible)


class OwnedInfo(TensorInfo):
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @property
    def _spec(self) -> Spec:
        return self._storage.spec

    @_spec.setter
    def _spec(self, spec: Spec) -> None:
        self._storage.set_spec(spec)

    def is_resizable(self) -> bool:
        return self._storage.memory is None

    def strides_in_bytes(self) -> Strides:
        return info_of(self._storage.root.spec).strides_in_bytes()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of 0.1.0 comes here."""
        self._storage = state["_tensor"]._storage


class OwningTensor(BaseTensor):
    """A tensor with an allocator."""

    _device: ClassVar[Device] = HOST
    _storage: RootStorage

    def __init__(self) -> None:
        self._storage = RootStorage(self._device, Spec())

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
        The bfloat16 of ml_dtypes, or of a DLPack producer such as PyTorch, is BFLOAT16.
        """
        try:
            values = np.asarray(array)
        except TypeError:
            if not hasattr(array, "__dlpack__"):
                raise
            values, is_bfloat16 = bfloat16.imported(array)
            data_type = data_type or (DataType.BFLOAT16 if is_bfloat16 else None)
        values = np.atleast_1d(values)
        return tensor_of(cls, array_spec(values, layout, quantization, data_type), values)

    def allocator(self) -> TensorAllocator:
        return TensorAllocator(self)

    def __reduce__(self) -> tuple[Any, ...]:
        values = self._storage.memory and self._as_given(self._storage.read())
        return type(self), (), {"info": self.info().clone(), "values": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._storage = RootStorage(self._device, spec_of(state["info"]), state["values"])


def tensor_of(kind: type[_Owner], spec: Spec, values: Array | None = None) -> _Owner:
    tensor = kind.__new__(kind)
    tensor._storage = RootStorage(kind._device, spec, values)
    return tensor


@public
class Tensor(OwningTensor, ITensor):
    """A dense tensor. Give it an info and memory through allocator(), or make one with from_numpy."""


@public
class SubTensor(ITensor):
    """A box inside another tensor. It shares the parent's memory, type, layout and quantization."""

    def __init__(
        self,
        parent: ITensor,
        tensor_shape: TensorShape | Sequence[int],
        coords: Coordinates | Sequence[int],
        extend_parent: bool = False,
    ) -> None:
        self._parent = checked_type(parent, ITensor, "parent")
        sizes, starts = TensorShape(tensor_shape), Coordinates(coords)
        if extend_parent:
            old = parent.info().tensor_shape()
            rank = max(len(old), len(sizes), len(starts))
            parent.info().set_tensor_shape(max(old[axis], starts[axis] + sizes[axis]) for axis in range(rank))
        self._storage: Box = Box(parent._storage, tuple(sizes), tuple(starts))

    def parent(self) -> ITensor:
        return self._parent

    def __reduce__(self) -> tuple[Any, ...]:
        return SubTensor, (self._parent, self._storage.shape, self._storage.start)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of 0.1.0 comes here."""
        SubTensor.__init__(self, state["_parent"], state["_shape"], state["_start"])


@public
class TensorAllocator:
    """Gives a tensor its info and its memory. Any order of these calls and configure works."""

    def __init__(self, owner: OwningTensor) -> None:
        self._tensor, self._storage = owner, owner._storage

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
        self._storage.set_spec(spec_of(checked_type(input, TensorInfo, "the argument of init")))
        self._storage.alignment = alignment

    def _init_inside(self, allocator: TensorAllocator, coords: Sequence[int], sub_info: TensorInfo) -> None:
        other = checked_type(allocator, TensorAllocator, "allocator")._tensor
        spec = spec_of(checked_type(sub_info, TensorInfo, "sub_info"))
        parent = checked_type(other, type(self._tensor), "the other allocator's tensor")._storage
        memory, whole = parent.required_memory(), parent.spec
        if not spec.size or (STORAGE[spec.data_type], spec.channels) != (
            STORAGE[whole.data_type],
            whole.channels,
        ):
            raise ValidationError(
                f"init: sub_info is {spec.describe()}; give it a shape and the type of {other!r}"
            )
        part = part_of(memory, whole, spec, tuple(coords))
        self._refuse_if_managed()
        self._storage.set_spec(spec)
        self._storage.set_memory(part)

    def info(self) -> TensorInfo:
        return self._tensor.info()

    def alignment(self) -> int:
        return self._storage.alignment

    def is_allocated(self) -> bool:
        return self._storage.memory is not None

    def allocate(self) -> None:
        """Gives the tensor zeroed memory, unless it has some. A managed tensor's lifetime ends here."""
        self._storage.allocate()

    def free(self) -> None:
        """Lets go of the memory. Arrays from numpy() stay valid."""
        self._storage.set_memory(None)

    def import_memory(self, memory: Any) -> Status:
        """Makes the tensor an alias of an array of its NumPy shape and type, or of a flat array or buffer."""
        self._refuse_if_managed()
        storage = self._storage
        spec = storage.require_spec()
        if storage.device is not HOST:
            raise StateError(
                f"a {storage.device.tensor_name} cannot alias the CPU's memory; "
                "use from_numpy, or write through map()"
            )
        adopted = Memory.adopt(spec, memory)
        if storage.alignment and address_of(adopted.visible) % storage.alignment:
            raise ValidationError(
                f"import_memory: the array is not aligned to {storage.alignment} bytes, as init asked"
            )
        storage.set_memory(adopted)
        return Status()

    def _refuse_if_managed(self) -> None:
        if self._storage.lender is not None:
            raise StateError(
                f"{self._tensor!r} gets its memory from a MemoryGroup, so it cannot take another's"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorAllocator, (self._tensor,)

    def __repr__(self) -> str:
        return f"<TensorAllocator of {self._tensor!r}>"
