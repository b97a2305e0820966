"""The memory behind tensors, and who may have written to it."""

from __future__ import annotations

import mmap
import weakref
from typing import Any, Protocol

import numpy as np

from .. import _transport
from .._generated.enums import DataType
from .._transport.base import Transport
from .._values import bfloat16
from .._values.data_types import Array
from .._values.info import Spec
from ..errors import ValidationError

SPARE_BYTES = 64  # some kernels read a vector past either end of a tensor; also the alignment


class Listener(Protocol):
    def invalidate(self) -> None: ...


class Listeners:
    """A weak set of runners. Unlike WeakSet, one thread may add to it while another walks it."""

    __slots__ = ("_members",)

    def __init__(self) -> None:
        self._members: set[weakref.ref[Listener]] = set()

    def add(self, listener: Listener) -> bool:
        """Returns whether it is new."""
        if weakref.ref(listener) in self._members:
            return False
        self._members.add(weakref.ref(listener, self._members.discard))
        return True

    def invalidate(self) -> None:
        for member in self._members.copy():
            if (listener := member()) is not None:
                listener.invalidate()

    def __bool__(self) -> bool:
        return bool(self._members)

    def __del__(self) -> None:
        if hasattr(self, "_members"):  # Ctrl-C may have cut __init__ short
            self._members.clear()  # each member's callback refers back to the set


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class Block:
    """One allocation. A layer that has baked its contents in asks it whether they can have changed."""

    __slots__ = ("_mapping", "bytes", "given_as", "imported", "open_views", "version", "watchers", "writers")

    def __init__(self, size: int, *, imported: bool = False) -> None:
        self._mapping = None
        if _transport.in_process():
            whole = np.zeros(size and size + 3 * SPARE_BYTES, np.uint8)
        else:
            from .._transport.shared_memory import Segment

            segment = Segment(size + 2 * SPARE_BYTES)
            self._mapping, whole = segment.mapping, np.asarray(segment)
        start = SPARE_BYTES + -address_of(whole) % SPARE_BYTES
        self.bytes: Array = whole[start : start + size]
        self.imported = imported
        self.given_as: np.dtype[Any] | None = None  # ml_dtypes' bfloat16, if the user's array had that type
        self.open_views: set[int] = set()
        self.version = 0
        self.watchers = Listeners()
        self.writers = Listeners()

    @property
    def exposed(self) -> bool:
        """Whether the contents can change without a call to touch."""
        return bool(self.imported or self.open_views or self.writers)

    def touch(self) -> None:
        self.version += 1
        self.watchers.invalidate()

    def add_writer(self, writer: Listener) -> None:
        if self.writers.add(writer):
            self.touch()

    def pull(self) -> None:
        """For a block on a device: brings the values to `bytes`."""

    def push(self) -> None:
        """For a block on a device: sends `bytes` there."""

    def locate(self, transport: Transport, array: Array) -> tuple[int, tuple[Any, ...]]:
        """The start of an array for a stand-in, and whatever else this kind of block has to tell it."""
        return self.address_in(transport, array), ()

    def address_in(self, transport: Transport, array: Array) -> int:
        """Where the shim sees an array that lies in this block."""
        address = address_of(array)
        return address if self._mapping is None else self._mapping.translate(address, transport)


class _Lease:
    """The base of every array that users get, so that the block knows when the last one is gone."""

    __slots__ = ("__array_interface__", "_memory", "_open")

    def __init__(self, memory: Memory) -> None:
        self.__array_interface__ = memory.visible.__array_interface__
        self._memory = memory
        self._open = memory.block.open_views
        self._open.add(id(self))
        memory.block.touch()

    def __del__(self) -> None:
        if hasattr(self, "_open"):
            self._open.discard(id(self))


class Memory:
    """A tensor's elements, in NumPy's order.

    `array` is what ACL works on. `visible` is what the user sees: the same array, unless it is an import
    that ACL cannot reach or safely read, and which is therefore copied in and out around each run.
    """

    __slots__ = ("array", "block", "visible")

    def __init__(self, block: Block, array: Array, visible: Array | None = None) -> None:
        self.block = block
        self.array = array
        self.visible = array if visible is None else visible

    @staticmethod
    def allocate(spec: Spec, block: Block, offset: int = 0) -> Memory:
        """The part of `block` that starts at `offset`."""
        return Memory(block, np.ndarray(*spec.numpy_form(), block.bytes, offset))

    @staticmethod
    def adopt(spec: Spec, source: Any) -> Memory:
        array = _as_elements(spec, source)
        memory = Memory._alias(spec, bfloat16.bits_of(array))
        if bfloat16.is_bfloat16(array):
            memory.block.given_as = array.dtype
        return memory

    @staticmethod
    def _alias(spec: Spec, array: Array) -> Memory:
        end = address_of(array) + array.nbytes
        # Reading a little too far is harmless within a page.
        usable = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
        if _transport.in_process() and usable and -end % mmap.PAGESIZE >= SPARE_BYTES:
            return Memory(Block(0, imported=True), array)
        shadow = Memory.allocate(spec, Block(spec.size, imported=True))
        return Memory(shadow.block, shadow.array, array)

    def part(self, region: tuple[slice, ...]) -> Memory:
        visible = None if self.visible is self.array else self.visible[region]
        return Memory(self.block, self.array[region], visible)

    def values(self) -> Array:
        self.block.pull()
        return self.visible

    def write(self, values: Array, *, is_first: bool = False) -> None:
        """`is_first` is for a new block that holds this tensor alone."""
        target, mapping = self.values(), self.block._mapping
        if is_first and bfloat16.is_bfloat16(values):
            self.block.given_as = values.dtype
        values = bfloat16.bits_of(values)
        if is_first and mapping is not None and values.flags.c_contiguous and values.dtype == target.dtype:
            mapping.fill(address_of(target), values.reshape(target.size).view(np.uint8).data)
        else:
            np.copyto(target, values.reshape(target.shape))
        self.block.push()
        self.block.touch()

    def view(self) -> Array:
        return np.asarray(_Lease(self))

    def runs(self) -> tuple[int, list[tuple[int, int]]]:
        """The bytes of each contiguous run, and the counts and strides with which it repeats."""
        array = self.array
        run, outer = array.itemsize, list[tuple[int, int]]()
        if array.flags.c_contiguous:
            run = array.nbytes
        else:
            for count, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
                if not outer and stride == run:
                    run *= count
                elif count > 1:
                    outer.append((count, stride))
        return run, outer

    def place(self, transport: Transport) -> tuple[Any, ...]:
        """A Span of include_shim/exported/staging.h."""
        start, rest = self.block.locate(transport, self.array)
        return start, *self.runs(), *rest


def is_same(a: Array, b: Array) -> bool:
    """Whether these are exactly the same bytes, element by element."""
    return address_of(a) == address_of(b) and a.nbytes == b.nbytes and a.itemsize == b.itemsize and (
        (a.flags.c_contiguous and b.flags.c_contiguous) or (a.shape, a.strides) == (b.shape, b.strides)
    )  # fmt: skip


def _as_elements(spec: Spec, source: Any) -> Array:
    """`source` as an array of the tensor's shape and type, without a copy."""
    if isinstance(source, np.ndarray):
        array = source.view(np.ndarray)  # our own header, which the user cannot reshape under us
        is_bfloat16 = bfloat16.is_bfloat16(array)
    elif hasattr(source, "__dlpack__"):
        array, is_bfloat16 = bfloat16.imported(source)
    else:
        try:
            array, is_bfloat16 = np.asarray(memoryview(source)), False
        except TypeError:
            raise TypeError(
                f"import_memory takes an array or a buffer, not {type(source).__name__}"
            ) from None
    shape, dtype = spec.numpy_form()
    if array.dtype == np.bool_:
        array = array.view(np.uint8)
    if array.dtype == np.uint8 and array.shape == (spec.size,) and array.flags.c_contiguous:
        array = array.view(dtype)
    fits = array.squeeze().shape == tuple(size for size in shape if size > 1) or (
        array.ndim == 1 and array.nbytes == spec.size
    )
    same_type = spec.data_type is DataType.BFLOAT16 if is_bfloat16 else array.dtype.newbyteorder("=") == dtype
    if not same_type or not fits:
        raise ValidationError(
            f"import_memory: a tensor of {spec.describe()} needs a {dtype} array of shape {shape}, which is "
            f"ACL's shape reversed; this one is {'bfloat16' if is_bfloat16 else array.dtype} {array.shape}"
        )
    return array.reshape(shape)
