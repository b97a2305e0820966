"""A pipeline that is called on traced values becomes a part of the graph that is being traced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._graph.arrays import map_nested, unpack
from .._graph.graph import Graph, copy_of
from .._graph.tape import Later
from .._graph.trace import Trace, current, foreign
from .._graph.types import require
from .._graph.value import Value, coming_from
from .._model.model import Model
from .._model.walk import known
from .models import ModelSource
from .source import Example, Source, placeholder


def inlined(source: Source, title: str, inputs: Sequence[Any]) -> Any:
    if (trace := current.get()) is None:
        raise foreign(next(x for x in inputs if isinstance(x, (Value, Later))))
    values = [
        x if isinstance(x, (Value, Later)) else trace.constant(*unpack(x, dtype))
        for x, dtype in zip(inputs, source.dtypes, strict=True)
    ]
    if any(isinstance(x, Later) for x in values):
        if not isinstance(source, ModelSource):
            raise TypeError(
                f"{title}: only a float model from a file can take a size that depends on the data"
            )
        return _on_the_tape(trace, source.model, values)
    examples: list[Example] = []
    for at, (name, x) in enumerate(zip(source.inputs, values, strict=True)):
        assert isinstance(x, Value)
        require(
            x.is_static or at not in source.fixed, f"{title}: {name} sets a shape, so it must be a constant"
        )
        examples.append((known(name, x) if at in source.fixed else placeholder(x.type), x.type))
    graph = source.graph(examples)
    results = _copied(graph, dict(zip(source.inputs, values, strict=True)), trace)
    if graph.rest is None:
        return results
    later = _on_the_tape(trace, graph.rest.model, [results[one.name] for one in graph.rest.model.inputs])
    return map_nested(later.__getitem__, graph.rest.results)


def _on_the_tape(trace: Trace, model: Model, inputs: list[Any]) -> dict[str, Later]:
    results = trace.tape.add("model", model.name, inputs, len(model.outputs), body=model)
    return dict(zip(model.outputs, results, strict=True))


def _copied(graph: Graph, inputs: dict[str, Any], trace: Trace) -> Any:
    new: dict[Value | None, Any] = {
        None: None,
        **{value: inputs[name] for name, value in graph.inputs.items()},
    }
    for old in graph.everything():
        if old.op == "state":
            new[old] = old.attributes["state"].value
        elif old.op != "input":
            with coming_from(old.origin):
                new[old] = copy_of(old, [new[x] for x in old.inputs])
    for name, value in graph.names.items():
        trace.name(name, new[value])
    for state, value in graph.updates:
        state.attributes["state"].value = new[value]
    return map_nested(new.__getitem__, graph.outputs)
