"""The bodies by which ONNX itself defines operators, for those that have no function here."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._graph.types import require
from .._model.model import Node
from ._operators import OPERATORS

if TYPE_CHECKING:
    import onnx

_DOMAINS = ("", "ai.onnx", "ai.onnx.preview")
_TRAINING = ("Bernoulli", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
_SMALL = 64  # elements of a weight whose values may set a shape


def _described(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    from onnx import helper

    yield from (*graph.output, *graph.value_info, *graph.input)
    for tensor in graph.initializer:
        yield helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _described(attribute.g)


class StandardFunctions:
    """The whole onnx package is slow to import, so that waits for a node that needs it."""

    def __init__(self, whole: onnx.ModelProto) -> None:
        self._whole = whole

    @functools.cached_property
    def _types(self) -> dict[str, bytes]:
        """Of the model's values, as far as ONNX can infer them. Some bodies depend on them."""
        from onnx import helper, shape_inference

        whole, graph = self._whole, self._whole.graph
        small, inputs = [], {one.name: one for one in graph.input}
        for tensor in graph.initializer:
            if math.prod(tensor.dims) <= _SMALL and tensor.data_location != tensor.EXTERNAL:
                small.append(tensor)
            else:
                inputs[tensor.name] = helper.make_tensor_value_info(
                    tensor.name, tensor.data_type, tensor.dims
                )
        light = helper.make_model(
            helper.make_graph(
                graph.node, "", [*inputs.values()], graph.output, small, None, graph.value_info
            ),
            opset_imports=whole.opset_import,
            functions=whole.functions,
        )
        inferred = shape_inference.infer_shapes(light).graph
        return {
            one.name: one.type.SerializeToString() for one in _described(inferred) if one.HasField("type")
        }

    def body_of(self, node: Node, proto: onnx.NodeProto) -> onnx.FunctionProto | None:
        if proto.domain not in _DOMAINS or node.op in _TRAINING or OPERATORS.find(node):
            return None
        import onnx

        domain = "" if proto.domain == "ai.onnx" else proto.domain
        try:
            schema: Any = onnx.defs.get_schema(proto.op_type, node.version, domain)
        except (onnx.defs.SchemaError, TypeError):  # the second for a name or a version that is nonsense
            return None
        versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
        if not versions:
            return None
        for name in node.attributes:
            require(name in schema.attributes, f"{node.op} at {node.name} has no attribute {name}")
        version = max((one for one in versions if one <= node.version), default=min(versions))
        try:
            if schema.function_opset_versions:
                text = schema.get_function_with_opset_version(version)
            else:
                types = [self._types.get(name, b"") for name in node.inputs]
                text = schema.get_context_dependent_function_with_opset_version(
                    version, _resolved(node, proto).SerializeToString(), types
                )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError):
            text = b""
        require(text, f"ONNX cannot define {node.op} at {node.name} for its attributes and the types it has")
        function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
        for name, attribute in schema.attributes.items():
            if attribute.default_value.type:
                function.attribute_proto.append(attribute.default_value)
                function.attribute_proto[-1].name = name
        return function


def _resolved(node: Node, proto: onnx.NodeProto) -> onnx.NodeProto:
    """With values for the attributes that refer to those of a function's call."""
    from onnx import helper

    copy = helper.make_node(proto.op_type, proto.input, proto.output, domain=proto.domain)
    for attribute in proto.attribute:
        if not attribute.ref_attr_name:
            copy.attribute.append(attribute)
        elif attribute.name in node.attributes:
            copy.attribute.append(helper.make_attribute(attribute.name, node.attributes[attribute.name]))
    return copy
