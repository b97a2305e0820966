"""Nodes whose inputs are all constants. The onnx package works them out."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from .._values.data_types import Array
from ..errors import ValidationError
from ._node import Node
from ._reading import require_size

# What these give is no larger than what they take.
_NEVER_GROW = ("Cast", "Constant", "Floor", "Neg", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_SMALL = 64  # elements of an input that may hold a shape


def can_evaluate(node: Node) -> bool:
    has_graphs = any(one.type in (one.GRAPH, one.GRAPHS) for one in node.proto.attribute)
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
    return onnx.defs.has(node.op_type, node.opset, node.proto.domain) and not (
        has_graphs or is_random or "Sequence" in node.op_type
    )


def _check_sizes(node: Node, inputs: dict[str, Array]) -> None:
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    }
    data = {name: numpy_helper.from_array(array) for name, array in inputs.items() if array.size <= _SMALL}
    schema = onnx.defs.get_schema(node.op_type, node.opset, node.proto.domain)
    for name, kind in shape_inference.infer_node_outputs(schema, node.proto, types, data).items():
        tensor = kind.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
        require_size(f"the constant {name!r}", [one.dim_value for one in tensor.shape.dim], dtype)


def evaluate(node: Node, inputs: dict[str, Array]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none of it

    # Given a node alone, the evaluator would take the newest opset.
    outputs = [onnx.ValueInfoProto(name=name) for name in node.proto.output if name]
    graph = helper.make_graph([node.proto], "", [onnx.ValueInfoProto(name=name) for name in inputs], outputs)
    try:
        if node.op_type not in _NEVER_GROW:
            _check_sizes(node, inputs)
        with np.errstate(all="ignore"):
            results = iter(ReferenceEvaluator(graph, {"": node.opset, "ai.onnx.ml": 1}).run(None, inputs))
        return [np.asarray(next(results) if name else ()) for name in node.proto.output]
    except (ValidationError, MemoryError):
        raise
    except Exception as error:  # the evaluator raises whatever NumPy does
        raise ValidationError(f"its constant inputs cannot be worked out: {error}") from None
