"""The one place that hears of a fork. Objects that hold a lock, a worker or shared memory join in here."""

from __future__ import annotations

import os
import signal
import threading
import weakref
from collections.abc import Callable
from typing import Protocol


class Heir(Protocol):
    def after_fork(self) -> None:
        """Called in the child, where no other thread is left. It may be called twice."""


_heirs: weakref.WeakSet[Heir] = weakref.WeakSet()
_interrupted: set[int] = set()  # this process's id, while it is owed a Ctrl-C


def follow(heir: Heir) -> None:
    _heirs.add(heir)


class Lock:
    """A lock that is free in a forked child, whichever thread held it."""

    def __init__(self) -> None:
        self.after_fork()
        follow(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    # `with` calls the inner lock's own methods, so Ctrl-C cannot come between it and the block.
    @property
    def __enter__(self) -> Callable[[], object]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__


def register(**steps: Callable[[], None]) -> None:
    """As os.register_at_fork, where Python would drop a step that Ctrl-C hits, and fork all the same.

    Each step must be safe to repeat. It is registered twice, as Ctrl-C may come before its first line.
    """
    for _ in range(2):
        os.register_at_fork(**{when: _insisting(step, when != "before") for when, step in steps.items()})


def _insisting(step: Callable[[], None], is_after: bool) -> Callable[[], None]:
    def hook() -> None:
        while True:
            try:
                step()
                break
            except KeyboardInterrupt:
                _interrupted.add(os.getpid())
        if is_after and os.getpid() in _interrupted:
            _interrupted.clear()
            # A little later, as Python ignores an exception inside fork.
            threading.Timer(0.02, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()

    return hook


def _tell_heirs() -> None:
    for heir in list(_heirs):
        heir.after_fork()


register(after_in_child=_tell_heirs)
