"""Cutting a model into parts, of which only a few need building again for a new shape.

In a decoder's step, the length of the past reaches only the attention of each block, and those are all equal.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._graph.value import Value, array_of
from .stages import Stage
from .walk import Step, Traceable
from .xp import Data, as_array

_SMALL = 64  # elements of a constant that is told from others by its values


class Part(NamedTuple):
    model: Traceable  # one object for all the parts that are equal
    inputs: tuple[str, ...]  # what the whole model calls them
    outputs: tuple[str, ...]
    is_between: bool = False


def _is_same(old: Data, new: Data) -> bool:
    """As far as building goes: data has one type, and constants have the same values."""
    if old is new or (old.shape, old.dtype) != (new.shape, new.dtype):
        return old is new
    old, new = as_array(old), as_array(new)
    if isinstance(old, Value) or isinstance(new, Value):
        return all(isinstance(x, Value) and not x.is_static for x in (old, new))
    return np.array_equal(old, new)


def cut_by_change(model: Traceable, old: Mapping[str, Data], new: Mapping[str, Data]) -> list[Part] | None:
    """From the values of two traces. None unless most of the work on the data was the same in both."""
    if any(isinstance(value, list) for value in new.values()):  # a sequence cannot pass between parts
        return None
    changed = {name for name, value in new.items() if name not in old or not _is_same(old[name], value)}
    constants = {name for name, value in new.items() if not isinstance(value, Value) or value.is_static}
    varies = [not changed.isdisjoint(step.node.inputs) for step in model.steps]
    on_data = [
        flag for flag, step in zip(varies, model.steps, strict=True) if step.node.outputs[0] not in constants
    ]
    if 2 * sum(on_data) >= len(on_data):
        return None

    # Counted from the end, even depths are steady and odd ones vary. Each step runs as late as it can.
    wanted_at: dict[str, set[int]] = {}
    groups: dict[int, list[Step]] = {}
    for step, is_varying in zip(reversed(model.steps), reversed(varies), strict=True):
        depths = set[int]().union(*(wanted_at.get(name, ()) for name in step.node.outputs))
        depth = max(depths, default=0)
        depth += (depth + is_varying) % 2
        if (
            is_varying and len(depths) > 1 and depth in depths
        ):  # such as a mask, which would set one block apart
            depth += 2
        groups.setdefault(depth, []).append(step)
        for name in step.node.inputs:
            wanted_at.setdefault(name, set()).add(depth)
    ordered = [Stage(groups[depth][::-1]) for depth in sorted(groups, reverse=True)]
    return parts_of(model, ordered, constants)


def parts_of(model: Traceable, stages: Sequence[Stage], constants: Iterable[str]) -> list[Part]:
    """Where one of `constants` goes from a part to another, that one is built for its values."""
    weights, known = model.weights, {*constants, *model.fixed}
    needed, parts = set(model.outputs), list[Part]()
    kinds: dict[Hashable, Traceable] = {}
    for steps, is_between in reversed(stages):
        made = [name for step in steps for name in step.node.outputs if name]
        read = dict.fromkeys(name for step in steps for name in step.node.inputs if name)
        inputs = tuple(name for name in read if name not in weights and name not in set(made))
        outputs = tuple(name for name in made if name in needed)
        needed.update(inputs)
        own = Traceable(model.name, inputs, outputs, steps, weights, known.intersection(inputs))
        is_unique = is_between or any(step.bodies for step in steps)
        parts.append(
            Part(own if is_unique else kinds.setdefault(_form_of(own), own), inputs, outputs, is_between)
        )
    return parts[::-1]


def _form_of(part: Traceable) -> Hashable:
    """Equal for parts that differ in their names alone."""
    names = [*part.inputs, *(name for step in part.steps for name in step.node.outputs)]
    numbers = {name: at for at, name in enumerate(names) if name}

    def form(name: str) -> Hashable:
        if name not in part.weights:
            return numbers.get(name)
        weight = part.weights[name]
        return (weight.type, array_of(weight).tobytes()) if weight.size <= _SMALL else name

    steps = [
        (step.operator, repr(step.keywords), *map(form, (*step.node.inputs, "", *step.node.outputs)))
        for step in part.steps
    ]
    return tuple(steps), tuple(map(form, part.outputs)), frozenset(map(form, part.fixed))
