"""The table that the operators add themselves to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from ..._graph.types import require
from ..._model.operators import Operators

_T = TypeVar("_T")
OPERATORS = Operators()
operator = OPERATORS.register


def chosen(attribute: str, given: str, choices: Mapping[str, _T]) -> _T:
    require(given in choices, f"{attribute} must be one of {', '.join(choices)}, not {given!r}")
    return choices[given]
