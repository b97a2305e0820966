"""The way to the shim: a library in this process, or a worker. Nothing above this module knows which."""

from __future__ import annotations

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..errors import AclError, UnavailableError, ValidationError
from . import launch, wire

# What a run returns: enum acl_outcome in include_shim/acl_shim.h.
DONE, STALE, FAILED = range(3)


class Handle:
    """An object in the shim, which lives as long as this one."""

    __slots__ = ("address", "transport")

    def __init__(self, transport: Transport, address: int) -> None:
        self.transport = transport
        self.address = address

    def _encode(self, scope: wire.Scope | None) -> bytes:
        return wire.handle(self.address)

    def __del__(self) -> None:
        self.transport.release(self.address)


class Transport(ABC):
    alive = True

    def call(self, code: bytes, *, exclusive: bool = False) -> Any:
        """Evaluates a packed call. An exclusive one runs while nothing else is in ACL."""
        return wire.decode(self._exchange(code, exclusive), functools.partial(Handle, self))

    def failure(self, layer: str) -> Exception:
        """The exception for the run that has just returned FAILED on this thread."""
        try:
            wire.decode(self._last_error(), int)
        except ValidationError as error:
            return AclError(f"{layer}: ACL failed while running: {error}")
        except MemoryError as error:
            return error
        return AclError(f"{layer}: ACL failed while running")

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


class InProcess(Transport):
    def __init__(self) -> None:
        from .._generated.ffi import ffi

        self._ffi: Any = ffi
        try:
            # Unloading would pull the code from under ACL's threads.
            self._shim: Any = self._ffi.dlopen(launch.LIBRARY, ffi.RTLD_NOW | ffi.RTLD_NODELETE)
        except OSError as error:
            raise UnavailableError(f"ACL does not load in this process: {error}") from None
        self._pointer = ffi.typeof("void *")

    def runner(self, program: Handle) -> Callable[[], int]:
        return functools.partial(self._shim.acl_run, self._ffi.cast(self._pointer, program.address))

    def release(self, address: int) -> None:
        self._shim.acl_release(self._ffi.cast(self._pointer, address))

    def _exchange(self, code: bytes, exclusive: bool) -> bytes:
        return self._reply(self._shim.acl_call(code, len(code), exclusive))

    def _last_error(self) -> bytes:
        return self._reply(self._shim.acl_reply_size())

    def _reply(self, size: int) -> bytes:
        reply: bytes = self._ffi.unpack(self._shim.acl_reply(), size)
        return reply


@functools.cache
def in_process() -> bool:
    wanted = os.environ.get("ACL_PY_TRANSPORT", "")
    if wanted not in ("", "in-process", "worker"):
        raise ValidationError(
            f"ACL_PY_TRANSPORT is {wanted!r}; set it to 'in-process' or 'worker', or unset it"
        )
    possible = wanted != "worker" and launch.loads_in_process()
    if wanted == "in-process" and not possible:
        raise UnavailableError(f"ACL_PY_TRANSPORT is 'in-process', but {launch.in_process_obstacle()}")
    return possible


_current: Transport | None = None
_starting = threading.Lock()
# Calls that set ACL's global state, by topic. A new worker gets them again.
settings: dict[str, bytes] = {}


def current() -> Transport:
    global _current
    if _current is None or not _current.alive:
        with _starting:
            if _current is None or not _current.alive:
                _current = _start()
    return _current


def _start() -> Transport:
    if in_process():
        return InProcess()
    from .worker import Worker

    worker = Worker()
    for code in settings.values():
        worker.call(code)
    return worker


@functools.lru_cache(maxsize=4096)
def evaluate(code: bytes) -> Any:
    """For calls whose result depends on their arguments alone."""
    return current().call(code)


def _forget_lock() -> None:
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_forget_lock)
