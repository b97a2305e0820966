"""What the remedies of the recurrent layers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._rules.lstm import gates_of
from ..planner import Steps
from ..term import Term

# The rules' names for the tensors that LSTMLayer and QLSTMLayer take outside their LSTMParams.
GATE_TENSORS = tuple(
    f"{gate}_{role}" for role in ("weights", "recurrent", "bias") for gate in ("forget", "cell", "output")
)


def gates_in(steps: Steps) -> dict[str, Any]:
    """Each is a Gate of Terms."""
    return gates_of(steps.argument("params"), steps.tensors(*GATE_TENSORS))


def linear(steps: Steps, input: Term, weights: Term, bias: Term | None = None) -> Term:
    result = input.blank(shape=(weights.dim(1), input.dim(1)))
    steps.layer("FullyConnectedLayer", input, weights, bias, result)
    return result


def lstm_step(
    steps: Steps,
    gates: dict[str, Any],
    old: Term,
    clip: float,
    multiply: Callable[[Steps, Term, Term], Term],
    function: tuple[str, float, float],
) -> tuple[Term, list[Term]]:
    """The hidden state, and the input gate, the new cell, and the forget and output gates.

    All is in floats but x, the state and their weights, whose products are up to `multiply`.
    """
    input, state = steps.tensors("input", "state")

    def total(name: str, cell: Term) -> Term:
        gate = gates[name]
        result = multiply(steps, input, gate.weights) + multiply(steps, state, gate.recurrent)
        if gate.peephole:
            result += cell * gate.peephole
        if gate.norm:
            result = result.layer("MeanStdDevNormalizationLayer") * gate.norm
        return result.plus(gate.bias)

    forget = total("forget", old).activation("LOGISTIC")
    admit = total("input", old).activation("LOGISTIC") if "input" in gates else forget.linear(-1, 1)
    cell = clipped(forget * old + admit * total("cell", old).activation(*function), clip)
    emit = total("output", cell).activation("LOGISTIC")
    return emit * cell.activation(*function), [admit, cell, forget, emit]


def clipped(values: Term, bound: float) -> Term:
    """A bound of 0 is none."""
    return values.clamped(-bound, bound) if bound else values
