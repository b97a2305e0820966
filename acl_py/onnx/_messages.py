"""The onnx package's protobuf classes, without the rest of it, which is very slow to import."""

from __future__ import annotations

import importlib.machinery
import importlib.util
from typing import Any

from ..errors import UnavailableError


def _load() -> Any:
    package = importlib.util.find_spec("onnx")
    folders = package and package.submodule_search_locations
    found = folders and importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", folders)
    if not found or found.loader is None:
        raise UnavailableError("reading an ONNX model needs the onnx package: pip install onnx")
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


messages = _load()
