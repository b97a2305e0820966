"""Tensors and schedulers of the GPU back ends: CL (OpenCL) and GC (OpenGL ES)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar

from .._engine.devices import GPUS, Gpu, GpuBlock
from .._transport import wire
from .._values.data_types import Array
from .._values.public import public
from .memory_manager import Allocator
from .tensor import OwningTensor

_Scheduler = TypeVar("_Scheduler", bound="DeviceScheduler")


class DeviceTensor(OwningTensor):
    def numpy(self) -> Array:
        """Waits for the queued work and returns a read-only copy. map() is the way to write."""
        array = self._as_given(self._storage.read())
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a {type(self).__name__} cannot be seen as an array without a copy")
        return super().__array__(dtype, copy)

    @contextlib.contextmanager
    def map(self, blocking: bool = True) -> Iterator[Array]:
        """`with tensor.map() as array:` gives the values to read and write. They go back when the block ends.

        An array that is kept after that is a read-only copy.
        """
        memory = self._storage.required_memory()
        block = memory.block
        assert isinstance(block, GpuBlock)
        array = self._as_given(self._storage.read())
        block.mappings += 1
        self._storage.users.invalidate()
        try:
            yield array
        finally:
            array.flags.writeable = False
            block.mappings -= 1
            memory.write(array)


@public
class CLTensor(DeviceTensor):
    """A tensor in an OpenCL buffer, for the CL* layers."""

    _device, __interface__ = GPUS["CL"], "ICLTensor"


@public
class GCTensor(DeviceTensor):
    """A tensor in an OpenGL ES buffer, for the GC* layers."""

    _device, __interface__ = GPUS["GC"], "IGCTensor"


ICLTensor = CLTensor
IGCTensor = GCTensor


class CLBufferAllocator(Allocator):
    """For MemoryManagerOnDemand.populate, with CL* layers."""


class GCBufferAllocator(Allocator):
    """For MemoryManagerOnDemand.populate, with GC* layers."""


class DeviceScheduler:
    _gpu: ClassVar[Gpu]

    @classmethod
    def get(cls: type[_Scheduler]) -> _Scheduler:
        return cls()

    def default_init(self) -> None:
        """Optional: the context is made on first use."""
        self._gpu.start()

    def is_initialised(self) -> bool:
        return self._gpu.is_started

    def device_name(self) -> str:
        self._gpu.start()
        return self._gpu.description

    def sync(self) -> None:
        """Waits for the queued work. numpy() and map() do so themselves."""
        self._gpu.start().call(wire.invoke(f"{self._gpu.name}.finish"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, {self.device_name() if self.is_initialised() else 'not started'}>"


class CLScheduler(DeviceScheduler):
    """The OpenCL context and queue."""

    _gpu = GPUS["CL"]


class GCScheduler(DeviceScheduler):
    """The OpenGL ES context."""

    _gpu = GPUS["GC"]
    memory_barrier = DeviceScheduler.sync
