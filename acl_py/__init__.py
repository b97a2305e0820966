"""The Arm Compute Library (ACL), from Python. Names are ACL's own, and each loads when it is first used."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

from . import _providers, _stored
from .errors import AclError as AclError
from .errors import StateError as StateError
from .errors import UnavailableError as UnavailableError
from .errors import ValidationError as ValidationError
from .errors import WorkerError as WorkerError

if _build := os.environ.get("ACL_PY_BUILD"):  # a checkout holds several builds side by side
    __path__.insert(0, _build)

_stored.register()
_providers.MODULES.update(
    {
        "exporter": "acl_py._export",
        "recorded operators": "acl_py._model.recorded",
        "onnx reader": "acl_py.onnx._reading",
        "onnx operators": "acl_py.onnx._operators",
        "tflite reader": "acl_py.tflite._reading",
        "tflite operators": "acl_py.tflite._operators",
    }
)

if TYPE_CHECKING:
    from ._generated.public import *  # noqa: F403
else:

    def __getattr__(name):
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'acl_py' has no attribute {name!r}")
        globals()[name] = value = importlib.import_module("._names", __name__).load(name)
        return value

    def __dir__():
        return importlib.import_module("._names", __name__).public_names()
