"""The transport to the shim as a library in this process."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from ..errors import UnavailableError
from . import launch
from .base import Handle, Transport

_IN_EVERY_ACL = "_ZN11arm_compute10TensorInfoC1Ev"


class InProcess(Transport):
    def __init__(self) -> None:
        from .._generated.ffi import ffi

        self._ffi: Any = ffi
        # Unloading would pull the code from under ACL's threads.
        flags = ffi.RTLD_NOW | ffi.RTLD_NODELETE
        # Another ACL in the global scope would lend ours its code. The cure hides a preloaded malloc too.
        if hasattr(ctypes.CDLL(None), _IN_EVERY_ACL):
            flags |= ffi.RTLD_DEEPBIND
        try:
            self._shim: Any = self._ffi.dlopen(launch.LIBRARY, flags)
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
