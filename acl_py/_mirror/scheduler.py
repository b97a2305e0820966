"""ACL's scheduler: the threads that layers run on."""

from __future__ import annotations

import enum
from typing import TypeAlias

from .. import _transport
from .._generated import enums, options
from .._generated.options import CPUInfo, Hints, Window
from .._transport import wire
from .._transport.cores import MAX_THREADS, default_threads
from .._values.dimensions import as_integer
from .._values.info import checked_type
from ..errors import UnavailableError
from .kernel import Kernel, schedule
from .operator import ITensorPack


def _state() -> tuple[int, int]:
    kind, threads = _transport.current().call(wire.invoke("scheduler.state"))
    return kind, threads


def _set(kind: int, threads: int) -> None:
    code = _transport.settings["scheduler"] = wire.invoke("scheduler.set", kind, threads)
    if (kind, threads) != _state():
        _transport.current().call(code, exclusive=True)


class IScheduler:
    """What Scheduler.get() returns."""

    Hints: TypeAlias = options.Hints
    StrategyHint: TypeAlias = enums.StrategyHint

    def num_threads(self) -> int:
        return _state()[1]

    def num_threads_hint(self) -> int:
        """The default: the cores that this process may use now, less little ones, within its CPU quota."""
        return default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        """0 is num_threads_hint(). Layers that are configured already follow on their next run."""
        _set(_state()[0], as_integer(num_threads, 0, MAX_THREADS, "num_threads") or self.num_threads_hint())

    def cpu_info(self) -> CPUInfo:
        return CPUInfo()

    def schedule(self, kernel: Kernel, hints: Hints | int) -> None:
        """Runs a kernel that was configured on tensors, split among the threads. An int is the split
        dimension.
        """
        schedule(kernel, hints, None, None)

    def schedule_op(self, kernel: Kernel, hints: Hints | int, window: Window, tensors: ITensorPack) -> None:
        """Runs a kernel that was configured on infos, split among the threads."""
        schedule(kernel, hints, checked_type(window, Window, "window"), tensors)

    def __repr__(self) -> str:
        return f"<{Scheduler.get_type().name} scheduler with {self.num_threads()} thread(s)>"


class Scheduler:
    """Picks the scheduler. NEScheduler is the same class."""

    class Type(enum.Enum):
        ST = 0
        CPP = 1
        OMP = 2

    @staticmethod
    def get() -> IScheduler:
        return IScheduler()

    @staticmethod
    def get_type() -> Scheduler.Type:
        return Scheduler.Type(_state()[0])

    @staticmethod
    def is_available(t: Scheduler.Type) -> bool:
        return bool(
            _transport.current().call(
                wire.invoke("scheduler.is_available", checked_type(t, Scheduler.Type, "t"))
            )
        )

    @staticmethod
    def set(t: Scheduler.Type) -> None:
        """The new scheduler starts with its default number of threads."""
        if not Scheduler.is_available(t):
            raise UnavailableError(f"this ACL was built without the {t.name} scheduler")
        if t is not Scheduler.get_type():
            _set(t.value, default_threads())
