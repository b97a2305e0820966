"""A pipeline's graphs, one for each set of shapes, and the executables of those that were used last."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from .._engine.program import Overflow
from .._graph.executable import Executable, Progress
from .._graph.graph import Graph, rewrite
from .._graph.passes import optimized
from .._graph.placed import Target, default_backend
from .._graph.sharing import Commons, repeats_a_weight
from .._graph.types import require
from .._graph.value import Value, remade
from .._mirror.request import is_raw
from .._rules.checks import why_no_f16
from .._values.dimensions import as_integer
from ..errors import UnavailableError
from .cache import DEFAULT_LIMIT, Cache
from .source import Example, Key, Source, calibrated, key_of, placeholder
from .tuning import is_tunable, signature_of

_T = TypeVar("_T")
MAX_SEEN = 1024  # the shapes that a saved file can hold
_BYTES_A_NAME = 1000  # of Python's objects for each op of a graph, as tracemalloc counts them


class Settings(NamedTuple):
    target: Target
    precision: str
    cache_limit: int = DEFAULT_LIMIT


def as_limit(size: int) -> int:
    return as_integer(size, 0, 2**63 - 1, "cache_limit")


def settings_of(
    backend: str | None, precision: str, fast_math: bool, cache_limit: int = DEFAULT_LIMIT
) -> Settings:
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
    return Settings(Target(chosen, is_raw(), bool(fast_math), is_half), precision, as_limit(cache_limit))


class Variant:
    """One graph, built for one set of shapes."""

    def __init__(self, variants: Variants, graph: Graph, progress: Progress | None) -> None:
        self.graph = graph
        places = {name: at for at, name in enumerate(variants.source.inputs)}
        self.used = [places[name] for name in graph.inputs]  # the inputs that it takes
        self.executable = variants.build(graph._replace(names={}), progress)
        # By whether they give the names, and by precision.
        self.others: dict[tuple[bool, str], Executable] = {}

    def arrays(self, examples: Sequence[Example]) -> list[Any]:
        return [examples[at][0] for at in self.used]

    def holdings(self) -> dict[int, int]:
        found = {id(self): _BYTES_A_NAME * len(self.graph.names)}
        for executable in (self.executable, *self.others.values()):
            found.update(executable.holdings())
        return found


class Variants:
    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        self.name, self.source, self.settings = name, source, settings
        self.methods: dict[str, str] = {}  # what tuning chose, for each convolution's signature
        self.tuning: dict[str, dict[str, str]] = {}  # the same for each kind of machine that it was tuned on
        self.cache = Cache[Variant](settings.cache_limit)
        # The least recently used first, with the values of the fixed inputs alone.
        self.seen = OrderedDict[Key, list[Example]]()
        self.progress: Progress | None = None
        self._commons, self._is_part = Commons(name, settings.target), False

    def for_part(self, source: Source, most: int) -> Variants:
        """For a part of the same model, over the same packed weights. It keeps at `most` so many shapes."""
        part = Variants(self.name, calibrated(source, self.source.calibrations), self.settings)
        part.methods, part.cache = self.methods, Cache(self.cache.limit, most)
        part._commons, part._is_part = self._commons, True
        return part

    def kept(self, key: Key) -> Variant | None:
        if (variant := self.cache.get(key)) is not None and key in self.seen:
            self.seen.move_to_end(key)
        return variant

    def find(self, examples: Sequence[Example]) -> Variant:
        return self.kept(key_of(self.source, examples)) or self.add(examples, self.source.graph(examples))

    def add(self, examples: Sequence[Example], graph: Graph) -> Variant:
        """It is built before any other is dropped, so that their packed weights go on to it."""
        key, variant = key_of(self.source, examples), Variant(self, graph, self.progress)
        self.cache.put(key, variant)
        if not self._is_part:
            self.seen[key] = [
                (array.copy() if at in self.source.fixed else placeholder(kind), kind)
                for at, (array, kind) in enumerate(examples)
            ]
            self.seen.move_to_end(key)
            if len(self.seen) > MAX_SEEN:
                self.seen.popitem(last=False)
        return variant

    def run(self, variant: Variant, examples: Sequence[Example]) -> Any:
        arrays = variant.arrays(examples)
        return self.attempt(variant, lambda executable: executable.run(arrays))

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
            stacklevel=4,
        )
        return action(self._other(variant, shows_names, "float32"))

    def _other(self, variant: Variant, shows_names: bool, precision: str) -> Executable:
        if (shows_names, precision) not in variant.others:
            graph = variant.graph if shows_names else variant.graph._replace(names={})
            variant.others[shows_names, precision] = self.build(graph, precision=precision)
        return variant.others[shows_names, precision]

    def is_tuned(self, value: Value) -> bool:
        return value.op == "conv" and signature_of(value) in self.methods

    def lowerable(self, graph: Graph, precision: str | None = None) -> Graph:
        return optimized(graph, self.settings.target.backend, precision or self.settings.precision)

    def build(
        self,
        graph: Graph,
        progress: Progress | None = None,
        precision: str | None = None,
        alone: bool = False,
    ) -> Executable:
        """If the graph has names, they are the outputs, and no state changes. `alone`, it shares nothing."""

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
        shares = target.backend == "NE" and not alone and (self.source.is_dynamic or repeats_a_weight(graph))
        return Executable(self.name, graph, target, progress, self._commons if shares else None)
