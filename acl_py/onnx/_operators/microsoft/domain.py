"""What the operators of this domain share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ...._graph.types import require
from ....ops import Value
from ..table import operator

_Function = TypeVar("_Function", bound=Callable[..., Any])
DOMAIN = "com.microsoft"


def microsoft(name: str, **traits: Any) -> Callable[[_Function], _Function]:
    return operator(f"{DOMAIN}.{name}", **traits)


def refuse(**given: Value | int | None) -> None:
    """Inputs that must be absent, and attributes that must be off."""
    names = [name for name, one in given.items() if isinstance(one, Value) or one]
    require(not names, f"acl_py lacks its {', '.join(names)}")


def needed(name: str, given: Any) -> Any:
    """An input that follows optional ones, and so has a default, but is not optional."""
    require(given is not None, f"needs its input {name}")
    return given


def plus(x: Value, bias: Value | None) -> Value:
    return x if bias is None else x + bias
