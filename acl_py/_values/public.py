"""Classes under their public names."""

from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)
# The generated option structs, which are built on this folder and add themselves here.
STRUCTS: dict[str, Any] = {}


def public(kind: _Class) -> _Class:
    """Pickles then name it acl_py.NAME, wherever its code lives."""
    kind.__module__ = "acl_py"
    return kind
