"""What a layer runs, and why."""

from __future__ import annotations

from typing import NamedTuple

from .._engine.plan import WRITE, Plan, Step
from .._faults.record import REGISTRY

Shapes = tuple[tuple[int, ...], ...]


class ExplainedStep(NamedTuple):
    layer: str  # ACL's class name
    inputs: Shapes  # in NumPy's order, as the layer sees them
    outputs: Shapes
    faults: tuple[str, ...]  # those whose remedies led to it


def explain_step(step: Step) -> ExplainedStep:
    inputs, outputs = (
        tuple(use.operand.shape[::-1] for use in step.uses if bool(use.flags & WRITE) is written)
        for written in (False, True)
    )
    return ExplainedStep("check" if step.bounds else step.native.name, inputs, outputs, step.faults)


def shapes_text(shapes: Shapes) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes)


def fault_lines(ids: list[str]) -> list[str]:
    return [f"{id}: {REGISTRY[id].summary}. Remedy: {REGISTRY[id].remedy.text}." for id in ids]


class Explanation:
    """`steps` are ACL's functions, in the order in which they run. `faults` are the ids of those remedied.

    `checks` says which values are checked on each run.
    """

    def __init__(self, name: str, plan: Plan) -> None:
        self.raw = plan.raw
        self.faults = plan.faults
        self.steps = [explain_step(step) for step in plan.steps if step.bounds is None]
        self.checks = [_check_text(step) for step in plan.steps if step.bounds]
        self.checks += [f"check the values of {check.operand.name}" for check in plan.checks]
        alone = not self.faults
        self._lines = [f"{name}{', raw' * plan.raw}: {'ACL runs it alone' if alone else 'with a remedy'}"]
        for number, step in enumerate(plan.steps, 1):
            shown = explain_step(step)
            text = f"{shown.layer} {shapes_text(shown.inputs)} -> {shapes_text(shown.outputs)}"
            text = _check_text(step) if step.bounds else text
            for distance, passed in step.conditions:
                text += f", if {number - distance} {'passes' if passed else 'fails'}"
            self._lines.append(f"  {number}. {text}" + f"  [{', '.join(step.faults)}]" * bool(step.faults))
        self._lines += [f"  also: {text}" for text in self.checks[len(self.checks) - len(plan.checks) :]]
        self._lines += fault_lines(self.faults)

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def _check_text(step: Step) -> str:
    assert step.bounds is not None
    low, high, allows_nan, _ = step.bounds
    where = f"from {low:g} to {high:g}" if low <= high else f"not between {high:g} and {low:g}"
    return f"check that {step.uses[0].operand.name} is {where}{', or NaN' * allows_nan}"
