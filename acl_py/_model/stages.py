"""Cutting a model where a shape or a branch depends on the data.

One stage runs, its few deciding values are read, and the next is found or built for them. An operator whose
result's size depends on the values, such as NonZero, runs on arrays between two stages.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple

from .._graph.arrays import leaves
from .._graph.tape import Tape
from .._graph.value import Value, held_by
from .model import RECORDED, Input, Model, Node, in_order
from .walk import Step, Traceable

_SMALL = 16  # elements of an input of integers that may stand for a shape


class Stage(NamedTuple):
    steps: list[Step]
    is_between: bool = False  # it is one step, which runs on arrays


class Schedule(NamedTuple):
    stages: list[Stage]
    fixed: set[str]  # the inputs for whose values it is built
    known: set[str]  # all the values that are known to the stages that read them


class Rest:
    """What follows the first stage. `results` are those of the whole, with a name in place of each value."""

    def __init__(self, model: Model, known: Iterable[str], results: Any) -> None:
        self.model, self.known, self.results = model, frozenset(known), results


def _is_small(declared: Input) -> bool:
    sizes = declared.shape
    if (
        sizes is None
        or declared.dtype.startswith("float")
        or not all(isinstance(size, int) for size in sizes)
    ):
        return False
    return math.prod(map(int, sizes)) <= _SMALL


def _constant_results(step: Step, constants: Set[str]) -> list[bool] | None:
    """Whether each result of a step with bodies is known while building. None if they cannot be traced."""
    operator, given = step.operator, step.node.own_inputs
    is_known = [not name or name in constants or at in operator.known for at, name in enumerate(given)]
    is_known = is_known[operator.control_inputs :]
    results = [True] * len(step.node.outputs)
    for body in step.bodies.values():
        model, own = body.traceable, body.own_inputs
        known = {name for name, flag in zip(own, is_known, strict=False) if flag}
        while True:  # a loop's variable that is given data in one round has it in the next
            plan = scheduled(model, known | (constants & set(body.captured)))
            outputs = [name in plan.known for name in model.outputs]
            fed = () if operator.feedback is None else own[operator.feedback :]
            if not (spoilt := known & {name for name, flag in zip(fed, outputs, strict=False) if not flag}):
                break
            known -= spoilt
        if len(plan.stages) > 1 or plan.fixed or not all(outputs[: operator.control_outputs]):
            return None
        results = [a and b for a, b in zip(results, outputs[operator.control_outputs :], strict=False)]
    return results


def scheduled(model: Traceable, known_inputs: Iterable[str] = (), declared: Sequence[Input] = ()) -> Schedule:
    """The first stage may be empty."""
    constants = {"", *model.weights, *known_inputs}
    sizes = constants | {one.name for one in declared if _is_small(one)}  # and what NumPy makes of them
    between = set[int]()
    for at, step in enumerate(model.steps):
        operator, outputs = step.operator, step.node.outputs
        is_constant = constants.issuperset(step.read) and not operator.is_random
        flags = _constant_results(step, constants) if step.bodies else [is_constant] * len(outputs)
        if flags is None or (operator.is_staged(step.keywords) and not is_constant):
            between.add(at)
            continue
        made = [name for name, flag in zip(outputs, flags, strict=False) if flag]
        constants.update(made)
        sizes.update(outputs if operator.on_arrays and sizes.issuperset(step.read) else made)

    needed, wants = set[str](), [set[str]() for _ in model.steps]
    deciding = set[str]()
    for at, step in reversed(list(enumerate(model.steps))):
        outputs_needed = needed.intersection(step.node.outputs)
        if outputs_needed and at not in between and (step.operator.keeps_sizes or outputs_needed <= sizes):
            wants[at].update(step.read)
        else:
            deciding |= outputs_needed
        if at not in between:
            wants[at] |= step.inputs_in(step.operator.known)
        needed |= wants[at] - constants

    scales = {name for step in model.steps for name in step.inputs_in(step.operator.scales)}
    fixed = needed.intersection(model.inputs) | scales.intersection(one.name for one in declared if one.dtype)
    known = constants | needed | fixed
    ready: dict[str, int] = {}  # the stage from which each value can be read; odd ones lie between
    groups: dict[int, list[Step]] = {0: []}
    for at, step in enumerate(model.steps):
        stage = max((ready.get(name, 0) for name in step.node.inputs), default=0)
        decided = [ready[name] + 1 for name in wants[at] & deciding]
        stage = max([stage, *decided])
        stage += (stage + (at in between)) % 2
        ready.update(dict.fromkeys(step.node.outputs, stage))
        groups.setdefault(stage, []).append(step)
        if at not in between and known.issuperset(step.read) and deciding.isdisjoint(step.read):
            known.update(step.node.outputs)
    stages: list[Stage] = []
    for stage, steps in sorted(groups.items()):
        stages += [Stage([step], True) for step in steps] if stage % 2 else [Stage(steps)]
    return Schedule(stages, fixed, known)


def first_and_rest(model: Model, whole: Traceable) -> tuple[Traceable, Rest | None]:
    plan = scheduled(whole, declared=model.inputs)
    first, later = plan.stages[0].steps, [step for stage in plan.stages[1:] for step in stage.steps]
    if not later:
        return Traceable(whole.name, whole.inputs, whole.outputs, first, whole.weights, plan.fixed), None
    there = {*whole.inputs, *(name for step in first for name in step.node.outputs)} - {""}
    read = [*(name for step in later for name in step.node.inputs), *whole.outputs]
    handed = [name for name in dict.fromkeys(read) if name in there]
    inputs, nodes = tuple(Input(name, "", None) for name in handed), tuple(step.node for step in later)
    rest = Rest(
        model._replace(inputs=inputs, nodes=nodes),
        plan.known.intersection(handed),
        {name: name for name in whole.outputs},
    )
    return Traceable(whole.name, whole.inputs, handed, first, whole.weights, plan.fixed), rest


def rest_of(tape: Tape, title: str) -> tuple[dict[str, Value], Rest]:
    """What the first stage of a function must give, and its later ones."""
    handed = {name: value for value, name in tape.given.items() if not held_by(value)}
    weights = {name: value for value, name in tape.given.items() if held_by(value)}
    nodes = [Node(entry.kind, RECORDED, *entry[1:]) for entry in tape.entries]
    inputs, outputs = (
        tuple(Input(name, "", None) for name in handed),
        tuple(dict.fromkeys(leaves(tape.results))),
    )
    ordered = in_order(nodes, [*handed, *weights], outputs)
    return handed, Rest(Model("recorded", title, inputs, outputs, ordered, weights), (), tape.results)
