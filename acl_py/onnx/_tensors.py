"""ONNX's tensors as arrays."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._graph.types import require
from .._model.model import require_size
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from ..errors import ValidationError
from ._messages import messages
from ._types import DTYPES

if TYPE_CHECKING:
    import onnx

# Where a tensor that is not raw bytes has its numbers. The other types have them in int32_data.
_FIELDS = {
    "float32": "float_data", "float64": "double_data", "int64": "int64_data", "uint32": "uint64_data",
    "uint64": "uint64_data",
}  # fmt: skip


class Folder(NamedTuple):
    """A model hub's cache links both the model and its data to files in another folder."""

    given: str
    real: list[str]
    files: list[str]  # those that have been read


def _is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([folder, path]) == folder


def name_of_type(number: int) -> str:
    names = {value: name.lower() for name, value in messages.TensorProto.DataType.items()}
    return DTYPES.get(number) or names.get(number, "of no type that ONNX knows")


def array_of_tensor(tensor: onnx.TensorProto, folder: Folder | None) -> Array:
    name = f"the tensor {tensor.name!r}"
    require_size(name, tensor.dims, DTYPES.get(tensor.data_type, np.uint8))
    contents: bytes | None
    try:
        if tensor.data_location == tensor.EXTERNAL:
            contents = _external(name, {entry.key: entry.value for entry in tensor.external_data}, folder)
        else:
            contents = tensor.raw_data if tensor.HasField("raw_data") else None
        if tensor.data_type not in DTYPES:
            return _of_a_rare_type(tensor, contents)
        dtype, shape = np.dtype(DTYPES[tensor.data_type]), tuple(tensor.dims)
        if contents is not None:
            return np.frombuffer(contents, dtype).reshape(shape)
        if dtype == np.float16:  # its bits are in the field of the integers
            return np.array(tensor.int32_data).astype(np.uint16).view(dtype).reshape(shape)
        return np.array(getattr(tensor, _FIELDS.get(dtype.name, "int32_data"))).astype(dtype).reshape(shape)
    except ValidationError:
        raise
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise ValidationError(f"{name} cannot be read: {error}") from None


def _of_a_rare_type(tensor: onnx.TensorProto, contents: bytes | None) -> Array:
    """Such as bfloat16 or int4, which NumPy lacks."""
    from onnx import TensorProto, numpy_helper

    whole = TensorProto.FromString(tensor.SerializeToString())
    if contents is not None:
        whole.raw_data, whole.data_location = contents, TensorProto.DEFAULT
    return numpy_helper.to_array(whole)


def _external(name: str, entries: dict[str, str], folder: Folder | None) -> bytes:
    location = entries.get("location", "")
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
    require(os.path.isfile(path), f"{name} is in the external file {path}, which is missing")
    offset = int(entries.get("offset", 0))
    left = os.path.getsize(real) - offset
    length = int(entries.get("length", left))
    if not 0 <= length <= min(left, MAX_BYTES):
        raise ValueError(f"{path} does not have its {length} bytes")
    if real not in folder.files:
        folder.files.append(real)
    with open(real, "rb") as file:
        file.seek(offset)
        return file.read(length)
