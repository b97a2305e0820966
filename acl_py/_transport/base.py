"""What both transports offer."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..errors import ValidationError
from . import wire

# What a run returns: enum acl_outcome in include_shim/acl_shim.h.
DONE, STALE, FAILED = range(3)


class Handle:
    """An object in the shim, which lives as long as this one."""

    __slots__ = ("address", "transport")

    def __init__(self, transport: Transport, address: int) -> None:
        self.transport = transport
        self.address = address

    def __wire__(self, scope: wire.Scope | None) -> bytes:
        return wire.handle(self.address)

    def __del__(self) -> None:
        if hasattr(self, "address"):  # Ctrl-C may have cut __init__ short
            self.transport.release(self.address)


class Transport(ABC):
    alive = True
    memory_file = -1  # a worker's descriptor of the shared memory

    def call(self, code: bytes, *, exclusive: bool = False) -> Any:
        """Evaluates a packed call. An exclusive one runs while nothing else is in ACL."""
        return wire.decode(self._exchange(code, exclusive), functools.partial(Handle, self))

    def failure(self) -> str:
        """ACL's text for the run that has just returned FAILED on this thread. Raises its MemoryError."""
        try:
            return str(wire.decode(self._last_error(), int))
        except ValidationError as error:
            return str(error)

    @abstractmethod
    def runner(self, program: Handle) -> Callable[[], int]:
        """The hot path: a callable that runs the program. It takes attributes, and does not own
        the handle.
        """

    @abstractmethod
    def release(self, address: int) -> None:
        """Safe in a finalizer, at any moment."""

    @abstractmethod
    def _exchange(self, code: bytes, exclusive: bool) -> bytes: ...

    @abstractmethod
    def _last_error(self) -> bytes: ...
