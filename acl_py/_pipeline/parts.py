"""Running a model part by part. Each is built for the shapes that reach it, and equal ones only once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._graph.arrays import unpack
from .._graph.value import array_of
from .._model.parts import Part, cut_by_change
from .._model.walk import Traceable
from .._model.xp import Data
from .models import ModelSource, Traced
from .source import Example, key_of
from .variants import Variant, Variants

_KEPT = 4  # shapes for each part. A past that grows does not come back


class Parts:
    def __init__(self, whole: Variants, model: Traceable, parts: Sequence[Part]) -> None:
        self._model = model
        built = {part.model: whole.for_part(Traced(part.model), _KEPT) for part in parts}
        self._parts = [(built[part.model], part.inputs, part.outputs) for part in parts]
        self.variants = list(built.values())

    def run(self, examples: Sequence[Example]) -> dict[str, Any]:
        values = dict(zip(self._model.inputs, examples, strict=True))
        for variants, inputs, outputs in self._parts:
            given = [values[name] for name in inputs]
            results = variants.run(variants.find(given), given)
            values.update(zip(outputs, map(unpack, results.values()), strict=True))
        made, weights = values.keys() - self._model.inputs, self._model.weights
        return {
            name: values[name][0]
            if name in made
            else (values[name][0] if name in values else array_of(weights[name])).copy()
            for name in self._model.outputs
        }


class Growth:
    """Notices that new shapes leave most of a model as it was, and from then on runs such shapes by parts."""

    def __init__(self, variants: Variants, source: ModelSource) -> None:
        self._variants, self._source = variants, source
        self._last: tuple[tuple[Any, ...], dict[str, Data]] | None = None
        self._steady: dict[int, Any] = {}  # the inputs that did not change, as key_of has them
        self.parts: Parts | None = None

    def find(self, examples: Sequence[Example]) -> Variant | Parts:
        key = key_of(self._source, examples)
        if (variant := self._variants.kept(key)) is not None:
            return variant
        if self.parts is not None and all(key[at] == known for at, known in self._steady.items()):
            self._source.check(examples)
            return self.parts
        graph, values = self._source.graph_and_values(examples)
        (old_key, old_values), self._last = self._last or ((), {}), (key, values)
        steady = {at: old for at, old in enumerate(old_key) if old == key[at]}
        if steady and (parts := cut_by_change(self._source.traceable, old_values, values)):
            self.parts, self._steady = Parts(self._variants, self._source.traceable, parts), steady
            return self.parts
        return self._variants.add(examples, graph)
