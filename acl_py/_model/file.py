"""A model in a pipeline file."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.constants import Constant, Held
from .._graph.file import Reader, Writer
from .._graph.trace import State
from .._graph.types import Type, require
from .._graph.value import array_of, constant_of
from .model import Input, Model, Node, in_order


def written(model: Model, writer: Writer) -> dict[str, Any]:
    def attribute(item: Any) -> Any:
        if isinstance(item, list):
            return [{"state": writer.state(one)} if isinstance(one, State) else one for one in item]
        return {"array": writer.array(Constant(item))} if isinstance(item, np.ndarray) else item

    for name, weight in model.weights.items():
        require(weight.dtype.isbuiltin == 1, f"a file cannot hold {name!r}, which is {weight.dtype}")
    arrays = {id(weight): Constant(array_of(weight)) for weight in model.weights.values()}
    return {
        "format": model.format,
        "name": model.name,
        "inputs": model.inputs,
        "outputs": model.outputs,
        "nodes": [
            [*node[:-1], {name: attribute(item) for name, item in node.attributes.items()}]
            for node in model.nodes
        ],
        "weights": {name: writer.array(arrays[id(weight)]) for name, weight in model.weights.items()},
    }


def read(entry: dict[str, Any], reader: Reader) -> Model:
    def attribute(item: Any) -> Any:
        if isinstance(item, list):
            return [reader.states[one["state"]] if isinstance(one, dict) else one for one in item]
        return reader.constants[item["array"]].array if isinstance(item, dict) else item

    values = {
        at: constant_of(Held(constant), Type(constant.array.shape, constant.array.dtype.name))
        for at in set(entry["weights"].values())
        for constant in [reader.constants[at]]
    }
    weights = {name: values[at] for name, at in entry["weights"].items()}
    inputs = tuple(
        Input(str(name), np.dtype(dtype).name, None if shape is None else tuple(shape))
        for name, dtype, shape in entry["inputs"]
    )
    nodes = [
        Node(op, version, name, tuple(read), tuple(made), {key: attribute(one) for key, one in given.items()})
        for op, version, name, read, made, given in entry["nodes"]
    ]
    outputs = tuple(entry["outputs"])
    ordered = in_order(nodes, [*weights, *(one.name for one in inputs)], outputs)
    return Model(entry["format"], entry["name"], inputs, outputs, ordered, weights)
