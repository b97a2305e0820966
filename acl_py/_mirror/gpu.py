"""Tensors and schedulers of the GPU back ends: CL (OpenCL) and GC (OpenGL ES)."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar

from .. import _transport
from .._engine.memory import SPARE_BYTES, Block, Memory, address_of
from .._generated import build_config
from .._transport import wire
from .._values.data_types import Array
from ..errors import StateError, UnavailableError, ValidationError, WorkerError
from .memory_manager import Allocator
from .tensor import OwningTensor

_Scheduler = TypeVar("_Scheduler", bound="DeviceScheduler")

_DRIVERS = {
    "CL": "Install the GPU's OpenCL driver (Mesa's is mesa-opencl-icd) and ocl-icd-opencl-dev",
    "GC": (
        "Install the GPU's OpenGL ES driver (Mesa's is libegl-mesa0 with libgl1-mesa-dri), libegl-dev "
        "and libgles-dev"
    ),
}
_ABSENT = {
    "CL": "this ACL was built without OpenCL (opencl=1)",
    "GC": "OpenGL ES is in ACL 21.02 and earlier, built with gles_compute=1; point ACL_ROOT at such a build",
}
_lock = threading.Lock()
_started: dict[
    str, tuple[_transport.Transport, int, str]
] = {}  # back end -> transport, process id, device name


def why_absent(backend: str) -> str | None:
    return None if backend in build_config.BACKENDS else _ABSENT[backend]


def start(backend: str) -> _transport.Transport:
    """Makes the back end's context, on first use."""
    transport = _transport.current()
    with _lock:
        if backend not in _started or _started[backend][0] is not transport:
            if reason := why_absent(backend):
                raise UnavailableError(reason)
            try:
                device = transport.call(wire.invoke(f"{backend}.start"), exclusive=True)
            except ValidationError as error:
                raise UnavailableError(f"{backend} cannot start: {error}. {_DRIVERS[backend]}") from None
            _started[backend] = (transport, os.getpid(), device)
    if _started[backend][1] != os.getpid():
        raise StateError(
            f"a {backend} context does not survive a fork; fork before the first use of {backend}, "
            "use multiprocessing's spawn method, or set ACL_PY_TRANSPORT=worker"
        )
    return transport


def why_unavailable(backend: str) -> str | None:
    try:
        start(backend)
    except (UnavailableError, WorkerError) as error:
        return str(error)
    return None


class DeviceBlock(Block):
    """A buffer on the device. The host's bytes serve for transfers, and describe where each tensor lies."""

    __slots__ = ("_backend", "_buffer", "_is_current", "mappings")

    def __init__(self, size: int, backend: str) -> None:
        super().__init__(size)
        self._backend = backend
        self.mappings = 0
        self._is_current = True  # the host's bytes are the values: no layer has been bound to write them
        self._buffer = self._allocate(start(backend))

    def _allocate(self, transport: _transport.Transport) -> _transport.Handle:
        buffer: _transport.Handle = transport.call(
            wire.invoke(f"{self._backend}.allocate", self.bytes.size + SPARE_BYTES)
        )
        return buffer

    def _on_device(self) -> _transport.Handle:
        transport = start(self._backend)
        if self._buffer.transport is not transport:
            if not self._is_current:
                raise WorkerError(
                    f"the values of a {self._backend}Tensor were lost with the worker that computed them; "
                    "call allocator().free() on it and run its layer again"
                )
            self._buffer = self._allocate(transport)
            self.push()
        return self._buffer

    def _transfer(self, to_device: bool) -> None:
        buffer = self._on_device()
        host = self.address_in(buffer.transport, self.bytes)
        buffer.transport.call(
            wire.invoke(f"{self._backend}.transfer", buffer, host, self.bytes.size, to_device)
        )

    def add_writer(self, writer: Any) -> None:
        self._is_current = False
        super().add_writer(writer)

    def pull(self) -> None:
        if not self._is_current and not self.mappings:
            self._transfer(to_device=False)

    def push(self) -> None:
        self._transfer(to_device=True)

    def locate(self, transport: _transport.Transport, array: Array) -> tuple[int, tuple[Any, ...]]:
        if self.mappings:
            raise StateError(
                f"a {self._backend}Tensor of this layer is mapped; leave its `with tensor.map()` first"
            )
        return address_of(array) - address_of(self.bytes), (self._on_device(),)


class DeviceTensor(OwningTensor):
    @classmethod
    def _start_backend(cls) -> None:
        start(cls._backend)

    @classmethod
    def _new_block(cls, size: int) -> Block:
        return DeviceBlock(size, cls._backend)

    def _adopt(self, source: Any) -> Memory:
        raise StateError(
            f"a {type(self).__name__} cannot alias the CPU's memory; use from_numpy, or write through map()"
        )

    def numpy(self) -> Array:
        """Waits for the queued work and returns a read-only copy. map() is the way to write."""
        array = self._read()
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
        memory = self._required_memory()
        block = memory.block
        assert isinstance(block, DeviceBlock)
        array = self._read()
        block.mappings += 1
        self._users.invalidate()
        try:
            yield array
        finally:
            array.flags.writeable = False
            block.mappings -= 1
            memory.write(array)


class CLTensor(DeviceTensor):
    """A tensor in an OpenCL buffer, for the CL* layers."""

    _backend, _interface = "CL", "ICLTensor"


class GCTensor(DeviceTensor):
    """A tensor in an OpenGL ES buffer, for the GC* layers."""

    _backend, _interface = "GC", "IGCTensor"


ICLTensor = CLTensor
IGCTensor = GCTensor


class CLBufferAllocator(Allocator):
    """For MemoryManagerOnDemand.populate, with CL* layers."""


class GCBufferAllocator(Allocator):
    """For MemoryManagerOnDemand.populate, with GC* layers."""


class DeviceScheduler:
    _backend: ClassVar[str]

    @classmethod
    def get(cls: type[_Scheduler]) -> _Scheduler:
        return cls()

    def default_init(self) -> None:
        """Optional: the context is made on first use."""
        start(self._backend)

    def is_initialised(self) -> bool:
        return self._backend in _started and _started[self._backend][0].alive

    def device_name(self) -> str:
        start(self._backend)
        return _started[self._backend][2]

    def sync(self) -> None:
        """Waits for the queued work. numpy() and map() do so themselves."""
        start(self._backend).call(wire.invoke(f"{self._backend}.finish"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, {self.device_name() if self.is_initialised() else 'not started'}>"


class CLScheduler(DeviceScheduler):
    """The OpenCL context and queue."""

    _backend = "CL"


class GCScheduler(DeviceScheduler):
    """The OpenGL ES context."""

    _backend = "GC"
    memory_barrier = DeviceScheduler.sync


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
