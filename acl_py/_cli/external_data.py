"""The files in which an ONNX model keeps its tensors."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message


def _locations(message: Any) -> Iterator[str]:
    """Of initializers, attributes, subgraphs and functions alike."""
    if isinstance(message, onnx.TensorProto):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _locations(part)


def files_beside(model: Path) -> set[Path]:
    try:
        proto = onnx.load(model, "protobuf", load_external_data=False)
    except DecodeError:
        return set()
    return {model.parent / location for location in _locations(proto) if isinstance(location, str)}
