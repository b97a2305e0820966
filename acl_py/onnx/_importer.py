"""Traces a model with acl_py.ops, for each set of input shapes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .._graph.constants import copied
from .._graph.graph import Graph
from .._graph.trace import Trace
from .._graph.types import Type, require
from .._graph.value import Origin, Value, array_of, coming_from, constant_of, held_by
from .._pipeline.source import Example, Source
from .._pipeline.variants import placeholder
from .._values.data_types import Array
from ..errors import UnavailableError, ValidationError
from . import _operators  # noqa: F401  (they register themselves)
from ._evaluation import can_evaluate, evaluate
from ._node import OPERATORS, Node
from ._reading import OLDEST_OPSET, STANDARD, Model, adopted, read, require_size

# ONNX defines these by other operators, and they are traced so.
EXPANDED = ("Attention", "RotaryEmbedding")
# Only the shapes of their inputs matter.
MEASURING = ("Shape", "Size")
MAX_COMPUTED_BYTES = 4 << 30
_EDGE_TYPES = ("bool", "float16", "float32", "int16", "int32", "int64", "int8", "uint16", "uint32", "uint8")
_SHOWN_NODES = 5


def supported_operators() -> list[str]:
    return sorted({*OPERATORS, *EXPANDED, *MEASURING, "Constant"})


def source_of(model: Any) -> tuple[str, Source, list[Example] | None]:
    try:
        source = Importer(read(model))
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


def _declared(value: onnx.ValueInfoProto) -> tuple[str, tuple[Any, ...] | None]:
    """The type, and the shape with text for each symbolic size."""
    require(value.type.HasField("tensor_type"), f"the input {value.name!r} is not a tensor")
    tensor = value.type.tensor_type
    require(
        tensor.elem_type in helper.get_all_tensor_dtypes(),
        f"the input {value.name!r} has no type that ONNX knows",
    )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    require(dtype in _EDGE_TYPES, f"the input {value.name!r} is {dtype}, in which ACL does not compute")
    shape = tuple(
        one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else one.dim_param or "?"
        for one in tensor.shape.dim
    )
    require_size(f"the input {value.name!r}", [size for size in shape if isinstance(size, int)], dtype)
    return dtype, shape if tensor.HasField("shape") else None


class Importer(Source):
    def __init__(self, model: Model) -> None:
        self.model = model
        graph = model.proto.graph
        self.outputs = [one.name for one in graph.output]
        self.producers = {
            name: node
            for proto in graph.node
            for node in [Node(proto, model.opset)]
            for name in proto.output
            if name
        }
        self._data, self._control = data, control = self._needed()
        needed = data | control
        self.nodes = [
            node
            for node in dict.fromkeys(self.producers.values())
            if not needed.isdisjoint(node.proto.output)
        ]
        self._refuse_unsupported()
        declared = [_declared(one) for one in graph.input]
        self.shapes = [shape for _, shape in declared]
        names = [one.name for one in graph.input]
        scales = {node.proto.input[at] for node in self.nodes for at in self._positions(node, "scales")}
        super().__init__(
            names,
            [dtype for dtype, _ in declared],
            {at for at, name in enumerate(names) if name in control or name in scales},
        )
        self._lasting = dict(model.weights)  # with the constants that follow from them alone

    @staticmethod
    def _positions(node: Node, role: str) -> list[int]:
        found = getattr(OPERATORS.get(node.op_type), role, ())
        return [at for at in found if at < len(node.proto.input)]

    def _needed(self) -> tuple[set[str], set[str]]:
        """The values that are computed on each run, and those that must be known to build it."""
        data, control = set(self.outputs), set[str]()
        for node in reversed(dict.fromkeys(self.producers.values())):
            inputs, known = node.proto.input, self._positions(node, "known")
            is_data, is_control = (not names.isdisjoint(node.proto.output) for names in (data, control))
            if node.op_type in MEASURING:
                data.update(inputs if is_data or is_control else ())
                continue
            if is_data:
                data.update(name for at, name in enumerate(inputs) if at not in known)
            control.update(inputs if is_control else [inputs[at] for at in known] if is_data else ())
        return data - {""}, control - {""}

    def _refuse_unsupported(self) -> None:
        constants, missing = {"", *self.model.weights}, dict[str, list[str]]()
        for node in self.nodes:
            domain = node.proto.domain
            is_traced = not self._data.isdisjoint(node.proto.output) and not constants.issuperset(
                node.proto.input
            )
            if not is_traced or node.op_type in MEASURING:
                is_supported = can_evaluate(node)
                constants.update(
                    node.proto.output
                    if node.op_type in MEASURING or constants.issuperset(node.proto.input)
                    else ()
                )
            else:
                is_supported = (
                    domain in STANDARD and node.op_type in (*OPERATORS, *EXPANDED) and can_evaluate(node)
                )
            if not is_supported:
                missing.setdefault(
                    node.op_type if domain in STANDARD else f"{domain}.{node.op_type}", []
                ).append(node.name)
        lines = [
            f"\n  {name}: {', '.join(nodes[:_SHOWN_NODES])}"
            + f" and {len(nodes) - _SHOWN_NODES} more" * (len(nodes) > _SHOWN_NODES)
            for name, nodes in sorted(missing.items())
        ]
        require(
            not missing,
            f"it needs {len(missing)} operator(s) that acl_py lacks, in these nodes:{''.join(lines)}",
        )
        for node in self.nodes if self.model.opset < OLDEST_OPSET else ():
            then, later = (onnx.defs.get_schema(node.op_type, one) for one in (node.opset, OLDEST_OPSET))
            require(
                then.since_version == later.since_version,
                f"its opset is {node.opset}, and {node.op_type} is read as of {OLDEST_OPSET}; "
                "use onnx.version_converter",
            )

    def graph(self, examples: Sequence[Example]) -> Graph:
        for name, (_, kind), dtype, shape in zip(
            self.inputs, examples, self.dtypes, self.shapes, strict=True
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
        given = dict(zip(self.inputs, examples, strict=True))
        known = {self.inputs[at]: _constant(examples[at][0]) for at in self.fixed}
        types = {name: kind for name, (_, kind) in given.items() if kind.size and name in self._data}
        trace = Trace()

        def model(*inputs: Value) -> dict[str, Value]:
            empty = {name: _constant(array) for name, (array, kind) in given.items() if not kind.size}
            values = {**self._lasting, **empty, **dict(zip(types, inputs, strict=True))}
            _Walk(values, known, self._lasting, trace).run(self.nodes, self._data, self._control)
            return {name: values[name] for name in self.outputs}

        return trace.graph(model, types, self.model.name)


def _constant(array: Array) -> Value:
    is_plain = array.dtype.kind in "biuf" and array.size
    return (
        constant_of(copied(array), Type(array.shape, array.dtype.name)) if is_plain else adopted(array.copy())
    )


def names_of(node: Node) -> dict[str, str]:
    """The names that intermediates gives to a node's outputs -> their own."""
    return {
        f"{node.name}:{at}" if at else node.name: name for at, name in enumerate(node.proto.output) if name
    }


class _Walk:
    """`values` are constants or traced.

    `known` has the constants beside those traced ones that set a shape.
    """

    def __init__(
        self,
        values: dict[str, Value],
        known: dict[str, Value],
        lasting: dict[str, Value],
        trace: Trace | None,
    ) -> None:
        self._values, self._known, self._lasting, self._trace = values, known, lasting, trace
        self._computed_bytes = 0

    def run(self, nodes: Iterable[Node], data: set[str], control: set[str]) -> None:
        """With no trace, the nodes are the body of a function, and all are traced."""
        for node in nodes:
            if self._lasting.keys() >= set(filter(None, node.proto.output)):
                continue
            if self._trace is None:
                self._visit(node, True, False)
                continue
            try:
                with coming_from(Origin(node.op_type, node.name)):
                    self._visit(
                        node,
                        not data.isdisjoint(node.proto.output),
                        not control.isdisjoint(node.proto.output),
                    )
            except (ValidationError, UnavailableError, TypeError, LookupError, ValueError) as error:
                given = ", ".join(
                    str(self._values[name].type) for name in node.proto.input if name in self._values
                )
                kind = UnavailableError if isinstance(error, UnavailableError) else ValidationError
                raise kind(f"{node.op_type} at {node.name}: {error}. It was given {given}") from None
            for title, name in names_of(node).items():
                if name in self._values and not held_by(self._values[name]):
                    self._trace.name(title, self._values[name])

    def _array(self, name: str) -> Array | None:
        value = self._values.get(name)
        value = value if held_by(value) else self._known.get(name)
        return None if value is None else array_of(value)

    def _is_constant(self, names: list[str]) -> bool:
        """An empty tensor has no data for ACL, so beside one the inputs that set axes count as constants."""
        values = [self._values.get(name) for name in names if name not in self._known]
        return all(map(held_by, values)) and (
            len(values) == len(names) or any(x is not None and not x.size for x in values)
        )

    def _visit(self, node: Node, is_data: bool, is_control: bool) -> None:
        names = [name for name in node.proto.input if name]
        if node.op_type in MEASURING:
            shape = np.array(self._values[names[0]].shape, np.int64)
            measure = shape.prod() if node.op_type == "Size" else shape[node.get("start") : node.get("end")]
            self._values[node.proto.output[0]] = _constant(np.asarray(measure))
        elif not self._is_constant(names):
            if is_control:
                self._known.update(self._evaluated(node, names, _constant))
            if is_data:
                self._values.update(self._traced(node))
        elif node.op_type == "Identity" or (
            node.op_type == "DequantizeLinear"
            and self._values[names[0]].type.dtype in ("int8", "uint8", "int32")
            and not is_control
        ):
            self._values.update(self._traced(node))  # int8 weights stay as they are
        else:
            lasts = self._trace is not None and self._lasting.keys() >= set(names)
            results = self._evaluated(node, names, adopted if lasts else _constant)
            self._values.update(results)
            self._lasting.update(results if lasts else {})

    def _evaluated(self, node: Node, names: list[str], keep: Any) -> dict[str, Value]:
        arrays = evaluate(node, {name: array for name in names if (array := self._array(name)) is not None})
        self._computed_bytes += sum(array.nbytes for array in arrays)
        require(
            self._computed_bytes <= MAX_COMPUTED_BYTES,
            "the model's computed constants would pass the limit of 4 GiB",
        )
        return {name: keep(array) for name, array in zip(node.proto.output, arrays, strict=False) if name}

    def _traced(self, node: Node) -> dict[str, Value]:
        if node.op_type in EXPANDED:
            return self._expanded(node)
        require(node.op_type in OPERATORS, f"needs the operator {node.op_type}, which acl_py lacks")
        function, known, scales = OPERATORS[node.op_type]
        inputs: list[Any] = []
        for at, name in enumerate(node.proto.input):
            array = self._array(name) if at in known or at in scales else None
            inputs.append(self._values[name] if name and array is None else array)
            require(
                at not in known or not isinstance(inputs[-1], Value), f"its input {name!r} must be a constant"
            )
            is_empty = isinstance(inputs[-1], Value) and not inputs[-1].size
            require(
                not is_empty or node.op_type in ("Concat", "Identity"),
                f"its input {name!r} is empty, and ACL has no empty tensors",
            )
        results = function(node, *inputs)
        results = results if isinstance(results, (list, tuple)) else [results]
        require(
            not any(node.proto.output[len(results) :]),
            f"gives {len(results)} output(s) here, not {len(node.proto.output)}",
        )
        return {
            name: one if isinstance(one, Value) else _constant(one)
            for name, one in zip(node.proto.output, results, strict=False)
            if name
        }

    def _expanded(self, node: Node) -> dict[str, Value]:
        def described(name: str) -> bytes:
            kind = self._values[name].type
            tensor = helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(np.dtype(kind.dtype)), kind.shape
            )
            return bytes(tensor.SerializeToString())

        schema, body = onnx.defs.get_schema(node.op_type, node.opset), onnx.FunctionProto()
        types = [described(name) if name else b"" for name in node.proto.input]
        body.ParseFromString(schema.get_context_dependent_function(node.proto.SerializeToString(), types))  # type: ignore[attr-defined]
        require(body.node, "ONNX cannot define it for these attributes")
        values = {
            inner: self._values[outer]
            for inner, outer in zip(body.input, node.proto.input, strict=False)
            if outer
        }
        _Walk(values, {}, {}, None).run([Node(one, node.opset) for one in body.node], set(), set())
        return {
            outer: values[inner]
            for inner, outer in zip(body.output, node.proto.output, strict=False)
            if outer
        }
