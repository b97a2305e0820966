"""From an ONNX file to a Model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._graph.types import require
from .._graph.value import Value
from .._model.model import Input, Model, Node, adopted, in_order, require_size
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from ..errors import ValidationError
from ._functions import StandardFunctions
from ._messages import messages
from ._operators.microsoft.blocks import with_tables_in_bytes
from ._tensors import Folder, array_of_tensor, name_of_type
from ._types import DTYPES

if TYPE_CHECKING:
    import onnx

NEWEST_OPSET = 29  # the operators are written to its text
MAX_NODES, MAX_NESTING = 200_000, 64  # once the calls of functions are replaced by their bodies
_HINTS = ("consumed_inputs", "output_sequence")  # attributes of old opsets that change no result


def _parsed(model: Any, files: list[str]) -> tuple[onnx.ModelProto, str, Folder | None]:
    from google.protobuf.message import DecodeError  # after _messages, which says what to install

    if hasattr(model, "opset_import"):
        return model, model.graph.name, None
    try:
        if isinstance(model, (bytes, bytearray, memoryview)):
            return messages.ModelProto.FromString(bytes(model)), "", None
        if not isinstance(model, (str, os.PathLike)):
            raise TypeError(f"from_onnx takes a path, bytes or a ModelProto, not {type(model).__name__}")
        path = os.path.abspath(model)
        require(
            os.path.getsize(path) <= MAX_BYTES,
            "a file of over 2 GiB is not an ONNX model; keep its weights as external data",
        )
        with open(path, "rb") as file:
            contents = file.read()
        files.append(path)
        return (
            messages.ModelProto.FromString(contents),
            os.path.basename(path),
            Folder(
                os.path.dirname(path),
                [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))],
                files,
            ),
        )
    except DecodeError:
        raise ValidationError("it is not an ONNX model, or the file is cut short") from None


def _text(text: str | bytes) -> str:
    """protobuf gives a name that is not UTF-8 as bytes."""
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def _qualified(domain: str, name: str) -> str:
    return _text(name) if domain in ("", "ai.onnx") else f"{_text(domain)}.{_text(name)}"


def _versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if one.domain == "ai.onnx" else one.domain: one.version for one in imports}


def _declared(value: onnx.ValueInfoProto) -> Input:
    name = _text(value.name)
    if not value.type.HasField("tensor_type"):
        return Input(name, (value.type.WhichOneof("value") or "of no type").removesuffix("_type"), None)
    tensor = value.type.tensor_type
    dtype = name_of_type(tensor.elem_type)
    shape = tuple(
        one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else _text(one.dim_param) or "?"
        for one in tensor.shape.dim
    )
    require_size(
        f"the input {name!r}",
        [size for size in shape if isinstance(size, int)],
        DTYPES.get(tensor.elem_type, "u1"),
    )
    return Input(name, dtype, shape if tensor.HasField("shape") else None)


class _Scope(NamedTuple):
    """The graph itself, or one call of a function."""

    versions: Mapping[str, int]
    prefix: str = ""
    outer_names: Mapping[str, str] = {}  # of the function's inputs and outputs
    attributes: Mapping[str, Any] = {}  # the call's, over the function's defaults
    depth: int = 0

    def name(self, inner: str) -> str:
        return self.outer_names.get(inner, self.prefix + _text(inner)) if inner else ""


class _Reader:
    def __init__(self, whole: onnx.ModelProto, folder: Folder | None, custom: tuple[str, ...]) -> None:
        self._folder, self._custom, self._count = folder, custom, 0
        self._functions = {(one.domain, one.name, one.overload): one for one in whole.functions}
        self._standard = StandardFunctions(whole)

    def _attribute(self, proto: onnx.AttributeProto, scope: _Scope) -> Any:
        if proto.type == proto.GRAPH:
            return self._body(proto.g, scope)
        if proto.type == proto.TENSOR:
            return array_of_tensor(proto.t, self._folder)
        if proto.type == proto.SPARSE_TENSOR:
            return self._dense(proto.sparse_tensor)
        if proto.type == proto.STRINGS:
            return [_text(text) for text in proto.strings]
        if proto.type == proto.STRING:
            return _text(proto.s)
        if proto.type in (proto.INTS, proto.FLOATS):
            return list(proto.ints if proto.type == proto.INTS else proto.floats)
        return {proto.INT: proto.i, proto.FLOAT: proto.f}.get(proto.type)

    def weights(self, graph: onnx.GraphProto, scope: _Scope) -> dict[str, Value]:
        dense = {scope.name(one.name): array_of_tensor(one, self._folder) for one in graph.initializer}
        sparse = {scope.name(one.values.name): self._dense(one) for one in graph.sparse_initializer}
        return {name: adopted(array) for name, array in (dense | sparse).items()}

    def _body(self, graph: onnx.GraphProto, scope: _Scope) -> Model:
        weights, nodes = self.weights(graph, scope), list(self.nodes(graph.node, scope))
        inputs = [name for one in graph.input if (name := scope.name(one.name)) not in weights]
        outputs = tuple(scope.name(one.name) for one in graph.output)
        own = {"", *inputs, *weights, *(name for node in nodes for name in node.outputs)}
        read = dict.fromkeys([*(name for node in nodes for name in node.inputs), *outputs])
        captured = tuple(name for name in read if name not in own)
        ordered = in_order(nodes, [*inputs, *weights, *captured], outputs)
        declared = tuple(Input(name, "", None) for name in inputs)
        return Model("onnx", _text(graph.name), declared, outputs, ordered, weights, captured)

    def _dense(self, sparse: onnx.SparseTensorProto) -> Array:
        values, indices = (array_of_tensor(one, self._folder) for one in (sparse.values, sparse.indices))
        require_size(f"the tensor {sparse.values.name!r}", sparse.dims, values.dtype)
        array = np.zeros(sparse.dims, values.dtype)
        try:
            (array.reshape(-1) if indices.ndim == 1 else array)[tuple(np.atleast_2d(indices.T))] = values
        except (IndexError, ValueError) as error:
            raise ValidationError(f"the tensor {sparse.values.name!r} cannot be read: {error}") from None
        return array

    def _attributes(self, protos: Iterable[onnx.AttributeProto], scope: _Scope) -> dict[str, Any]:
        found = {}
        for proto in protos:
            if not proto.ref_attr_name:
                found[_text(proto.name)] = self._attribute(proto, scope)
            elif proto.ref_attr_name in scope.attributes:
                found[_text(proto.name)] = scope.attributes[proto.ref_attr_name]
        return found

    def nodes(self, protos: Iterable[onnx.NodeProto], scope: _Scope) -> Iterator[Node]:
        for proto in protos:
            self._count += 1
            require(self._count <= MAX_NODES, f"it has over {MAX_NODES:,} nodes, with those of its functions")
            op = _qualified(proto.domain, proto.op_type)
            outputs = tuple(map(scope.name, proto.output))
            while outputs and not outputs[-1]:
                outputs = outputs[:-1]
            node = Node(
                op,
                scope.versions.get("" if proto.domain == "ai.onnx" else proto.domain, 1),
                scope.prefix + _text(proto.name) if proto.name else next(filter(None, outputs), op),
                tuple(map(scope.name, proto.input)),
                outputs,
                self._attributes(proto.attribute, scope),
            )
            function = self._functions.get((proto.domain, proto.op_type, proto.overload))
            if function is None and op not in self._custom:
                node = _of_a_known_version(node, proto.domain)
                function = self._standard.body_of(node, proto)
            if function is None or op in self._custom:
                captured = dict.fromkeys(name for body in node.bodies.values() for name in body.captured)
                yield node._replace(inputs=(*node.inputs, *captured))
            else:
                yield from self._call(node, function, scope)

    def _call(self, node: Node, function: onnx.FunctionProto, outer: _Scope) -> Iterator[Node]:
        require(outer.depth < MAX_NESTING, f"its function {node.op} calls itself, or lies too deep in others")
        inputs = dict.fromkeys(function.input, "") | dict(zip(function.input, node.inputs, strict=False))
        outputs = {inner: name for inner, name in zip(function.output, node.outputs, strict=False) if name}
        scope = _Scope(
            {**outer.versions, **_versions(function.opset_import)},
            f"{node.name}/{self._count}/",
            outputs | inputs,
            self._attributes(function.attribute_proto, outer) | dict(node.attributes),
            outer.depth + 1,
        )
        yield from self.nodes(function.node, scope)
        for inner, name in zip(function.output, node.outputs, strict=False):
            if name and scope.name(inner) != name:  # an input that is given back, or an output given twice
                yield Node("Identity", 1, node.name, (scope.name(inner),), (name,), {})


def _of_a_known_version(node: Node, domain: str) -> Node:
    if domain in ("", "ai.onnx") and node.version < 7:
        return node._replace(
            attributes={key: one for key, one in node.attributes.items() if key not in _HINTS}
        )
    if domain in ("", "ai.onnx") and node.version > NEWEST_OPSET:
        import onnx

        known = onnx.defs.onnx_opset_version()
        require(
            node.version <= known,
            f"its opset is {node.version}, and the onnx package here knows up to {known}; upgrade that",
        )
        if (
            onnx.defs.has(node.op)
            and onnx.defs.get_schema(node.op, node.version).since_version > NEWEST_OPSET
        ):
            return node._replace(op=f"{node.op} of opset {node.version}")
    return node


def read(
    model: Any, files: list[str], outputs: tuple[str, ...] | None = None, custom: tuple[str, ...] = ()
) -> Model:
    whole, name, folder = _parsed(model, files)
    require(
        whole.ir_version and whole.HasField("graph"),
        "it is not an ONNX model, or the file is cut short: it has no graph",
    )
    require(whole.opset_import, "it names no opset, so the file may be cut short")
    graph, reader = whole.graph, _Reader(whole, folder, custom)
    scope = _Scope({"": NEWEST_OPSET} | _versions(whole.opset_import))
    weights, declared = reader.weights(graph, scope), [_declared(one) for one in graph.input]
    inputs = tuple(one for one in declared if one.name not in weights)
    # Before version 4 of the format, every weight had to be listed as an input.
    defaults = tuple(one for one in declared if one.name in weights and whole.ir_version >= 4)
    names = [one.name for one in inputs]
    outputs = tuple(_text(one.name) for one in graph.output) if outputs is None else outputs
    require(all(names) and len(set(names)) == len(names), "each of its inputs must have a name of its own")
    require(outputs and all(outputs), "it has no outputs, or one with no name")
    nodes = [with_tables_in_bytes(node, weights) for node in reader.nodes(graph.node, scope)]
    ordered = in_order(nodes, [*weights, *names], outputs)
    return Model("onnx", _text(name or graph.name), inputs, outputs, ordered, weights, defaults=defaults)
