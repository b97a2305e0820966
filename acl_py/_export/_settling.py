"""A plan less its checks on constants, and less the steps that those rule out."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from .._engine.plan import KEEP, READ, WRITE, Bounds, Condition, Plan, Step
from .._engine.program import required_memory
from .._engine.runner import Runner
from .._engine.storage import RootStorage, Storage
from ._changing import roots

ANYTHING = Bounds(-math.inf, math.inf, True, None)  # of a test that passes whenever it is reached
Outcome = tuple[int, bool]  # a test's place in the first plan, and whether it passed
Steps = dict[int, tuple[Step, list[Outcome]]]  # by their places in that plan, each with its conditions


def _plan_of(steps: Steps, original: Plan) -> Plan:
    plan, places = Plan(original.raw), {at: place for place, at in enumerate(steps)}
    plan.specs = original.specs
    for at, (step, outcomes) in steps.items():
        conditions = tuple(Condition(places[at] - places[test], passed) for test, passed in outcomes)
        plan.steps.append(step._replace(conditions=conditions))
    return plan


def _compute(root: RootStorage, earlier: Steps, plan: Plan) -> None:
    """Runs the steps that make a constant, if any do. Other tensors have since used its memory."""
    needed, tests, makers = {root}, set[int](), Steps()
    for at, (step, outcomes) in reversed(earlier.items()):
        if at in tests or not needed.isdisjoint(roots(step, WRITE)):
            makers[at] = step, outcomes
            needed |= roots(step, READ | KEEP)
            tests.update(test for test, _ in outcomes)
    if makers:
        runner = Runner("export_cpp")
        runner.configure(lambda changing: _plan_of(dict(reversed(makers.items())), plan))
        runner.run()


def _passes(step: Step, bounds: Bounds) -> bool:
    values = np.ascontiguousarray(required_memory(step, step.uses[0].operand).values())
    values = values.view(values.real.dtype)
    below = np.less(values, bounds.low, signature="dd->?")  # in double, as the C++ compares
    above = np.greater(values, bounds.high, signature="dd->?")
    outside = below | above if bounds.low <= bounds.high else below & above
    return not outside.any() and (bounds.allows_nan or not np.isnan(values).any())


def _open_conditions(at: int, step: Step, known: Mapping[int, bool | Outcome]) -> list[Outcome] | None:
    """Those that only a run can tell, or None for a step that no run reaches."""
    outcomes = []
    for distance, wanted in step.conditions:
        found = known.get(at - distance, (at - distance, True))
        if isinstance(found, tuple):
            outcomes.append((found[0], found[1] == wanted))
        elif found != wanted:
            return None
    return list(dict.fromkeys(outcomes))


def _without_unused(steps: Steps, lasting: Iterable[RootStorage]) -> Steps:
    """Drops the tests that pick nothing, and the constants that nothing reads."""
    needed, tests, kept = set(lasting), set[int](), Steps()
    for at, (step, outcomes) in reversed(steps.items()):
        if step.bounds is not None:
            is_needed = step.bounds.problem is not None or at in tests
        else:
            written = roots(step, WRITE)
            is_needed = not written or not needed.isdisjoint(written)
        if is_needed:
            kept[at] = step, outcomes
            tests.update(test for test, _ in outcomes)
            if step.bounds != ANYTHING:
                needed |= roots(step, READ | KEEP)
    return dict(reversed(kept.items()))


def settled(plan: Plan, changing: Collection[RootStorage], outputs: Iterable[Storage]) -> Plan:
    steps: Steps = {}
    known: dict[int, bool | Outcome] = {}  # a test's verdict, or the outcome of another that it equals
    for at, step in enumerate(plan.steps):
        outcomes = _open_conditions(at, step, known)
        if outcomes is None:
            known[at] = False  # as of any test that is skipped
            continue
        if step.bounds is None or (root := step.uses[0].operand.storage.root) in changing:
            steps[at] = step, outcomes
            continue
        _compute(root, steps, plan)
        if not _passes(step, step.bounds):
            known[at] = False
            if step.bounds.problem is not None:  # a run that gets here throws
                steps[at] = step, outcomes
                if not outcomes:
                    break  # later steps may not be safe to run
        elif len(outcomes) > 1:
            steps[at] = step._replace(bounds=ANYTHING), outcomes
        else:
            known[at] = outcomes[0] if outcomes else True
    return _plan_of(_without_unused(steps, [*changing, *(output.root for output in outputs)]), plan)
