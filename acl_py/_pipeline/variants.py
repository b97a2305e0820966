"""A pipeline's graphs, one for each set of shapes, and the executables of those that were used last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._graph.executable import Executable, Progress
from .._graph.graph import Graph, rewrite
from .._graph.passes import optimized
from .._graph.placed import Target
from .._graph.value import Value, remade
from ..errors import ValidationError
from .source import Example, Key, Source, key_of
from .tuning import is_tunable, signature_of

MAX_SHAPES = 16
MAX_BYTES = 1 << 30  # of their tensors, beyond those of the two that were used last


class Settings(NamedTuple):
    target: Target
    precision: str


class Variant:
    """One graph, built for one set of shapes."""

    def __init__(self, variants: Variants, graph: Graph, progress: Progress | None) -> None:
        self.graph = graph
        self.used = [variants.source.inputs.index(name) for name in graph.inputs]  # the inputs that it takes
        self.executable = variants.build(graph._replace(names={}), progress)
        self.size = self.executable.size
        self.in_float32: Executable | None = None  # for the inputs that overflow float16
        self.showing_names: Executable | None = None

    def arrays(self, examples: Sequence[Example]) -> list[Any]:
        return [examples[at][0] for at in self.used]


class Variants:
    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        self.name, self.source, self.settings = name, source, settings
        self.methods: dict[str, str] = {}  # what tuning chose, for each convolution's signature
        self.tuned_on = ""  # the machine that those were measured on
        self.cache: dict[Key, Variant] = {}  # the least recently used first
        self.progress: Progress | None = None

    def find(self, examples: Sequence[Example]) -> Variant:
        key = key_of(self.source, examples)
        variant = self.cache.pop(key, None)
        if variant is None:
            try:
                graph = self.source.graph(examples)
            except ValidationError as error:
                if self.source.is_dynamic:
                    raise
                raise ValidationError(f"{self.name}: {error}") from None
            self._make_room()
            variant = Variant(self, graph, self.progress)
        self.cache[key] = variant
        return variant

    def _make_room(self) -> None:
        while len(self.cache) >= MAX_SHAPES or (
            len(self.cache) > 1 and sum(one.size for one in list(self.cache.values())[:-1]) > MAX_BYTES
        ):
            del self.cache[next(iter(self.cache))]

    def lowerable(self, graph: Graph, precision: str | None = None) -> Graph:
        return optimized(graph, self.settings.target.backend, precision or self.settings.precision)

    def build(
        self, graph: Graph, progress: Progress | None = None, precision: str | None = None
    ) -> Executable:
        """If the graph has names, they are the outputs, and no state changes."""

        def tuned(value: Value, readers: object) -> Value | None:
            method = self.methods.get(signature_of(value)) if is_tunable(value) else None
            return remade(value, method=method) if method else None

        graph = self.lowerable(graph, precision)
        graph = rewrite(graph, tuned) if self.methods else graph
        if graph.names:
            graph = Graph(graph.inputs, graph.names, (), {})
        return Executable(self.name, graph, self.settings.target, progress)
