"""Where tensors live: the CPU's memory, or a GPU's behind OpenCL or OpenGL ES."""

from __future__ import annotations

import os
from typing import Any

from .. import _transport
from .._generated import build_config
from .._transport import fork, wire
from .._transport.base import Handle, Transport
from .._values.data_types import Array
from ..errors import StateError, UnavailableError, ValidationError, WorkerError
from .memory import SPARE_BYTES, Block, address_of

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


class Device:
    """The CPU. `name` is the prefix of the shim's functions for its memory."""

    name, tensor_name = "NE", "Tensor"

    def start(self) -> Transport:
        return _transport.current()

    def new_block(self, size: int) -> Block:
        return Block(size)


class Gpu(Device):
    def __init__(self, name: str) -> None:
        self.name, self.tensor_name = name, f"{name}Tensor"
        self.description = ""  # the driver's, once started
        self._lock = fork.Lock()
        self._context: tuple[Transport, int] | None = None  # with the process that made it

    @property
    def is_started(self) -> bool:
        return self._context is not None and self._context[0].alive

    def why_absent(self) -> str | None:
        return None if self.name in build_config.BACKENDS else _ABSENT[self.name]

    def start(self) -> Transport:
        """Makes the context, on first use."""
        transport, name = _transport.current(), self.name
        with self._lock:
            if self._context is None or self._context[0] is not transport:
                if reason := self.why_absent():
                    raise UnavailableError(reason)
                try:
                    self.description = transport.call(wire.invoke(f"{name}.start"), exclusive=True)
                except ValidationError as error:
                    raise UnavailableError(f"{name} cannot start: {error}. {_DRIVERS[name]}") from None
                self._context = (transport, os.getpid())
        if self._context[1] != os.getpid():
            raise StateError(
                f"a {name} context does not survive a fork; fork before the first use of {name}, "
                "use multiprocessing's spawn method, or set ACL_PY_TRANSPORT=worker"
            )
        return transport

    def new_block(self, size: int) -> Block:
        return GpuBlock(size, self)


HOST = Device()
GPUS = {name: Gpu(name) for name in ("CL", "GC")}


def device_of(backend: str) -> Device:
    return GPUS.get(backend, HOST)


class GpuBlock(Block):
    """A buffer on the device. The host's bytes serve for transfers, and describe where each tensor lies."""

    __slots__ = ("_buffer", "_gpu", "_is_current", "mappings")

    def __init__(self, size: int, gpu: Gpu) -> None:
        super().__init__(size)
        self._gpu = gpu
        self.mappings = 0
        self._is_current = True  # the host's bytes are the values: no layer has been bound to write them
        self._buffer = self._allocate(gpu.start())

    def _allocate(self, transport: Transport) -> Handle:
        buffer: Handle = transport.call(
            wire.invoke(f"{self._gpu.name}.allocate", self.bytes.size + SPARE_BYTES)
        )
        return buffer

    def _on_device(self) -> Handle:
        transport = self._gpu.start()
        if self._buffer.transport is not transport:
            if not self._is_current:
                raise WorkerError(
                    f"the values of a {self._gpu.name}Tensor were lost with the worker that computed them; "
                    "call allocator().free() on it and run its layer again"
                )
            self._buffer = self._allocate(transport)
            self.push()
        return self._buffer

    def _transfer(self, to_device: bool) -> None:
        buffer = self._on_device()
        host = self.address_in(buffer.transport, self.bytes)
        buffer.transport.call(
            wire.invoke(f"{self._gpu.name}.transfer", buffer, host, self.bytes.size, to_device)
        )

    def add_writer(self, writer: Any) -> None:
        self._is_current = False
        super().add_writer(writer)

    def pull(self) -> None:
        if not self._is_current and not self.mappings:
            self._transfer(to_device=False)

    def push(self) -> None:
        self._transfer(to_device=True)

    def locate(self, transport: Transport, array: Array) -> tuple[int, tuple[Any, ...]]:
        if self.mappings:
            raise StateError(
                f"a {self._gpu.name}Tensor of this layer is mapped; leave its `with tensor.map()` first"
            )
        return address_of(array) - address_of(self.bytes), (self._on_device(),)
