"""Running a model part by part. Each is built for the shapes that reach it, and equal ones only once."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._graph.arrays import map_nested, pack, unpack
from .._graph.types import Type, require
from .._graph.value import array_of
from .._model.binding import bound
from .._model.parts import Part, cut_by_change, parts_of
from .._model.stages import Rest, scheduled
from .._model.walk import Body, Step, Traceable, run_on_arrays
from .._model.xp import Data
from .models import ModelSource, Traced
from .source import Example, key_of
from .variants import Variant, Variants

_KEPT_OF_A_PAST = 4  # shapes for each part of a decoder, whose past does not come back to a length
_KEPT_OF_A_STAGE = 128


class Visitor:
    """How each part is run. Profiles and calibration do more."""

    def part(self, variants: Variants, examples: Sequence[Example]) -> Any:
        return variants.run(variants.find(examples), examples)

    def between(self, step: Step, run: Callable[[], list[Any]]) -> list[Any]:
        return run()


_PLAIN = Visitor()


def _example(item: Any) -> Example:
    require(not isinstance(item, list), "a sequence cannot pass from one stage to the next")
    return (item, Type(item.shape, _name_of(item.dtype))) if type(item) is np.ndarray else unpack(item)


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name


class Parts:
    def __init__(self, whole: Variants, model: Traceable, parts: Sequence[Part], most: int) -> None:
        self._whole, self._model, self._parts = whole, model, parts
        self._built = {
            part.model: whole.for_part(Traced(part.model), most) for part in parts if not part.is_between
        }
        self._bodies: dict[Traceable, Parts] = {}

    def run(self, given: Mapping[str, Any], visitor: Visitor = _PLAIN) -> dict[str, Any]:
        """From arrays to arrays, by name. A result is never one of those that it was given."""
        values = {
            name: pack(array_of(x), x.type) for name, x in self._model.weights.items() if name in self._edges
        }
        values.update(given)
        made = {}
        for part in self._parts:
            if part.is_between:
                (step,) = part.model.steps
                bodies = {
                    name: functools.partial(self._call, body, values) for name, body in step.bodies.items()
                }
                results = visitor.between(step, functools.partial(run_on_arrays, step, values, bodies))
                new = dict(zip(step.node.outputs, results, strict=False))
            else:
                examples = [_example(values[name]) for name in part.inputs]
                new = dict(
                    zip(part.outputs, visitor.part(self._built[part.model], examples).values(), strict=True)
                )
                made.update(new)
            values.update(new)
        return {
            name: made[name] if name in made else map_nested(_copied, values[name])
            for name in self._model.outputs
        }

    @functools.cached_property
    def _edges(self) -> set[str]:
        """The values that are read as arrays."""
        steps = [step for part in self._parts if part.is_between for step in part.model.steps]
        return {*self._model.outputs, *(name for step in steps for name in step.node.inputs)}

    def _call(self, body: Body, outer: Mapping[str, Any], *inputs: Any) -> list[Any]:
        model = body.traceable
        if model not in self._bodies:
            self._bodies[model] = in_stages(self._whole, model)
        given = dict(zip(model.inputs, [*inputs, *(outer[name] for name in body.captured)], strict=True))
        results = self._bodies[model].run(given)
        return [results[name] for name in model.outputs]


def _copied(item: Any) -> Any:
    array, kind = _example(item)
    return pack(array.copy(), kind)


def in_stages(whole: Variants, model: Traceable, known: Sequence[str] = ()) -> Parts:
    plan = scheduled(model, known)
    return Parts(
        whole, model, parts_of(model, [one for one in plan.stages if one.steps], plan.known), _KEPT_OF_A_STAGE
    )


class LaterStages:
    """Those of a pipeline's graphs."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        self._parts = weakref.WeakKeyDictionary[Rest, Parts]()

    def run(self, rest: Rest | None, first: Any, visitor: Visitor = _PLAIN) -> Any:
        """The pipeline's results, from those of its first stage."""
        if rest is None:
            return first
        if rest not in self._parts:
            self._parts[rest] = in_stages(self._variants, bound(rest.model)[1], list(rest.known))
        return map_nested(self._parts[rest].run(first, visitor).__getitem__, rest.results)


class Growth:
    """Notices that new shapes leave most of a model as it was, and from then on runs such shapes by parts."""

    def __init__(self, variants: Variants, source: ModelSource) -> None:
        self._variants, self._source = variants, source
        self._last: tuple[tuple[Any, ...], dict[str, Data]] | None = None
        self._steady: dict[int, Any] = {}  # the inputs that did not change, as key_of has them
        self._parts: Parts | None = None

    def find(self, examples: Sequence[Example]) -> Variant | Parts:
        key, model = key_of(self._source, examples), self._source.traceable
        if (variant := self._variants.kept(key)) is not None:
            return variant
        if self._parts is not None and all(key[at] == known for at, known in self._steady.items()):
            self._source.check(examples)
            return self._parts
        graph, values = self._source.graph_and_values(examples)
        (old_key, old_values), self._last = self._last or ((), {}), (key, values)
        steady = {at: old for at, old in enumerate(old_key) if old == key[at]}
        if steady and (parts := cut_by_change(model, old_values, values)):
            self._parts, self._steady = Parts(self._variants, model, parts, _KEPT_OF_A_PAST), steady
            return self._parts
        return self._variants.add(examples, graph)
