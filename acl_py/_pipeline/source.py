"""Where a pipeline's graphs come from."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .._graph.graph import Graph
from .._graph.passes import fused
from .._graph.passes.post_training import Calibration, with_quantization
from .._graph.retracing import Retracer
from .._graph.trace import Trace
from .._graph.types import Type
from .._model.stages import rest_of
from .._values.data_types import Array
from ..errors import ValidationError

Example = tuple[Array, Type]
Key = tuple[Any, ...]  # what a graph is for: each input's type, with its bytes if they count too


class Inputs:
    """A pipeline's inputs."""

    def __init__(self, names: Sequence[str], dtypes: Sequence[str], fixed: Collection[int] = ()) -> None:
        self.inputs = names
        self.dtypes = dtypes  # what a list or a number becomes, for each
        self.fixed = fixed  # those on whose values a graph depends


class Source(Inputs, ABC):
    is_dynamic = True  # whether it has more than one graph
    shapes: Sequence[tuple[int | str, ...] | None] = ()  # as a model declares them, with text for a symbol
    calibrations: Sequence[Calibration] = ()  # one for each time that it has been quantized
    files: Sequence[str] = ()  # those of a model, which nothing may be saved over
    quantization: Mapping[str, tuple[float, int]] = {}  # of a model's inputs and outputs

    @abstractmethod
    def graph(self, examples: Sequence[Example]) -> Graph:
        """It has the inputs that it needs, by name."""

    def notes(self) -> list[str]:
        """Lines for a listing, on what quantize has measured and kept in float."""
        if not self.calibrations or (latest := self.calibrations[-1]).distance is None:
            return []
        before = "float" if len(self.calibrations) == 1 else "the earlier int8 pipeline"
        measured = f"Distance from {before} (1 - cosine) on the samples: {latest.distance:.2g}"
        return [measured, *(f"Kept in float: {title}" for title in latest.kept)]


def placeholder(kind: Type) -> Array:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), kind.dtype), kind.shape)


def key_of(source: Inputs, examples: Sequence[Example]) -> Key:
    return tuple(
        [
            (kind, array.astype(kind.dtype).tobytes()) if at in source.fixed else kind
            for at, (array, kind) in enumerate(examples)
        ]
    )


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    import inspect

    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"input_{at}" for at in range(len(names), count))][:count]


class Function(Source):
    """A function of ops."""

    def __init__(
        self, function: Callable[..., Any], title: str, examples: Sequence[Example], dynamic: bool
    ) -> None:
        super().__init__(parameter_names(function, len(examples)), [kind.dtype for _, kind in examples])
        self.is_dynamic = dynamic
        self._function, self._title = function, title
        self._retracer = Retracer(function, title) if dynamic else None

    def graph(self, examples: Sequence[Example]) -> Graph:
        types = {name: kind for name, (_, kind) in zip(self.inputs, examples, strict=True)}
        retracer = self._retracer
        graph = (
            Trace().graph(self._function, types, self._title) if retracer is None else retracer.graph(types)
        )
        if graph.rest is None:
            return graph
        handed, rest = rest_of(graph.rest, self._title)
        return graph._replace(outputs=handed, rest=rest)


class Known(Source):
    """The graphs that there are: those of a file, or the one of a function that is traced once."""

    def __init__(self, like: Inputs, title: str, graphs: dict[Key, Graph], advice: str) -> None:
        super().__init__(like.inputs, like.dtypes, like.fixed)
        self.is_dynamic = len(graphs) > 1
        self.graphs, self._title, self._advice = graphs, title, advice

    def graph(self, examples: Sequence[Example]) -> Graph:
        key = key_of(self, examples)
        if key not in self.graphs:
            raise ValidationError(f"{self._title}: {self._difference(key)}")
        return self.graphs[key]

    def _difference(self, key: Key) -> str:
        def text(one: Key, at: int) -> str:
            return (
                f"{one[at][0]} of {'these' if one is key else 'other'} values"
                if at in self.fixed
                else str(one[at])
            )

        places = [at for at in range(len(key)) if any(known[at] != key[at] for known in self.graphs)]
        options = " or ".join(", ".join(text(known, at) for at in places) for known in self.graphs)
        given = " and ".join(f"input {at} ({self.inputs[at]}) is {text(key, at)}" for at in places)
        return f"{given}, but it was built for {options}; {self._advice}"


class Calibrated(Source):
    """Another source's graphs in int8."""

    def __init__(self, source: Source, calibration: Calibration) -> None:
        super().__init__(source.inputs, source.dtypes, source.fixed)
        self.is_dynamic, self.shapes, self.files = source.is_dynamic, source.shapes, source.files
        self.source, self.calibration, self.quantization = source, calibration, source.quantization
        self.calibrations = [*source.calibrations, calibration]

    def graph(self, examples: Sequence[Example]) -> Graph:
        return with_quantization(fused(self.source.graph(examples)), self.calibration)


def calibrated(source: Source, calibrations: Sequence[Calibration]) -> Source:
    return functools.reduce(Calibrated, calibrations, source)
