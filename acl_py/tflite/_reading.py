"""From a TFLite file to a Model.

A quantized tensor is plain int8 or uint8 there. Each operator reads real values from a node "dequantize", and
a node "quantize" follows it. The passes make one of ACL's int8 layers of the three.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph.trace import State
from .._graph.types import To, require
from .._graph.value import Value
from .._model.model import HIDDEN, Input, Model, Node, adopted, in_order
from ..errors import ValidationError
from ._options import builtin_options, custom_options
from ._schema import DAMAGE, Contents, name_in, schema
from ._tensors import DTYPES, Steps, Tensor, tensor_of

_NOT_A_MODEL = "it is not a TFLite model, or the file is cut short"
_ON_STORED_VALUES = ("ARG_MAX", "ARG_MIN", "CAST", "DENSIFY")
_TOLD_THEIR_TYPE = ("ARG_MAX", "ARG_MIN", "CAST", "SHAPE")
_RECURRENT = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
# The place of each bias among the inputs, and the places of the two factors of its sums.
_BIASES = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), {2: (0, 1)}),
    **dict.fromkeys(_RECURRENT, {12: (0, 1), 13: (0, 2), 14: (0, 3), 15: (0, 4)}),
    "TRANSPOSE_CONV": {3: (2, 1)},
}


class Place(NamedTuple):
    """Where LiteRT has a tensor, and what its values stand for."""

    subgraph: int
    index: int  # type: ignore[assignment]
    steps: To


class _Graph:
    """One subgraph, as it is turned into nodes."""

    def __init__(self, whole: Any, table: Any, contents: Contents) -> None:
        self._contents, self._table = contents, table
        self._codes, buffers = contents.tables(whole, "OperatorCodes"), contents.tables(whole, "Buffers")
        self.tensors = dict(
            enumerate(tensor_of(one, buffers, contents) for one in contents.tables(table, "Tensors"))
        )
        self.names: dict[int, str] = {}
        self.nodes: list[Node] = []
        self.weights: dict[str, Value] = {}
        self._taken = {""}
        self._reals: dict[int, str] = {}
        self._states: dict[int, State] = {}

    def edge(self, index: int, title: str = "") -> str:
        """Names an input or an output. A tensor that is two of those has two names."""
        name = self._unique(title or self.tensors[index].name, index)
        if self.names.setdefault(index, name) != name:
            self.nodes.append(Node("identity", 1, name, (self.names[index],), (name,), {}))
        return name

    def _unique(self, name: str, index: int) -> str:
        while name in self._taken:
            name = f"{name}#{index}"
        self._contents.spend(len(name))
        self._taken.add(name)
        return name

    def read(self, inputs: Iterable[str]) -> None:
        for index, tensor in self.tensors.items():
            if index not in self.names:
                self.names[index] = self._unique(tensor.name, index)
        for operator in self._contents.tables(self._table, "Operators"):
            self._operator(operator)
        made = {*inputs, *(name for node in self.nodes for name in node.outputs)}
        for index, tensor in self.tensors.items():
            name = self.names[index]
            if name in made or tensor.is_variable:
                continue
            if tensor.dtype not in DTYPES:
                self._add(f"a constant of {tensor.dtype}", name, [], name)
            elif tensor.values is not None:
                self.weights[name] = adopted(tensor.values)
            elif 0 in tensor.shape:
                self.weights[name] = adopted(np.zeros(tensor.shape, tensor.dtype))

    def _add(self, op: str, name: str, inputs: list[str], result: str = "", /, **attributes: Any) -> str:
        result = result or f"{HIDDEN}{len(self.nodes)}"
        self.nodes.append(Node(op, 1, name, tuple(inputs), (result,), attributes))
        return result

    def _converted(self, op: str, index: int, source: str, steps: Steps, result: str = "") -> str:
        self._contents.spend_items(32)
        scale, zero = (f"{HIDDEN}{len(self.nodes)} {part}" for part in ("scale", "zero"))
        self.weights[scale], self.weights[zero] = adopted(steps.scale), adopted(steps.zero)
        return self._add(op, self.names[index], [source, scale, zero], result, axis=steps.axis)

    def _steps(self, index: int) -> Steps | None:
        tensor = self.tensors[index]
        if tensor.steps is not None and tensor.values is None:
            title = f"the tensor {self.names[index]!r}"
            require(tensor.dtype != "int16", f"{title} is a 16-bit activation; quantize the model to 8 bits")
            require(tensor.steps.scale.size == 1, f"{title} is no constant, so it can have one scale alone")
        return tensor.steps

    def _real(self, index: int) -> str:
        if (steps := self._steps(index)) is None:
            return self.names[index]
        if index not in self._reals:
            self._reals[index] = self._converted("dequantize", index, self.names[index], steps)
        return self._reals[index]

    def _input(self, op: str, indices: list[int], at: int) -> str:
        if (index := indices[at]) == -1 or self.tensors[index].is_variable:
            return ""
        factors = [self._steps(indices[place]) for place in _BIASES.get(op, {}).get(at, ())]
        if factors and factors[0] and factors[1]:
            steps = Steps(factors[0].scale * factors[1].scale, np.zeros(1, np.int32))
            return self._converted("dequantize", index, self.names[index], steps)
        return self.names[index] if op in _ON_STORED_VALUES else self._real(index)

    def _memory(self, indices: list[int]) -> dict[str, Any]:
        """The attributes for the variables among the inputs. A State holds real values."""
        variables = {
            index: self.tensors[index] for index in indices if index != -1 and self.tensors[index].is_variable
        }
        for index, tensor in variables.items():
            zeros = np.broadcast_to(np.float32(0), tensor.shape)
            self._contents.spend(zeros.nbytes)
            self._states.setdefault(index, State(zeros))
        found = {
            "states": [self._states[index] for index in variables],
            "state_steps": [list(_pair(tensor.steps)) for tensor in variables.values() if tensor.steps],
        }
        return {name: items for name, items in found.items() if items}

    def _operator(self, operator: Any) -> None:
        contents, code = self._contents, self._codes[operator.OpcodeIndex()]
        contents.spend_items(32)
        if code.BuiltinCode() == schema.BuiltinOperator.CUSTOM:
            op = contents.text(code.CustomCode())
            attributes = custom_options(op, operator, contents)
        else:
            op, attributes = (
                name_in("BuiltinOperator", code.BuiltinCode()),
                builtin_options(operator, contents),
            )
        sources, targets = contents.numbers(operator, "Inputs"), contents.numbers(operator, "Outputs")
        if not targets:  # it only writes a resource variable, and the operator that reads one is refused
            return
        attributes |= self._memory(sources)
        if op in _TOLD_THEIR_TYPE:
            attributes["dtype"] = self.tensors[targets[0]].dtype
        activation = "NONE" if op in _RECURRENT else attributes.pop("fused_activation_function", "NONE")
        inputs = tuple(self._input(op, sources, at) for at in range(len(sources)))
        steps = [None if op in _ON_STORED_VALUES else self._steps(index) for index in targets]
        names = [self.names[index] for index in targets]
        results = [
            f"{HIDDEN}result {name}" if own or activation != "NONE" else name
            for name, own in zip(names, steps, strict=True)
        ]
        self.nodes.append(Node(op, 1, names[0], inputs, tuple(results), attributes))
        for index, name, result, own in zip(targets, names, results, steps, strict=True):
            if activation != "NONE":  # each has the name of an operator
                result = self._add(activation, name, [result], "" if own else name)
            if own:
                self._converted("quantize", index, result, own, name)


def _pair(steps: Steps) -> tuple[float, int]:
    return float(steps.scale[0]), int(steps.zero[0])


def _declared(name: str, tensor: Tensor) -> Input:
    shape = tuple("?" if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape))
    return Input(name, tensor.dtype, shape)


def _signature(whole: Any, wanted: str | None, contents: Contents) -> Any:
    found = {contents.text(one.SignatureKey()): one for one in contents.tables(whole, "SignatureDefs")}
    listed = ", ".join(map(repr, found)) or "none"
    if wanted is None:
        require(len(found) < 2, f"it has several signatures, so pass one as signature=: {listed}")
        return next(iter(found.values()), None)
    require(wanted in found, f"it has no signature {wanted!r}; it has {listed}")
    return found[wanted]


def _edges(table: Any, signature: Any, side: str, contents: Contents) -> list[tuple[int, str]]:
    """Each input's or output's tensor and its name in the signature, in the order of the subgraph."""
    indices = contents.numbers(table, side)
    if signature is None:
        return [(index, "") for index in indices]
    places = {index: at for at, index in enumerate(indices)}
    named = [(one.TensorIndex(), contents.text(one.Name())) for one in contents.tables(signature, side)]
    named += [(index, "") for index in places.keys() - dict(named).keys() if side == "Inputs"]
    return sorted(named, key=lambda pair: places.get(pair[0], len(places)))


def _model(
    contents: Contents, name: str, cut_at: Sequence[str] | None, wanted: str | None
) -> tuple[Model, dict[str, Place]]:
    whole = schema.Model.GetRootAs(contents.data)
    require(whole.Version() == 3, f"its schema has the version {whole.Version()}, and acl_py reads 3")
    signature = _signature(whole, wanted, contents)
    subgraph = 0 if signature is None else signature.SubgraphIndex()
    table = contents.tables(whole, "Subgraphs")[subgraph]
    graph = _Graph(whole, table, contents)
    inputs, outputs = (
        {graph.edge(index, title): index for index, title in _edges(table, signature, side, contents)}
        for side in ("Inputs", "Outputs")
    )
    graph.read(inputs)
    places = {}
    for tensor_name, index in ({one: index for index, one in graph.names.items()} | outputs).items():
        steps = graph.tensors[index].steps
        places[tensor_name] = Place(subgraph, index, steps and _pair(steps))
    results = tuple(outputs if cut_at is None else cut_at)
    require(results, "it has no outputs")
    for result in results:
        require(result in places, f"it has no tensor {result!r}")
    model = Model(
        "tflite",
        name or contents.text(table.Name()),
        tuple(_declared(name, graph.tensors[index]) for name, index in inputs.items()),
        results,
        in_order(graph.nodes, [*graph.weights, *inputs], results),
        graph.weights,
        quantization={one: pair for one in (*inputs, *results) if (pair := places[one].steps)},
    )
    return model, places


def read_with_places(
    model: Any, files: list[str], outputs: Sequence[str] | None, signature: str | None
) -> tuple[Model, dict[str, Place]]:
    """With the place of each tensor, by its name."""
    if isinstance(model, (bytes, bytearray, memoryview)):
        data, name = bytes(model), ""
        require(data[4:8] == b"TFL3", _NOT_A_MODEL)
    elif isinstance(model, (str, os.PathLike)):
        with open(model, "rb") as file:
            require(file.peek(8)[4:8] == b"TFL3", _NOT_A_MODEL)
            data, name = file.read(), os.path.basename(model)
        files.append(os.path.abspath(model))
    else:
        raise TypeError(f"from_tflite takes a path or bytes, not {type(model).__name__}")
    try:
        return _model(Contents(data), name, outputs, signature)
    except ValidationError:
        raise
    except DAMAGE:
        raise ValidationError("the file is damaged or cut short") from None


def read(
    model: Any,
    files: list[str],
    outputs: Sequence[str] | None = None,
    custom: Sequence[str] = (),
    signature: str | None = None,
) -> Model:
    return read_with_places(model, files, outputs, signature)[0]
