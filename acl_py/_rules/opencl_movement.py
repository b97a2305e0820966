"""Where CL's pooling, padding and detection layers need more than the shared rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._engine.operand import Operand
from .._values.dimensions import MAX_RANK
from . import rule
from .call import Call

if TYPE_CHECKING:
    pass


@rule("PadLayer", backend="CL")
def pad(call: Call, input: Operand, output: Operand, padding: tuple[tuple[int, int], ...]) -> None:
    """ACL refuses to pad an axis that it has dropped as a trailing 1."""
    input.keep_rank = max((axis + 1 for axis, pair in enumerate(padding[:MAX_RANK]) if any(pair)), default=0)
    call.follow_shared_rule()
