"""How a call makes all its updates of the states, or none.

Every step that can fail comes before a tick of the plan's clock. Until then, only index_copy writes a state,
and it keeps the rows that it replaces. Then whole states are copied, and the clock ticks again. So wherever a
run stops, also with its worker, it can be taken back or finished. Whoever next takes a turn does that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .._engine.devices import HOST
from .._engine.storage import RootStorage, Storage
from .._generated.enums import DataType
from .._transport import fork
from .._values.data_types import Array
from .._values.info import Spec

_T = TypeVar("_T")
_settling = fork.Lock()  # two threads may come to one journal by way of different states


def _numbers(count: int) -> RootStorage:
    return RootStorage(HOST, Spec((count,), DataType.U32, constant=False), np.zeros(count, np.uint32))


class Journal:
    """What one plan writes to states. include_shim/exported/index_copy.h has the steps that keep it."""

    def __init__(self) -> None:
        self.copies: list[tuple[Storage, Storage]] = []  # a state and its next value, between the ticks
        self.saved: list[tuple[Storage, Array]] = []  # a state and its values before a rehearsal
        self._in_place: list[tuple[Storage, RootStorage, RootStorage]] = []

    @functools.cached_property
    def clock(self) -> RootStorage:
        return _numbers(1)

    def for_index_copy(self, target: Storage, indices: Storage, source: Storage) -> list[Storage]:
        """The further arguments of a StateIndexCopy."""
        note = _numbers(1 + indices.spec.shape[0])
        old_rows = RootStorage(HOST, source.spec._replace(constant=False))
        old_rows.allocate()
        self._in_place.append((target, note, old_rows))
        return [self.clock, note, old_rows]

    def settle(self) -> None:
        """It may be interrupted, and called again."""
        with _settling:
            clock = self.clock.read()
            if clock[0] % 2:
                for state, new in self.copies:
                    state.write(new.read())
                self.clock.write(clock + 1)
            else:
                self._take_back(clock[0] + 1)
            for state, values in self.saved:
                state.write(values)
            self.saved = []

    def _take_back(self, next_tick: int) -> None:
        for target, note, old_rows in self._in_place:
            noted, memory = note.read(), target.required_memory()
            if noted[0] == next_tick:
                memory.array[:, noted[1:]] = old_rows.read()
                memory.block.touch()
                note.write(np.zeros_like(noted))


class Turns:
    """Of the threads that use some states. States that are first used together share one."""

    def __init__(self) -> None:
        self.lock = fork.Lock()
        self.unsettled: Journal | None = None  # that of a run which is under way, or was cut short


def in_turn(turns: Sequence[Turns], action: Callable[[], _T]) -> _T:
    """Does `action` on whole states, which no other thread uses meanwhile. `turns` are sorted by id."""
    if not turns:
        return action()
    first = turns[0]
    with first.lock:  # unlike an ExitStack, this leaves Ctrl-C no way to keep the lock held
        if first.unsettled is not None:
            first.unsettled.settle()
            first.unsettled = None
        return in_turn(turns[1:], action)
