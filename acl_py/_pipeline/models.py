"""A model as the source of a pipeline's graphs."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from .._graph.graph import Graph
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Value
from .._model.binding import Custom, bound
from .._model.model import Model
from .._model.stages import first_and_rest
from .._model.walk import Traceable
from .._model.xp import Data
from .._providers import provider
from ..errors import ValidationError
from .source import Example, Source, placeholder


class Reader(Protocol):
    def read(
        self,
        model: Any,
        files: list[str],
        outputs: tuple[str, ...] | None,
        custom: tuple[str, ...],
        **options: Any,
    ) -> Model:
        """It adds the paths of the files that it reads, and leaves `custom` operators as they are."""


class Traced(Source):
    """Some nodes of a model."""

    def __init__(self, traceable: Traceable, dtypes: Sequence[str] = ()) -> None:
        fixed = {at for at, name in enumerate(traceable.inputs) if name in traceable.fixed}
        super().__init__(traceable.inputs, dtypes, fixed)
        self.traceable = traceable
        self._used = {*traceable.outputs, *(name for step in traceable.steps for name in step.node.inputs)}

    def graph(self, examples: Sequence[Example]) -> Graph:
        return self.graph_and_values(examples)[0]

    def graph_and_values(self, examples: Sequence[Example]) -> tuple[Graph, dict[str, Data]]:
        """With what each of the model's names stood for."""
        values: dict[str, Data] = dict(self.traceable.weights)
        types, trace = {}, Trace()
        for at, (name, (array, kind)) in enumerate(zip(self.inputs, examples, strict=True)):
            if at in self.fixed or not kind.size:
                values[name] = array.astype(kind.dtype)
            elif name in self._used:
                types[name] = kind

        def function(*inputs: Value) -> dict[str, Value]:
            values.update(zip(types, inputs, strict=True))
            return self.traceable.trace(values, trace)

        return trace.graph(function, types, self.traceable.name), values


class ModelSource(Traced):
    """A whole model, whose inputs must be as it declares them."""

    def __init__(self, model: Model) -> None:
        self._unfolded = model if model.defaults else None
        self.model, whole = bound(model)
        first, self.rest = first_and_rest(self.model, whole)
        require(
            self.rest is None or not model.has_states,
            "it has both states and a size that depends on the data",
        )
        super().__init__(first, [one.dtype for one in model.inputs])
        self.shapes, self.quantization = [one.shape for one in model.inputs], model.quantization
        self.is_dynamic = bool(self.fixed) or not all(
            shape is not None and all(isinstance(size, int) for size in shape) for shape in self.shapes
        )

    @property
    def may_grow(self) -> bool:
        """Whether new shapes may be run by parts, which could not make a call's updates all at once."""
        return self.is_dynamic and self.rest is None and not self.model.has_states

    def only_examples(self) -> list[Example] | None:
        """Inputs to build it for, if its shapes are fixed."""
        if self.is_dynamic:
            return None
        kinds = [Type(tuple(map(int, shape or ())), dtype) for _, dtype, shape in self.model.inputs]
        return [(placeholder(kind), kind) for kind in kinds]

    def check(self, examples: Sequence[Example]) -> None:
        for (name, dtype, shape), (_, kind) in zip(self.model.inputs, examples, strict=True):
            require(
                kind.dtype == dtype and not kind.scale,
                f"the input {name!r} must be {dtype}, not {kind.dtype}; use array.astype(np.{dtype})",
            )
            fits = shape is None or (
                len(shape) == len(kind.shape)
                and all(isinstance(a, str) or a == b for a, b in zip(shape, kind.shape, strict=True))
            )
            require(fits, f"the input {name!r} must have the shape {shape}, not {kind.shape}")

    def graph_and_values(self, examples: Sequence[Example]) -> tuple[Graph, dict[str, Data]]:
        self.check(examples)
        graph, values = super().graph_and_values(examples)
        return graph._replace(rest=self.rest), values

    def with_inputs(self, names: Collection[str]) -> ModelSource | None:
        """With inputs in place of these weights, if the model allows that."""
        model = self._unfolded
        if model is None or len(added := [one for one in model.defaults if one.name in names]) < len(names):
            return None
        weights = {name: weight for name, weight in model.weights.items() if name not in names}
        return ModelSource(model._replace(inputs=(*model.inputs, *added), weights=weights, defaults=()))


def source_of(
    format: str,
    model: Any,
    outputs: Sequence[str] | None = None,
    operators: Custom | None = None,
    **options: Any,
) -> ModelSource:
    reader: Reader = provider(f"{format} reader")
    files: list[str] = []
    if isinstance(outputs, str) or not all(map(callable, (operators or {}).values())):
        raise TypeError("outputs is a list of names, and operators a dict from names to functions")
    try:
        whole = reader.read(
            model, files, None if outputs is None else tuple(outputs), tuple(operators or ()), **options
        )
        source = ModelSource(whole._replace(custom=dict(operators or {})))
    except ValidationError as error:
        name = os.fspath(model) if isinstance(model, (str, os.PathLike)) else "the model"
        raise ValidationError(f"cannot load {name}: {error}") from None
    source.files = files
    return source
