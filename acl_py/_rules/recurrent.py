"""The plain recurrent layer. Each run is one step in time."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.options import ActivationLayerInfo
from . import rule
from ._common import check_activation, floats
from .call import Call


def check_cell_activation(call: Call, info: ActivationLayerInfo) -> None:
    call.require(info.enabled(), "info", "is disabled; pass a function such as TANH with a=1, b=1")
    check_activation(call, "info", info)


@rule("RNNLayer")
def rnn(
    call: Call,
    input: Operand,
    weights: Operand,
    recurrent: Operand,
    bias: Operand,
    hidden: Operand,
    output: Operand,
    info: ActivationLayerInfo,
) -> None:
    call.types(input, *floats(call))
    call.same_type(input, weights, recurrent, bias, hidden)
    call.max_rank(2, input)
    check_cell_activation(call, info)
    units = weights.dim(1)
    call.shape(weights, (input.dim(0), units))
    call.shape(recurrent, (units, units))
    call.shape(bias, (units,))
    call.shape(hidden, (units, input.dim(1)))
    call.output(output, hidden.shape, like=input)
    call.roles.updates(hidden)
    call.roles.bakes(weights, recurrent)
