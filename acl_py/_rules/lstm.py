"""One step of an LSTM, in floating point and in ACL's two quantized forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import ActivationLayerInfo, LSTMParams
from .._values.option import arguments_of
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import floats
from .call import Call
from .recurrent import check_cell_activation

_GATES = ("input", "forget", "cell", "output")
_INPUT_GATE = ("input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias")
_UNIT_RANGE = QuantizationInfo(1 / 128, 128)
_CELL_RANGE = QuantizationInfo(16 / 32768, 0)


class Gate(NamedTuple):
    weights: Operand
    recurrent: Operand
    bias: Operand
    peephole: Operand | None = None
    norm: Operand | None = None


def gates_of(params: LSTMParams, tensors: Sequence[Operand]) -> dict[str, Gate]:
    """`tensors` are configure's own three weights, three recurrent weights and three biases."""
    given = arguments_of(params)
    groups = [[given.get(name) for name in _INPUT_GATE], *(tensors[index::3] for index in range(3))]
    return {
        name: Gate(
            weights,
            recurrent,
            bias,
            given.get(f"cell_to_{name}_weights"),
            given.get(f"{name}_layer_norm_weights"),
        )
        for name, (weights, recurrent, bias) in zip(_GATES, groups, strict=True)
        if weights and recurrent and bias
    }


def _checked_gates(call: Call, params: LSTMParams, tensors: Sequence[Operand]) -> list[Gate]:
    needed = dict.fromkeys(_INPUT_GATE, not params.has_cifg_opt())
    for gate in _GATES:
        exists = gate != "input" or not params.has_cifg_opt()
        needed[f"cell_to_{gate}_weights"] = exists and params.has_peephole_opt() and gate != "cell"
        needed[f"{gate}_layer_norm_weights"] = exists and params.use_layer_norm()
    needed["projection_weights"] = params.has_projection()
    given = arguments_of(params)
    for name, is_needed in needed.items():
        call.require(not is_needed or given.get(name), "params", f"lacks {name}")
        call.require(
            is_needed or not given.get(name), "params", f"has {name}, which nothing would use; pass None"
        )
    return list(gates_of(params, tensors).values())


def _check_shapes(
    call: Call, input: Operand, state: Operand, cell: Operand, gates: Sequence[Gate], params: LSTMParams
) -> None:
    call.max_rank(2, input)
    given, units = arguments_of(params), gates[-1].weights.dim(1)
    projection = given.get("projection_weights")
    outputs = projection.dim(1) if projection else units
    for gate in gates:
        call.shape(gate.weights, (input.dim(0), units))
        call.shape(gate.recurrent, (outputs, units))
        for vector in (gate.bias, gate.peephole, gate.norm):
            call.shape(vector, (units,))
    call.shape(projection, (units, outputs))
    call.shape(given.get("projection_bias"), (outputs,))
    call.shape(state, (outputs, input.dim(1)))
    call.shape(cell, (units, input.dim(1)))


@rule("LSTMLayer")
def lstm(
    call: Call,
    input: Operand,
    forget_weights: Operand,
    cell_weights: Operand,
    output_weights: Operand,
    forget_recurrent: Operand,
    cell_recurrent: Operand,
    output_recurrent: Operand,
    forget_bias: Operand,
    cell_bias: Operand,
    output_bias: Operand,
    state: Operand,
    cell: Operand,
    scratch: Operand,
    new_state: Operand,
    new_cell: Operand,
    output: Operand,
    params: LSTMParams,
    info: ActivationLayerInfo,
    cell_clip: float,
    projection_clip: float,
) -> None:
    weights = (
        forget_weights,
        cell_weights,
        output_weights,
        forget_recurrent,
        cell_recurrent,
        output_recurrent,
    )
    gates = _checked_gates(call, params, (*weights, forget_bias, cell_bias, output_bias))
    projection = [arguments_of(params).get(name) for name in ("projection_weights", "projection_bias")]
    call.types(input, *floats(call))
    call.same_type(input, state, cell, *projection, *(tensor for gate in gates for tensor in gate))
    _check_shapes(call, input, state, cell, gates, params)
    check_cell_activation(call, info)
    for name, clip, ignored in (
        ("cell_clip", cell_clip, params.cell_clip()),
        ("projection_clip", projection_clip, params.projection_clip()),
    ):
        call.require(clip >= 0, name, "must be above 0, or 0 for no clipping")
        call.require(
            not ignored or clip, name, f"is 0, but lstm_params has a {name}, which only QLSTMLayer reads"
        )
    call.output(scratch, (len(gates) * cell.dim(0), *cell.shape[1:]), like=input)
    call.output(new_cell, cell.shape, like=input)
    call.output(new_state, state.shape, like=input)
    call.output(output, state.shape, like=input)
    call.roles.bakes(projection[0], *(matrix for gate in gates for matrix in (gate.weights, gate.recurrent)))


@rule("LSTMLayerQuantized")
def lstm_quantized(
    call: Call,
    input: Operand,
    input_weights: Operand,
    forget_weights: Operand,
    cell_weights: Operand,
    output_weights: Operand,
    input_recurrent: Operand,
    forget_recurrent: Operand,
    cell_recurrent: Operand,
    output_recurrent: Operand,
    input_bias: Operand,
    forget_bias: Operand,
    cell_bias: Operand,
    output_bias: Operand,
    cell: Operand,
    state: Operand,
    new_cell: Operand,
    new_state: Operand,
) -> None:
    gates = [
        Gate(input_weights, input_recurrent, input_bias),
        Gate(forget_weights, forget_recurrent, forget_bias),
        Gate(cell_weights, cell_recurrent, cell_bias),
        Gate(output_weights, output_recurrent, output_bias),
    ]

    def check(operand: Operand, data_type: DataType, quantization: QuantizationInfo) -> None:
        call.types(operand, data_type)
        call.require(operand.quantization == quantization, operand, f"must have {quantization!r}")

    check(input, DataType.QASYMM8, _UNIT_RANGE)
    check(state, DataType.QASYMM8, _UNIT_RANGE)
    check(cell, DataType.QSYMM16, _CELL_RANGE)
    for gate in gates:
        check(gate.weights, DataType.QASYMM8, input_weights.quantization)
        check(gate.recurrent, DataType.QASYMM8, input_weights.quantization)
        call.types(gate.bias, DataType.S32)
        call.roles.bakes(*gate)
    _check_shapes(call, input, state, cell, gates, LSTMParams())
    call.output(new_cell, cell.shape, like=cell, quantization=_CELL_RANGE)
    call.output(new_state, state.shape, like=state, quantization=_UNIT_RANGE)


@rule("QLSTMLayer")
def qlstm(
    call: Call,
    input: Operand,
    forget_weights: Operand,
    cell_weights: Operand,
    output_weights: Operand,
    forget_recurrent: Operand,
    cell_recurrent: Operand,
    output_recurrent: Operand,
    forget_bias: Operand,
    cell_bias: Operand,
    output_bias: Operand,
    cell: Operand,
    state: Operand,
    new_cell: Operand,
    new_state: Operand,
    output: Operand,
    params: LSTMParams,
) -> None:
    weights = (
        forget_weights,
        cell_weights,
        output_weights,
        forget_recurrent,
        cell_recurrent,
        output_recurrent,
    )
    tensors = (*weights, forget_bias, cell_bias, output_bias)
    gates, given = _checked_gates(call, params, tensors), arguments_of(params)
    projection, projection_bias = given.get("projection_weights"), given.get("projection_bias")
    call.types(input, DataType.QASYMM8_SIGNED)
    call.same_type(input, state)
    for operand in (cell, *(vector for gate in gates for vector in (gate.peephole, gate.norm))):
        call.types(operand, DataType.QSYMM16)
    for operand in (projection, *(matrix for gate in gates for matrix in (gate.weights, gate.recurrent))):
        call.types(operand, DataType.QSYMM8, DataType.QASYMM8_SIGNED)
    for operand in (projection_bias, *(gate.bias for gate in gates)):
        call.types(operand, DataType.S32)
    _check_shapes(call, input, state, cell, gates, params)
    call.require(
        0 < params.hidden_state_scale() < 1e9, "params", "needs set_hidden_state_params with a scale above 0"
    )
    call.require(
        -128 <= params.hidden_state_zero() < 128, "params", "needs a hidden_state_zero from -128 to 127"
    )
    call.require(params.cell_clip() >= 0 <= params.projection_clip(), "params", "must have no clip below 0")
    call.output(new_cell, cell.shape, like=cell, quantization=cell.quantization)
    call.output(new_state, state.shape, like=state, quantization=state.quantization)
    call.output(output, state.shape, like=state, quantization=state.quantization)
    call.roles.bakes(projection, *(matrix for gate in gates for matrix in (gate.weights, gate.recurrent)))
