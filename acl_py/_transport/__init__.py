"""The way to the shim: a library in this process, or a worker. Nothing above this folder knows which."""

from __future__ import annotations

import functools
import os
from typing import Any

from ..errors import UnavailableError, ValidationError
from . import cores, fork, launch, wire
from .base import Transport
from .library import InProcess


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
_starting = fork.Lock()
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
    launch.check_page_size()
    if in_process():
        transport: Transport = InProcess()
    else:
        from .worker import Worker

        transport = Worker()
    for code in (wire.invoke("scheduler.start", cores.default_threads()), *settings.values()):
        transport.call(code, exclusive=True)
    return transport


@functools.lru_cache(maxsize=4096)
def evaluate(code: bytes) -> Any:
    """For calls whose result depends on their arguments alone."""
    return current().call(code)
