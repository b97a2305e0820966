"""What the remedies of the recurrent layers share."""

from __future__ import annotations

from ..._engine.operand import Operand
from ..._rules.lstm import Gate, gates_of
from ..detours import activated
from ..planner import Steps

ALL = "20.08 24.11 52.3.0"
# The rules' names for the tensors that LSTMLayer and QLSTMLayer take outside their LSTMParams.
GATE_TENSORS = tuple(
    f"{gate}_{role}" for role in ("weights", "recurrent", "bias") for gate in ("forget", "cell", "output")
)


def gates_in(steps: Steps) -> dict[str, Gate]:
    return gates_of(steps.argument("params"), [steps.argument(name) for name in GATE_TENSORS])


def clipped(steps: Steps, values: Operand, bound: float, into: Operand | None = None) -> Operand:
    """A bound of 0 is none."""
    return activated(steps, values, "LU_BOUNDED_RELU", bound, -bound, into) if bound else values
