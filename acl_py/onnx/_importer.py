"""A model as the source of a pipeline's graphs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .._graph.graph import Graph
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Value
from .._model.walk import Traceable
from .._pipeline.source import Example, Source
from .._pipeline.variants import placeholder
from ..errors import ValidationError
from ._operators import OPERATORS
from ._reading import read


def source_of(model: Any) -> tuple[str, Source, list[Example] | None]:
    try:
        source = Importer(Traceable(read(model), OPERATORS))
    except ValidationError as error:
        name = os.fspath(model) if isinstance(model, (str, os.PathLike)) else "the model"
        raise ValidationError(f"cannot load {name}: {error}") from None
    kinds = [
        Type(tuple(map(int, shape)), dtype)
        for shape, dtype in zip(source.shapes, source.dtypes, strict=True)
        if shape is not None and all(isinstance(size, int) for size in shape)
    ]
    is_ready = len(kinds) == len(source.inputs) and not source.fixed
    return source.model.name, source, [(placeholder(kind), kind) for kind in kinds] if is_ready else None


class Importer(Source):
    def __init__(self, traceable: Traceable) -> None:
        self._traceable, self.model = traceable, traceable.model
        inputs = self.model.inputs
        self.shapes = [one.shape for one in inputs]
        fixed = {at for at, one in enumerate(inputs) if one.name in traceable.fixed}
        super().__init__([one.name for one in inputs], [one.dtype for one in inputs], fixed)

    def graph(self, examples: Sequence[Example]) -> Graph:
        used = {*self.model.outputs, *(name for node in self.model.nodes for name in node.inputs)}
        known, types = {}, {}
        for at, ((name, dtype, shape), (array, kind)) in enumerate(
            zip(self.model.inputs, examples, strict=True)
        ):
            require(
                kind.dtype == dtype and not kind.scale,
                f"the input {name!r} must be {dtype}, not {kind.dtype}; use array.astype(np.{dtype})",
            )
            fits = shape is None or (
                len(shape) == len(kind.shape)
                and all(isinstance(a, str) or a == b for a, b in zip(shape, kind.shape, strict=True))
            )
            require(fits, f"the input {name!r} must have the shape {shape}, not {kind.shape}")
            if at in self.fixed or not kind.size:
                known[name] = array.astype(dtype)
            elif name in used:
                types[name] = kind
        trace = Trace()

        def model(*inputs: Value) -> dict[str, Value]:
            return self._traceable.trace({**known, **dict(zip(types, inputs, strict=True))}, trace)

        return trace.graph(model, types, self.model.name)
