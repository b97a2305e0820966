"""What a layer runs, and why."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._engine.plan import WRITE, Plan, Step
from .._engine.program import Program
from .._engine.records import KernelTime, Record, median_kernels
from .._engine.runner import Runner
from .._faults.record import REGISTRY
from .._transport import launch
from ..errors import AclError

Shapes = tuple[tuple[int, ...], ...]
Kernels = tuple[KernelTime, ...]


@dataclass(frozen=True)
class ExplainedStep:
    layer: str  # ACL's class name
    inputs: Shapes  # in NumPy's order, as the layer sees them
    outputs: Shapes
    faults: tuple[str, ...]  # those whose remedies led to it
    _find_kernels: Callable[[], Kernels] = field(default=tuple, repr=False, compare=False)

    @property
    def kernels(self) -> Kernels:
        """Each with its name and seconds. To find them, the layer runs on copies of its tensors."""
        return self._find_kernels()


def explain_step(step: Step, find_kernels: Callable[[], Kernels] = tuple) -> ExplainedStep:
    inputs, outputs = (
        tuple(use.operand.shape[::-1] for use in step.uses if bool(use.flags & WRITE) is written)
        for written in (False, True)
    )
    return ExplainedStep(
        "check" if step.bounds else step.native.name, inputs, outputs, step.faults, find_kernels
    )


def shapes_text(shapes: Shapes) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes)


def fault_lines(ids: list[str]) -> list[str]:
    return [f"{id}: {REGISTRY[id].summary}. Remedy: {REGISTRY[id].remedy.text}." for id in ids]


class Explanation:
    """`steps` are ACL's functions, in the order in which they run. `faults` are the ids of those remedied.

    `checks` says which values are checked on each run.
    """

    def __init__(
        self, name: str, plan: Plan, twin: Callable[[], tuple[Any, Runner]] | None, has_run: bool
    ) -> None:
        self._name, self._plan, self._twin = name, plan, twin
        self._prints_kernels = has_run or not plan.raw  # raw ACL may crash, which looking should not
        self.raw = plan.raw
        self.faults = plan.faults
        self.steps = [
            explain_step(step, functools.partial(self._kernels_of, at))
            for at, step in enumerate(plan.steps)
            if step.bounds is None
        ]
        self.checks = [_check_text(step) for step in plan.steps if step.bounds]
        self.checks += [f"check the values of {check.operand.name}" for check in plan.checks]

    @functools.cached_property
    def _records(self) -> list[Record]:
        """Of a second run, which leaves out the one-off work."""
        if self._twin is None:
            return []
        runner = self._twin()[1]
        runner.run()
        return runner.perform(Program.run_recorded)

    def _kernels_of(self, index: int) -> Kernels:
        return median_kernels([self._records[index : index + 1]])

    @property
    def kernels(self) -> list[KernelTime]:
        """Those of all the steps. On a GPU there are none."""
        return [kernel for step in self.steps for kernel in step.kernels]

    def __repr__(self) -> str:
        plan, notes = self._plan, []
        try:
            kernels = [self._kernels_of(at) if self._prints_kernels else () for at in range(len(plan.steps))]
        except AclError as error:
            kernels, notes = (
                [()] * len(plan.steps),
                [f"  Its kernels are unknown, as it fails on these values: {error}"],
            )
        lines = [
            f"{self._name}{', raw' * plan.raw}: {'with a remedy' if self.faults else 'ACL runs it alone'}"
        ]
        for number, step in enumerate(plan.steps, 1):
            shown = explain_step(step)
            text = f"{shown.layer} {shapes_text(shown.inputs)} -> {shapes_text(shown.outputs)}"
            text = _check_text(step) if step.bounds else text
            for distance, passed in step.conditions:
                text += f", if {number - distance} {'passes' if passed else 'fails'}"
            lines.append(f"  {number}. {text}" + f"  [{', '.join(step.faults)}]" * bool(step.faults))
            lines += [
                f"       {name}  {seconds * 1e3:.3f} ms{' (emulated)' * launch.is_emulated()}"
                for name, seconds in kernels[number - 1]
            ]
        lines += [f"  also: {text}" for text in self.checks[len(self.checks) - len(plan.checks) :]]
        return "\n".join([*lines, *notes, *fault_lines(self.faults)])


def _check_text(step: Step) -> str:
    assert step.bounds is not None
    low, high, allows_nan, _ = step.bounds
    where = f"from {low:g} to {high:g}" if low <= high else f"not between {high:g} and {low:g}"
    return f"check that {step.uses[0].operand.name} is {where}{', or NaN' * allows_nan}"
