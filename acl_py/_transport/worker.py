"""The transport to a child process, include_shim/worker.cpp, over an inherited socket pair."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable

from ..errors import UnavailableError, WorkerError
from . import fork, launch, wire
from .base import FAILED, STALE, Handle, Transport
from .memory_file import FILE

_REQUEST = struct.Struct("<IIQ")  # size of the packed call, exclusive, program to run
_ANSWER = struct.Struct("<II")  # outcome, size of the reply


class _Socket(socket.socket):
    def __del__(self) -> None:
        """It stays open for as long as finalizers may need it, so this is no cause for a warning."""
        self.close()


class Worker(Transport):
    def __init__(self) -> None:
        command = launch.worker_command()
        self._lock = threading.Lock()
        # Finalizers can fire in mid-request, so releases ride on the next one.
        self._released: deque[int] = deque()
        self._errors = threading.local()
        try:
            plain, theirs = socket.socketpair()
            self._socket = _Socket(fileno=plain.detach())
            fork.follow(self)
            with theirs:
                self._socket.settimeout(None)
                ours = (theirs.fileno(), FILE.descriptor())
                inherited = [number for number in range(3, 7) if number not in ours][:2]
                self.memory_file = inherited[1]
                self.pid = os.posix_spawnp(
                    command[0],
                    [*command, *map(str, inherited)],
                    os.environ,
                    file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in zip(ours, inherited, strict=True)],
                    # A group of its own keeps the terminal's Ctrl-C for Python. Not every Python has setsid.
                    setpgroup=0,
                    setsigmask=[signal.SIGTTOU],  # or `stty tostop` would stop it when it prints
                )
        except OSError as error:
            raise UnavailableError(f"the worker does not start: {error}") from None
        FILE.keep_a_spare()

    def runner(self, program: Handle) -> Callable[[], int]:
        return functools.partial(self._run, program.address, _REQUEST.pack(0, False, program.address))

    def release(self, address: int) -> None:
        if self.alive:
            self._released.append(address)

    def _run(self, program: int, request: bytes) -> int:
        if not self.alive:
            return STALE
        outcome, reply = self._request(self._frame(b"", False, program) if self._released else request)
        if outcome == FAILED:
            self._errors.last = reply
        return outcome

    def _exchange(self, code: bytes, exclusive: bool) -> bytes:
        return self._request(self._frame(code, exclusive, 0))[1]

    def _last_error(self) -> bytes:
        return bytes(self._errors.last)

    def _frame(self, code: bytes, exclusive: bool, program: int) -> bytes:
        releases = []
        with contextlib.suppress(IndexError):
            while self._released:
                releases.append(wire.release(self._released.popleft()))
        code = b"".join(releases) + code
        return _REQUEST.pack(len(code), exclusive, program) + code

    def _request(self, request: bytes) -> tuple[int, bytes]:
        with self._lock:
            if not self.alive:
                raise WorkerError("the ACL worker has ended; the next call starts another")
            try:
                self._socket.sendall(request, socket.MSG_NOSIGNAL)
                outcome, size = _ANSWER.unpack(self._receive(_ANSWER.size))
                return outcome, self._receive(size) if size else b""
            except (ConnectionError, EOFError):
                raise WorkerError(f"the ACL worker {self._end()}; the next call starts another") from None
            except BaseException:
                # Ctrl-C. A run cannot be stopped any other way, and layers rebuild themselves in the next
                # worker.
                os.kill(self.pid, signal.SIGKILL)
                self._end()
                raise

    def _receive(self, size: int) -> bytes:
        data = self._socket.recv(size, socket.MSG_WAITALL)
        if not data:
            raise EOFError
        return data if len(data) == size else data + self._receive(size - len(data))

    def _end(self) -> str:
        self._disown()
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:
            return "died"
        return (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        )

    def _disown(self) -> None:
        self.alive = False
        self._socket.close()

    after_fork = _disown  # the parent goes on using it
