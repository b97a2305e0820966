"""Running a plan: straight into the shim when nothing has changed, and otherwise after catching up."""

from __future__ import annotations

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .. import _transport
from .._transport import DONE, FAILED, STALE, wire
from ..errors import StateError
from .plan import BAKED, Plan
from .program import Program

if TYPE_CHECKING:
    from .._mirror.memory_manager import MemoryManagerOnDemand

_T = TypeVar("_T")
_runners: weakref.WeakSet[Runner] = weakref.WeakSet()


def _not_ready() -> int:
    return STALE


class Runner(ABC):
    """Tensors, memory and managers call _invalidate when they change. Until then a run is one call of _go."""

    _name: str

    def __init__(self) -> None:
        self._go: Callable[[], int] = _not_ready
        self._lock = threading.RLock()
        self._changes = 0
        self._bound_at = -1  # the value of _changes when the program was last bound
        self._manager: MemoryManagerOnDemand | None = None
        self._plan: Plan | None = None
        self._program: Program | None = None
        self._moving: set[int] = set()
        self._changing = False  # weights have changed after a run
        _runners.add(self)

    @abstractmethod
    def _replan(self) -> Plan:
        """A plan for the same arguments as they are now."""

    def _invalidate(self) -> None:
        self._changes += 1
        self._go = _not_ready

    def _install(self, plan: Plan) -> Program:
        """Configures ACL. If that fails, nothing has changed."""
        program = Program(plan, self._manager)
        plan.commit()
        for tensor in plan.specs:
            tensor._root._users.add(self)
        self._invalidate()
        self._plan, self._program = plan, program
        return program

    def _discard_program(self) -> None:
        self._invalidate()
        self._program = None

    def _configured(self) -> Plan:
        if self._plan is None:
            raise StateError(f"{self._name} is not configured; call configure first")
        return self._plan

    def _current_program(self) -> Program:
        """The native objects for the tensors' present infos."""
        plan = self._configured()
        if self._bound_at != self._changes and plan.is_outdated():
            self._moving.clear()
            return self._install(self._replan())
        if self._program is None or not self._program.transport.alive:
            return self._install(plan)
        return self._program

    def _bound_program(self) -> Program:
        while True:
            program = self._current_program()
            changes = self._changes
            if self._bound_at != changes:
                program.plan.provide_memory()
                changes = self._changes
            if program.weights_changed():
                self._discard_program()
                if not self._changing:
                    self._changing = True
                    self._moving.clear()
                    self._install(self._replan())
            elif self._bound_at == changes or program.bind(self, self._moving):
                self._bound_at = changes
                return program
            else:
                self._discard_program()

    def _perform(self, action: Callable[[Program], _T | None]) -> _T:
        """Brings the program up to date and does `action`, which returns None if it has been outdated
        meanwhile.
        """
        with self._lock:
            while True:
                program = self._bound_program()
                program.begin(self, self._changing)
                result = action(program)
                if result is not None:
                    return result
                self._discard_program()

    def _run_once(self, program: Program) -> bool | None:
        go = program.runner()
        outcome = (STALE if program.run_timed() is None else DONE) if program.plan.checks else go()
        if outcome == FAILED:
            raise self._failure()
        if outcome == STALE:
            return None
        program.end()
        if program.single_use:
            self._discard_program()
        elif program.needs_no_help():
            self._go = go
            if self._bound_at != self._changes:  # tested last, as another thread may invalidate at any time
                self._go = _not_ready
        return True

    def _failure(self) -> Exception:
        error = _transport.current().failure(self._name)
        self._discard_program()
        return error

    def _recover(self, outcome: int) -> None:
        """Follows a hot run that did not return DONE."""
        if outcome == FAILED:
            raise self._failure()
        self._perform(self._run_once)

    def _prepare(self) -> None:
        uses = [use for step in self._configured().steps for use in step.uses]
        waiting = [use for use in uses if use.operand.tensor._memory is None]
        # ACL may keep any tensor's address, so until all have memory the work is left to the first run.
        if not waiting or any(
            use.flags & BAKED for use in waiting if use.operand in self._configured().watched()[0]
        ):
            self._perform(
                lambda program: (
                    program.transport.call(wire.invoke("program.prepare", program.handle, program.preparable))
                    or None
                )
            )


def _after_fork() -> None:
    for runner in _runners:
        runner._lock = threading.RLock()
        runner._invalidate()  # a GPU context is gone


os.register_at_fork(after_in_child=_after_fork)
