"""Calls functions in another process, so that a crash or a hang in ACL or a driver is only an exception."""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

from .._mirror import machine
from ..errors import AclError, WorkerError

_T = TypeVar("_T")
# A fork shares the parent's pages, which suits a small board, and needs no exec, which suits an emulator.
_FORK = multiprocessing.get_context("fork")


def _serve(pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, args = pipe.recv()
            try:
                answer = function(*args)
            except AclError as error:
                answer = error
            pipe.send(answer)


class Child:
    """One process at a time, started when it is needed."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., _T], *args: Any) -> _T:
        """Passes on the function's AclError. Raises WorkerError if the process dies or gives no answer."""
        process, pipe = self._running = self._running or self._start()
        try:
            pipe.send((function, args))
            if not pipe.poll(self._timeout):
                self.close()
                raise WorkerError(f"hung: no answer after {self._timeout:g} s")
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            process.join(self._timeout)
            self.close()
            status = process.exitcode or 0
            how = f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
            raise WorkerError(f"crashed: {how}") from None
        if isinstance(answer, AclError):
            raise answer
        return cast(_T, answer)

    def why_unavailable(self, backend: str) -> str | None:
        try:
            return self.call(machine.why_unavailable, backend)
        except WorkerError as error:
            return f"loading its driver failed ({error})"

    @staticmethod
    def _start() -> tuple[BaseProcess, Connection]:
        ours, theirs = _FORK.Pipe()
        with theirs:
            process = _FORK.Process(target=_serve, args=(theirs, ours), daemon=True)
            process.start()
        return process, ours

    def close(self) -> None:
        """The next call starts a fresh process."""
        if self._running is not None:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join()
            pipe.close()
