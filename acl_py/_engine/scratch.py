"""ACL's memory manager, through which functions share their scratch memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .._transport import fork, wire
from .._transport.base import Handle, Transport
from ..errors import ValidationError
from .devices import HOST, Device
from .memory import Listeners


class Scratch:
    """One with no pool, or with one too small for a function configured since, is populated before a run."""

    def __init__(self, by_offset: bool = False) -> None:
        self.pools = 0
        self.device: Device | None = None  # known from the first user
        self.users = Listeners()
        self._by_offset = by_offset
        self._lock = fork.Lock()
        self._handle: Handle | None = None
        self._populated = False

    def serve(self, device: Device) -> None:
        self.device = self.device or device
        if self.device is not device:
            raise ValidationError(
                f"this memory manager serves {self.device.name}; make another for {device.name}"
            )

    def set_pools(self, transport: Transport, count: int) -> None:
        with self._lock:
            self.pools, self._populated = count, False
            if self._handle is not None and self._handle.transport is transport and self.device is not None:
                transport.call(
                    wire.invoke(f"{self.device.name}.populate", self._handle, count), exclusive=True
                )
                self._populated = count > 0

    def native(self, transport: Transport) -> Handle:
        with self._lock:
            if self._handle is None or self._handle.transport is not transport:
                # ACL cannot hand out parts of a GPU buffer.
                by_offset = self._by_offset and self.device in (None, HOST)
                self._handle = transport.call(wire.invoke("manager", by_offset))
                self._populated = False
            return self._handle

    @contextlib.contextmanager
    def growing(self, transport: Transport) -> Iterator[bytes]:
        """Around calls of configure, which may need more than the pools have. It gives the manager's code."""
        with self._lock:
            self._populated = False
            try:
                yield self.native(transport).__wire__(None)
            except (ValidationError, MemoryError):
                # It may have left lifetimes open. With no pools here, layers move to a new native manager.
                count = self.pools
                self.set_pools(transport, 0)
                self.pools, self._handle = count, None
                raise

    def provide_pools(self, transport: Transport) -> None:
        with self._lock:
            if not self._populated:
                self.set_pools(transport, max(self.pools, 1))
