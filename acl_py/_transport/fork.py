"""The one place that hears of a fork. Objects that hold a lock, a worker or shared memory join in here."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Protocol


class Heir(Protocol):
    def after_fork(self) -> None:
        """Called in the child, where no other thread is left."""


_heirs: weakref.WeakSet[Heir] = weakref.WeakSet()
# Each is called before a fork, and returns what to call after it with whether this is the child.
preparations: list[Callable[[], Callable[[bool], None]]] = []
_pending = threading.local()


def follow(heir: Heir) -> None:
    _heirs.add(heir)


class Lock:
    """A lock that is free in a forked child, whichever thread held it."""

    def __init__(self) -> None:
        self.after_fork()
        follow(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


def _before() -> None:
    _pending.endings = endings = []
    for prepare in preparations:
        endings.append(prepare())


def _after(in_child: bool) -> None:
    for heir in list(_heirs) if in_child else ():
        heir.after_fork()
    for end in vars(_pending).pop("endings", ()):
        end(in_child)


os.register_at_fork(
    before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True)
)
