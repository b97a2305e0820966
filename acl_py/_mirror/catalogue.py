"""The generated classes, by name and by family."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from .._generated.index import HOMES, LAYERS
from .._rules.families import class_name
from .._values.signature import NativeClass


def class_named(name: str) -> Any:
    return getattr(importlib.import_module(f"acl_py.{HOMES[name]}"), name)


def native_of(layer: Any) -> NativeClass:
    """What ACL's header says of a generated class."""
    native: NativeClass = layer.__native__
    return native


@functools.cache
def find(backend: str, family: str) -> NativeClass | None:
    host = backend in ("NE", "CPP")  # these two work on the same tensors
    names = (class_name(backend, family), *[f"NE{family}", f"CPP{family}"] * host)
    return next((native_of(class_named(name)) for name in names if name in LAYERS), None)
