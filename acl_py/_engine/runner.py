"""Running a plan: straight into the shim when nothing has changed, and otherwise after catching up."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from .. import _transport
from .._transport import fork
from .._transport.base import FAILED, STALE
from ..errors import StateError, ValidationError
from .plan import Plan
from .program import Program, Surprise
from .scratch import Scratch

_T = TypeVar("_T")
# Makes a plan for the tensors as they are now. It is told whether weights have been seen to change.
PlanMaker = Callable[[bool], Plan]


def _not_ready() -> int:
    return STALE


class Locks:
    """One lock for several runners. A forked child gets a new one, whichever thread held the old."""

    def __init__(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()

    def current(self) -> threading.RLock:
        if self._process != os.getpid():
            self._process, self._lock = os.getpid(), threading.RLock()
        return self._lock


class Runner:
    """Tensors, memory and managers call invalidate when they change. Until then a run is one call of `go`."""

    def __init__(self, name: str, shared_lock: Locks | None = None) -> None:
        """Runners that share a lock share memory too, and what ACL takes for each is measured."""
        self.name, self._measures, self._locks = name, shared_lock is not None, shared_lock or Locks()
        self.go: Callable[[], int] = _not_ready
        self.lock = self._locks.current()
        self.scratch: Scratch | None = None
        self.is_hopeful = True  # for a planner whose plans can be run again from their start
        self._planner: PlanMaker | None = None
        self._plan: Plan | None = None
        self._program: Program | None = None
        self._changes = 0
        self._bound_at = -1  # the value of _changes when the program was last bound
        self._moving: set[int] = set()
        self._changing = False  # weights have changed after a run
        fork.follow(self)

    def after_fork(self) -> None:
        self.lock = self._locks.current()
        self.invalidate()  # a GPU context is gone

    def invalidate(self) -> None:
        self._changes += 1
        self.go = _not_ready

    def use(self, scratch: Scratch) -> None:
        self.scratch = scratch
        scratch.users.add(self)

    def configure(self, planner: PlanMaker) -> None:
        """Configures ACL. If that fails, nothing has changed."""
        plan = planner(False)
        with self.lock:
            self._install(plan)
            self._planner, self._changing = planner, False
            self._moving.clear()

    @property
    def is_configured(self) -> bool:
        return self._plan is not None

    @property
    def has_seen_new_weights(self) -> bool:
        return self._changing

    @property
    def has_run(self) -> bool:
        return self._bound_at == self._changes

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            raise StateError(f"{self.name} is not configured; call configure first")
        return self._plan

    @property
    def present(self) -> Program | None:
        """Unlike program(), this makes none."""
        return self._program

    def _install(self, plan: Plan) -> Program:
        program = Program(plan, self.scratch, self._measures)
        plan.commit()
        for storage in plan.specs:
            storage.root.users.add(self)
        self.invalidate()
        self._plan, self._program = plan, program
        return program

    def _replan(self) -> Program:
        assert self._planner is not None
        self._moving.clear()
        return self._install(self._planner(self._changing))

    def expect_anything(self) -> None:
        """From now on, plans have the branches for unusual values too."""
        with self.lock:
            if self.is_hopeful:
                self.discard_program()  # frees the reshaped weights before new ones are made
                self.is_hopeful = False
                try:
                    self._replan()
                except BaseException:
                    self.is_hopeful = True  # as the plan still is
                    raise

    def discard_program(self) -> None:
        self.invalidate()
        self._program = None

    def program(self) -> Program:
        """The native objects for the tensors' present infos."""
        with self.lock:
            plan = self.plan
            if self._bound_at != self._changes and plan.is_outdated():
                return self._replan()
            if self._program is None or not self._program.transport.alive:
                return self._install(plan)
            return self._program

    def _bound_program(self) -> Program:
        while True:
            program = self.program()
            changes = self._changes
            if self._bound_at != changes:
                program.plan.provide_memory()
                changes = self._changes
            if program.weights_changed():
                self.discard_program()
                if not self._changing:
                    self._changing = True
                    self._replan()
            elif self._bound_at == changes or program.bind(self, self._moving):
                self._bound_at = changes
                return program
            else:
                self.discard_program()

    def perform(self, action: Callable[[Program], _T | None]) -> _T:
        """Brings the program up to date and does `action`, which returns None if that was not enough."""
        with self.lock:
            while True:
                program = self._bound_program()
                program.begin(self, self._changing)
                try:
                    result = program.measured(functools.partial(action, program))
                    program.measures = False  # all is allocated by the end of the first run
                except Surprise:
                    if not self.is_hopeful:
                        raise
                    self.expect_anything()
                    continue
                if result is not None:
                    return result
                self.discard_program()

    def _run_once(self, program: Program) -> bool | None:
        go = _not_ready
        if program.plan.checks:
            if program.run_timed() is None:
                return None
        elif outcome := (go := program.runner())():
            self._raise_if_failed(outcome)
            return None
        program.end()
        if program.single_use:
            self.discard_program()
        elif program.needs_no_help():
            self.go = go
            if self._bound_at != self._changes:  # tested last, as another thread may invalidate at any time
                self.go = _not_ready
        return True

    def _raise_if_failed(self, outcome: int) -> None:
        if outcome != FAILED:
            return
        text, program = _transport.current().failure(), self.program()
        error = program.error(text)
        if not isinstance(error, ValidationError):  # a check leaves ACL's objects as they were
            self.discard_program()
        raise error

    def recover(self, outcome: int) -> None:
        """Follows a call of `go` that did not return DONE."""
        try:
            self._raise_if_failed(outcome)
        except Surprise:
            self.expect_anything()
        self.perform(self._run_once)

    def run(self) -> None:
        if outcome := self.go():
            self.recover(outcome)

    def prepare(self) -> None:
        waiting = [
            use.operand for step in self.plan.steps for use in step.uses if use.operand.storage.memory is None
        ]
        # ACL may keep any tensor's address, so until all have memory the work is left to the first run.
        if not waiting or not set(waiting).isdisjoint(self.program().baked):
            self.perform(lambda program: program.perform("program.prepare", program.preparable) or None)
