"""Classes under their public names."""

from typing import Any, NoReturn, TypeVar

_Class = TypeVar("_Class", bound=type)
# The generated option structs, which are built on this folder and add themselves here.
STRUCTS: dict[str, Any] = {}


def public(kind: _Class) -> _Class:
    """Pickles then name it acl_py.NAME, wherever its code lives."""
    kind.__module__ = "acl_py"
    return kind


class Uncopyable:
    """For a class whose copy would share its state, or lose it."""

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; make another and set it up")
