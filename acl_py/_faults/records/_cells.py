"""What the remedies of the recurrent layers share."""

from __future__ import annotations

from collections.abc import Callable

from ..._engine.operand import Operand
from ..._rules.lstm import Gate, gates_of
from ..detours import activated
from ..planner import Steps
from ._composing import added, multiplied

# The rules' names for the tensors that LSTMLayer and QLSTMLayer take outside their LSTMParams.
GATE_TENSORS = tuple(
    f"{gate}_{role}" for role in ("weights", "recurrent", "bias") for gate in ("forget", "cell", "output")
)


def gates_in(steps: Steps) -> dict[str, Gate]:
    return gates_of(steps.argument("params"), [steps.argument(name) for name in GATE_TENSORS])


def linear(steps: Steps, input: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
    result = steps.temporary(input, shape=(weights.dim(1), input.dim(1)))
    steps.layer("FullyConnectedLayer", input, weights, bias, result)
    return result


def lstm_step(
    steps: Steps,
    gates: dict[str, Gate],
    old: Operand,
    clip: float,
    multiply: Callable[[Steps, Operand, Operand], Operand],
    function: tuple[str, float, float],
) -> tuple[Operand, list[Operand]]:
    """The hidden state, and the input gate, the new cell, and the forget and output gates.

    All is in floats but x, the state and their weights, whose products are up to `multiply`.
    """

    def total(gate: Gate, cell: Operand) -> Operand:
        pairs = (steps.argument("input"), gate.weights), (steps.argument("state"), gate.recurrent)
        result = added(steps, *[multiply(steps, *pair) for pair in pairs])
        if gate.peephole:
            result = added(steps, result, multiplied(steps, cell, gate.peephole))
        if gate.norm:
            normalized = steps.temporary(result)
            steps.layer("MeanStdDevNormalizationLayer", result, normalized)
            result = multiplied(steps, normalized, gate.norm)
        return added(steps, result, gate.bias)

    def opened(name: str, cell: Operand) -> Operand:
        return activated(steps, total(gates[name], cell), "LOGISTIC")

    forget = opened("forget", old)
    admit = opened("input", old) if "input" in gates else activated(steps, forget, "LINEAR", -1, 1)
    news = multiplied(steps, admit, activated(steps, total(gates["cell"], old), *function))
    cell = clipped(steps, added(steps, multiplied(steps, forget, old), news), clip)
    emit = opened("output", cell)
    return multiplied(steps, emit, activated(steps, cell, *function)), [admit, cell, forget, emit]


def clipped(steps: Steps, values: Operand, bound: float, into: Operand | None = None) -> Operand:
    """A bound of 0 is none."""
    return activated(steps, values, "LU_BOUNDED_RELU", bound, -bound, into) if bound else values
