"""A model in a pipeline file."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.constants import Constant, Held
from .._graph.file import Reader, Writer, tuples
from .._graph.trace import State
from .._graph.types import Type, require
from .._graph.value import Value, array_of, constant_of
from .model import Input, Model, Node, in_order


def written(model: Model, writer: Writer) -> dict[str, Any]:
    def attribute(item: Any) -> Any:
        if isinstance(item, list):
            return [{"state": writer.state(one)} if isinstance(one, State) else one for one in item]
        if isinstance(item, Model):
            return {"body": written(item, writer)}
        return {"array": writer.array(Constant(item))} if isinstance(item, np.ndarray) else item

    require(not model.custom, "a file cannot hold a function of `operators` that runs in a later stage")
    for name, weight in model.weights.items():
        require(weight.dtype.isbuiltin == 1, f"a file cannot hold {name!r}, which is {weight.dtype}")
    arrays = {id(weight): Constant(array_of(weight)) for weight in model.weights.values()}
    return {
        "format": model.format,
        "name": model.name,
        "inputs": model.inputs,
        "outputs": model.outputs,
        "captured": model.captured,
        "nodes": [
            [*node[:-1], {name: attribute(item) for name, item in node.attributes.items()}]
            for node in model.nodes
        ],
        "weights": {name: [writer.array(arrays[id(x)]), *x.type[2:]] for name, x in model.weights.items()},
    }


def read(entry: dict[str, Any], reader: Reader) -> Model:
    def attribute(item: Any) -> Any:
        if isinstance(item, list):
            return [reader.states[one["state"]] if isinstance(one, dict) else one for one in item]
        if not isinstance(item, dict):
            return item
        return read(item["body"], reader) if "body" in item else reader.constants[item["array"]].array

    def weight(at: int, *quantization: Any) -> Value:
        array = reader.constants[at].array
        return constant_of(
            Held(reader.constants[at]), Type(array.shape, array.dtype.name, *map(tuples, quantization))
        )

    weights = {name: weight(*stored) for name, stored in entry["weights"].items()}
    inputs = tuple(
        Input(str(name), dtype and np.dtype(dtype).name, None if shape is None else tuple(shape))
        for name, dtype, shape in entry["inputs"]
    )
    nodes = [
        Node(
            op, version, name, tuple(taken), tuple(made), {key: attribute(one) for key, one in given.items()}
        )
        for op, version, name, taken, made, given in entry["nodes"]
    ]
    outputs, captured = tuple(entry["outputs"]), tuple(entry["captured"])
    ordered = in_order(nodes, [*weights, *captured, *(one.name for one in inputs)], outputs)
    return Model(entry["format"], entry["name"], inputs, outputs, ordered, weights, captured)
