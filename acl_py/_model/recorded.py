"""The operators of a tape, on which a function's later stages are noted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..ops._recording import replay
from .operators import Operators
from .xp import Data

OPERATORS = Operators()
OPERATORS.register("op")(replay)
OPERATORS.register("op between stages", staged=True)(replay)


@OPERATORS.register("model")
def inlined(*inputs: Data, body: Callable[..., Any]) -> Any:
    return body(*inputs)
