"""From a file to a checked model, whose weights are held apart from it."""

from __future__ import annotations

import math
import os
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper

from .._graph.constants import Constant, Held
from .._graph.types import Type, require
from .._graph.value import Value, constant_of
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from ..errors import ValidationError

OLDEST_OPSET = 9
STANDARD = ("", "ai.onnx")


class Model(NamedTuple):
    name: str
    proto: onnx.ModelProto  # with no initializers
    weights: dict[str, Value]
    opset: int


class Folder(NamedTuple):
    """A model hub's cache links both the model and its data to files in another folder."""

    given: str
    real: list[str]


def _is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([folder, path]) == folder


def adopted(array: Array) -> Value:
    """A constant that takes the array over, without a copy."""
    return constant_of(Held(Constant(array)), Type(array.shape, array.dtype.name))


def require_size(name: str, shape: Any, dtype: Any) -> None:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    require(min(shape, default=0) >= 0, f"{name} has a negative size, {tuple(shape)}")
    require(
        size <= MAX_BYTES,
        f"{name} would be {np.dtype(dtype)} {tuple(shape)}, {size} bytes; the limit is 2 GiB",
    )


def array_of_tensor(tensor: onnx.TensorProto, folder: Folder | None) -> Array:
    name = f"the tensor {tensor.name!r}"
    try:
        require_size(name, tensor.dims, helper.tensor_dtype_to_np_dtype(tensor.data_type))
        if not external_data_helper.uses_external_data(tensor):
            return numpy_helper.to_array(tensor)
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        if folder is None:
            raise ValidationError(
                f"{name} is in the external file {location!r}; pass the model's path, so that it is found"
            )
        path = os.path.normpath(os.path.join(folder.given, location))
        real = os.path.realpath(path)
        require(
            _is_inside(path, folder.given) and any(_is_inside(real, one) for one in folder.real),
            f"{name} is in {location!r}, outside the model's folder, which is not allowed",
        )
        require(os.path.exists(path), f"{name} is in the external file {path}, which is missing")
        own = onnx.TensorProto()
        own.CopyFrom(tensor)
        next(entry for entry in own.external_data if entry.key == "location").value = os.path.basename(real)
        return numpy_helper.to_array(own, os.path.dirname(real))
    except ValidationError:
        raise
    except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
        raise ValidationError(f"{name} cannot be read: {error}") from None


def _parsed(model: Any) -> tuple[onnx.ModelProto, str, Folder | None]:
    if isinstance(model, onnx.ModelProto):
        return model, model.graph.name, None
    try:
        if isinstance(model, (bytes, bytearray, memoryview)):
            return onnx.load_model_from_string(bytes(model)), "", None
        if not isinstance(model, (str, os.PathLike)):
            raise TypeError(f"from_onnx takes a path, bytes or a ModelProto, not {type(model).__name__}")
        path = os.path.abspath(model)
        require(
            os.path.getsize(path) <= MAX_BYTES,
            "a file of over 2 GiB is not an ONNX model; keep its weights as external data",
        )
        return (
            onnx.load(path, "protobuf", load_external_data=False),
            os.path.basename(path),
            Folder(
                os.path.dirname(path),
                [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))],
            ),
        )
    except DecodeError:
        raise ValidationError("it is not an ONNX model, or the file is cut short") from None


def read(model: Any) -> Model:
    whole, name, folder = _parsed(model)
    require(
        whole.ir_version and whole.HasField("graph"),
        "it is not an ONNX model, or the file is cut short: it has no graph",
    )
    opset = next((one.version for one in whole.opset_import if one.domain in STANDARD), None)
    require(whole.opset_import, "it names no opset, so the file may be cut short")
    newest = onnx.defs.onnx_opset_version()
    require(
        (opset or 0) <= newest,
        f"its opset is {opset}, and the onnx package here knows up to {newest}; upgrade that",
    )
    graph = whole.graph
    require(not graph.sparse_initializer, "it has sparse initializers, which are not supported")
    weights = {tensor.name: adopted(array_of_tensor(tensor, folder)) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if (
            node.op_type == "Constant"
            and len(node.output) == 1
            and [one.name for one in node.attribute] == ["value"]
        ):
            weights[node.output[0]] = adopted(array_of_tensor(node.attribute[0].t, folder))
        else:
            nodes.append(node)
    # The checker and the inliner copy the model, so they get one in which the weights are inputs.
    inputs = [one for one in graph.input if one.name not in weights]
    stand_ins = [helper.make_tensor_value_info(key, onnx.TensorProto.FLOAT, []) for key in weights]
    outputs = [helper.make_tensor_value_info(one.name, onnx.TensorProto.FLOAT, []) for one in graph.output]
    described = [helper.make_tensor_value_info(one.name, onnx.TensorProto.FLOAT, []) for one in inputs]
    light = helper.make_model(
        helper.make_graph(nodes, "model", described + stand_ins, outputs),
        opset_imports=whole.opset_import,
        functions=whole.functions,
    )
    if all(
        node.domain not in STANDARD or onnx.defs.has(node.op_type, opset or 0) for node in nodes
    ):  # or else it is refused by name
        try:
            onnx.checker.check_model(light)
        except onnx.checker.ValidationError as error:
            raise ValidationError(f"it is not a valid ONNX model: {str(error).splitlines()[0]}") from None
    light = inliner.inline_local_functions(light) if whole.functions else light
    del light.graph.input[:]
    light.graph.input.extend(inputs)
    return Model(name or graph.name, light, weights, opset or newest)
