"""Running a pipeline's graphs in another form, with no effect on it or on its states."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from .._graph.executable import Executable
from .._graph.graph import Graph, rewrite
from .._graph.passes import fused
from .._graph.trace import State, values_of
from .._graph.value import Value
from .parts import LaterStages, Visitor
from .source import Example, Key, key_of
from .variants import Variants


class Rehearsal(Visitor, ABC):
    """Takes one sample at a time. `starts` has each State's first values, and gets those that it lacks."""

    def __init__(self, starts: dict[State, Any]) -> None:
        self.starts = starts
        self._twins: dict[State, State] = {}  # these move on from sample to sample, and not the user's
        self._built: dict[Variants, tuple[Key, Executable]] = {}  # for each stage, that of its latest shapes

    @abstractmethod
    def changed(self, variants: Variants, graph: Graph) -> Graph:
        """What to run in place of a stage's fused graph."""

    def results(self, variants: Variants, outputs: Any) -> Any:
        """The stage's own, from those of the changed graph."""
        return outputs

    def run(self, variants: Variants, later: LaterStages, examples: Sequence[Example]) -> Any:
        first = self.part(variants, examples)
        return later.run(self._built[variants][1].graph.rest, first, self)

    def part(self, variants: Variants, examples: Sequence[Example]) -> Any:
        source = variants.source
        key = key_of(source, examples)
        if variants not in self._built or self._built[variants][0] != key:
            self._built.pop(variants, None)  # frees its memory first
            graph = self.changed(variants, fused(source.graph(examples)._replace(names={})))
            self._built[variants] = key, variants.build(self._on_twins(graph), precision="float32")
        executable = self._built[variants][1]
        arrays = [examples[source.inputs.index(name)][0] for name in executable.graph.inputs]
        return self.results(variants, executable.run(arrays))

    def _on_twins(self, graph: Graph) -> Graph:
        states = graph.states()
        new = [state for state in states if state not in self.starts]
        self.starts.update(zip(new, values_of(new), strict=True))
        self._twins.update({state: State(self.starts[state]) for state in states if state not in self._twins})

        def twin(value: Value, readers: object) -> Value | None:
            if value.op != "state":
                return None
            return Value("state", (), {"state": self._twins[value.attributes["state"]]}, value.type)

        return rewrite(graph, twin) if states else graph
