"""A pipeline's graphs, one for each set of shapes, and the executables of those that were used last."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._engine.program import Overflow
from .._graph.executable import Executable, Progress
from .._graph.graph import Graph, rewrite
from .._graph.passes import optimized
from .._graph.placed import Target, default_backend
from .._graph.types import Type, require
from .._graph.value import Value, remade
from .._mirror.request import is_raw
from .._rules.checks import why_no_f16
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from .source import Example, Key, Source, key_of
from .tuning import is_tunable, signature_of

_T = TypeVar("_T")
MAX_SHAPES = 16
MAX_SEEN = 1024  # the shapes that a saved file can hold
MAX_BYTES = 1 << 30  # of their tensors, beyond those of the two that were used last


class Settings(NamedTuple):
    target: Target
    precision: str


def settings_of(backend: str | None, precision: str, fast_math: bool) -> Settings:
    require(
        backend is None or (isinstance(backend, str) and backend.lower() in ("ne", "cl")),
        f"backend must be 'ne' or 'cl', not {backend!r}",
    )
    require(
        precision in ("float32", "float16"), f"precision must be 'float32' or 'float16', not {precision!r}"
    )
    chosen, is_half = default_backend() if backend is None else backend.upper(), precision == "float16"
    on_gpu = "OpenCL does not report an overflow; use backend='ne'"
    if is_half and (reason := why_no_f16(chosen) if chosen == "NE" else on_gpu):
        raise UnavailableError(f"precision='float16' cannot be had here: {reason}")
    return Settings(Target(chosen, is_raw(), bool(fast_math), is_half), precision)


def placeholder(kind: Type) -> Array:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), kind.dtype), kind.shape)


class Variant:
    """One graph, built for one set of shapes."""

    def __init__(self, variants: Variants, graph: Graph, progress: Progress | None) -> None:
        self.graph = graph
        self.used = [variants.source.inputs.index(name) for name in graph.inputs]  # the inputs that it takes
        self.executable = variants.build(graph._replace(names={}), progress)
        self.size = self.executable.size
        # By whether they give the names, and by precision.
        self.others: dict[tuple[bool, str], Executable] = {}

    def arrays(self, examples: Sequence[Example]) -> list[Any]:
        return [examples[at][0] for at in self.used]


class Variants:
    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        self.name, self.source, self.settings = name, source, settings
        self.methods: dict[str, str] = {}  # what tuning chose, for each convolution's signature
        self.tuning: dict[str, dict[str, str]] = {}  # the same for each kind of machine that it was tuned on
        self.cache: dict[Key, Variant] = {}  # the least recently used first
        self.seen = OrderedDict[
            Key, list[Example]
        ]()  # in that order too, with the fixed inputs' values alone
        self.progress: Progress | None = None

    def find(self, examples: Sequence[Example]) -> Variant:
        key = key_of(self.source, examples)
        if key == next(reversed(self.cache), None):  # the usual case, quickly
            return self.cache[key]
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
        if key in self.seen:
            self.seen.move_to_end(key)
        else:
            self.seen[key] = [
                (array.copy() if at in self.source.fixed else placeholder(kind), kind)
                for at, (array, kind) in enumerate(examples)
            ]
        if len(self.seen) > MAX_SEEN:
            del self.seen[next(iter(self.seen))]
        self.cache[key] = variant
        return variant

    def attempt(self, variant: Variant, action: Callable[[Executable], _T], shows_names: bool = False) -> _T:
        """What overflows float16 has changed no state, and is done again in float32."""
        try:
            precision = self.settings.precision
            return action(self._other(variant, True, precision) if shows_names else variant.executable)
        except Overflow:
            pass
        warnings.warn(
            f"{self.name}: a value overflowed float16, so this call ran in float32",
            RuntimeWarning,
            stacklevel=3,
        )
        return action(self._other(variant, shows_names, "float32"))

    def _other(self, variant: Variant, shows_names: bool, precision: str) -> Executable:
        if (shows_names, precision) not in variant.others:
            graph = variant.graph if shows_names else variant.graph._replace(names={})
            variant.others[shows_names, precision] = self.build(graph, precision=precision)
        return variant.others[shows_names, precision]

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
        target = self.settings.target
        if precision == "float32":
            target = target._replace(watches_overflow=False)
        return Executable(self.name, graph, target, progress)
