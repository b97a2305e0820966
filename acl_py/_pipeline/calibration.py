"""The ranges that a graph's values take on sample inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph import primitives as p
from .._graph.executable import Executable
from .._graph.graph import Graph, rewrite
from .._graph.passes import fused
from .._graph.passes.int8 import Calibration, Range, to_calibrate
from .._graph.passes.lineage import Lineage
from .._graph.trace import State, values_of
from .._graph.value import Value, coming_from
from ..errors import ValidationError
from .source import Example, Key, key_of
from .variants import Variants


def _ends(x: Value) -> list[Value]:
    with coming_from(x.origin):
        return [p.reduce(x, axes=tuple(range(x.ndim)), function=function) for function in ("min", "max")]


def _widen(ranges: dict[str, Range], key: str, low: float, high: float) -> None:
    known = ranges.get(key, (low, high))
    ranges[key] = min(low, known[0]), max(high, known[1])


class _Probing(NamedTuple):
    key: Key
    executable: Executable
    probes: list[tuple[str, Value]]  # what its first outputs are the ends of, by key


class Calibrator:
    """Takes one sample at a time. ACL finds the ends of each value."""

    def __init__(self) -> None:
        self.count = 0  # of the samples that are done
        self._twins: dict[State, State] = {}  # these move on from sample to sample, and not the user's
        self._built: dict[Variants, _Probing] = {}  # for each stage, that of its latest shapes
        self._ranges: dict[str, Range] = {}
        self._roles: dict[str, str] = {}
        self._samples = Counter[str]()  # how many had each key
        self._seen: set[str] = set()

    def take(self, variants: Variants, examples: Sequence[Example]) -> tuple[Any, Any]:
        """One stage of a sample. It gives the stages that follow, and the results that they need."""
        source = variants.source
        if variants not in self._built or self._built[variants].key != key_of(source, examples):
            self._built.pop(variants, None)  # frees its memory first
            self._built[variants] = self._build(variants, examples)
        _, executable, probes = self._built[variants]
        arrays = [examples[source.inputs.index(name)][0] for name in executable.graph.inputs]
        all_ends, results = executable.run(arrays)
        for (key, value), ends in zip(probes, all_ends, strict=True):
            low, high = (end.item() for end in ends)
            if np.isnan(low) or np.isnan(high):
                where = str(value.origin) or "an input"
                raise ValidationError(f"{variants.name}: on sample {self.count}, {where} gives NaN")
            _widen(self._ranges, key, low, high)
        self._samples.update({key for key, _ in probes})
        return executable.graph.rest, results

    def _build(self, variants: Variants, examples: Sequence[Example]) -> _Probing:
        graph = self._on_twins(fused(variants.source.graph(examples)._replace(names={})))
        lineage, probes = Lineage(graph, self._seen, learning=True), []
        for y, part, value in to_calibrate(graph):
            key = f"{part} {lineage.of[y].name}"
            probes.append((key, value))
            self._roles[key] = f"{part} {lineage.of[y].role}"
        self._seen |= lineage.met
        outputs = [_ends(value) for _, value in probes], graph.outputs
        executable = variants.build(graph._replace(outputs=outputs), precision="float32")
        return _Probing(key_of(variants.source, examples), executable, probes)

    def _on_twins(self, graph: Graph) -> Graph:
        new = [state for state in graph.states() if state not in self._twins]
        self._twins.update(zip(new, map(State, values_of(new)), strict=True))

        def twin(value: Value, readers: object) -> Value | None:
            if value.op != "state":
                return None
            return Value("state", (), {"state": self._twins[value.attributes["state"]]}, value.type)

        return rewrite(graph, twin)

    def calibration(self) -> Calibration:
        """A value that only some samples had, such as an RNN's late step, gets the range of its role."""
        by_role: dict[str, Range] = {}
        for key, ends in self._ranges.items():
            _widen(by_role, self._roles[key], *ends)
        ranges = {
            key: ends if self._samples[key] == self.count else by_role[self._roles[key]]
            for key, ends in self._ranges.items()
        }
        return Calibration(ranges, sorted(self._seen))
