"""Which of a plan's tensors can hold other values on a later run."""

from __future__ import annotations

from collections.abc import Iterable

from .._engine.plan import KEEP, READ, WRITE, Plan, Step
from .._engine.storage import RootStorage, Storage


def roots(step: Step, flags: int) -> set[RootStorage]:
    return {use.operand.storage.root for use in step.uses if use.flags & flags}


def changing_roots(plan: Plan, inputs: Iterable[Storage]) -> set[RootStorage]:
    """The inputs, the states, and whatever is computed from them."""
    written: set[RootStorage] = set()
    read_first: set[RootStorage] = set()
    for step in plan.steps:
        read_first |= roots(step, READ | KEEP) - written
        written |= roots(step, WRITE)
    changing = {one.root for one in inputs} | (read_first & written)
    varying_steps = set()
    for at, step in enumerate(plan.steps):
        is_picked = any(at - condition.distance in varying_steps for condition in step.conditions)
        if is_picked or not changing.isdisjoint(roots(step, READ | KEEP)):
            varying_steps.add(at)
            changing |= roots(step, WRITE)
    return changing
