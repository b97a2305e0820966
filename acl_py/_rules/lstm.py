"""One step of an LSTM, in floating point and in ACL's two quantized forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._engine.operand import Operand
from .._generated.enums import ActivationFunction, ConvertPolicy, DataType
from .._generated.options import ActivationLayerInfo, LSTMParams
from .._values.option import arguments_of, map_tensors
from .._values.scalars import QuantizationInfo
from . import rule
from ._common import floats
from .call import Call
from .conversion import dequantized
from .gemm_lowp import stage_info
from .recurrent import check_cell_activation

_GATES = ("input", "forget", "cell", "output")
_UNIT_RANGE = QuantizationInfo(1 / 128, 128)
_CELL_RANGE = QuantizationInfo(16 / 32768, 0)
_FRACTION_BITS = 8


class _Gate(NamedTuple):
    weights: Operand
    recurrent: Operand
    bias: Operand
    peephole: Operand | None = None
    norm: Operand | None = None


def _tensors(params: LSTMParams) -> dict[str, Any]:
    return arguments_of(params)


def _gates(call: Call, params: LSTMParams, tensors: Sequence[Operand]) -> list[_Gate]:
    """`tensors` are configure's own three weights, three recurrent weights and three biases."""
    given = _tensors(params)

    def take(name: str, needed: bool) -> Any:
        call.require(not needed or given.get(name), "params", f"lacks {name}")
        call.require(
            needed or not given.get(name), "params", f"has {name}, which nothing would use; pass None"
        )
        return given.get(name)

    coupled, peephole, norm = params.has_cifg_opt(), params.has_peephole_opt(), params.use_layer_norm()
    input_gate = [
        take(name, not coupled)
        for name in ("input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias")
    ]
    gates = []
    for name, (weights, recurrent, bias) in zip(
        _GATES, [input_gate, *(tensors[index::3] for index in range(3))], strict=True
    ):
        exists = weights is not None
        peep = take(f"cell_to_{name}_weights", exists and peephole and name != "cell")
        gates += [
            _Gate(weights, recurrent, bias, peep, take(f"{name}_layer_norm_weights", exists and norm))
        ] * exists
    take("projection_weights", params.has_projection())
    return gates


def _check_shapes(
    call: Call, input: Operand, state: Operand, cell: Operand, gates: Sequence[_Gate], params: LSTMParams
) -> None:
    call.max_rank(2, input)
    given, units = _tensors(params), gates[-1].weights.dim(1)
    outputs = given["projection_weights"].dim(1) if params.has_projection() else units
    for gate in gates:
        call.shape(gate.weights, (input.dim(0), units))
        call.shape(gate.recurrent, (outputs, units))
        for vector in (gate.bias, gate.peephole, gate.norm):
            call.shape(vector, (units,))
    call.shape(given.get("projection_weights"), (units, outputs))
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
    gates = _gates(call, params, (*weights, forget_bias, cell_bias, output_bias))
    projection = [_tensors(params).get(name) for name in ("projection_weights", "projection_bias")]
    call.types(input, *floats(call))
    call.same_type(input, state, cell, *projection, *(tensor for gate in gates for tensor in gate))
    _check_shapes(call, input, state, cell, gates, params)
    check_cell_activation(call, input, info)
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
    is_old = call.version < (22, 0)
    if is_old:
        call.roles.unmanaged()  # configure would never return
    # ACL swaps the bounds of the projection's clipping, and used to swap those of the cell's.
    call.native(cell_clip=-cell_clip if is_old else cell_clip, projection_clip=-projection_clip)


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
        _Gate(input_weights, input_recurrent, input_bias),
        _Gate(forget_weights, forget_recurrent, forget_bias),
        _Gate(cell_weights, cell_recurrent, cell_bias),
        _Gate(output_weights, output_recurrent, output_bias),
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
    # ACL joins the weights as (recurrent, input) but the values as (input, state). So it gets the two pieces
    # of a row that is already joined in the order of the weights.
    features, units, batch = input.dim(0), state.dim(0), input.dim(1)
    joined = call.temporary(input, shape=(units + features, batch))
    call.layer("ConcatenateLayer", [state.view(layout=input.layout), input], joined, 0)
    call.native(
        input=joined.part((features, batch), (0, 0)), state=joined.part((units, batch), (features, 0))
    )


def _scaled(call: Call, values: Operand, factor: float) -> Operand:
    result = call.temporary(values)
    call.layer("ActivationLayer", values, result, ActivationLayerInfo(ActivationFunction.LINEAR, factor, 0))
    return result


def _real(call: Call, operand: Operand) -> Operand:
    return call.temporary(operand, data_type=DataType.F32, quantization=QuantizationInfo())


def _dequantize(call: Call, operand: Operand, bias_scale: float | None) -> Operand:
    if bias_scale is None:
        return dequantized(call, operand)
    real = _real(call, operand)
    call.layer("Cast", operand, real, ConvertPolicy.SATURATE)
    return _scaled(call, real, bias_scale)


def _quantize_to_16_bits(call: Call, real: Operand, output: Operand) -> None:
    """QuantizationLayer has no QSYMM16, but an output stage rounds and saturates as well."""
    fixed = call.temporary(real, data_type=DataType.S32)
    steps = _scaled(call, real, 2**_FRACTION_BITS / output.quantization.uniform().scale)
    call.layer("Cast", steps, fixed, ConvertPolicy.SATURATE)
    call.layer(
        "GEMMLowpOutputStage", fixed, None, output, stage_info(multiplier=2**30, shift=_FRACTION_BITS - 1)
    )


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
    """ACL's own is wrong for nearly all arguments (docs/layers/recurrent.md), so its float LSTM does the
    work.
    """
    weights = (
        forget_weights,
        cell_weights,
        output_weights,
        forget_recurrent,
        cell_recurrent,
        output_recurrent,
    )
    tensors = (*weights, forget_bias, cell_bias, output_bias)
    gates, given = _gates(call, params, tensors), _tensors(params)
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

    def scale(operand: Operand) -> float:
        return operand.quantization.uniform().scale

    bias_scales = {
        gate.bias: scale(gate.norm) / 1024 if gate.norm else scale(input) * scale(gate.weights)
        for gate in gates
    }
    if projection and projection_bias:
        bias_scales[projection_bias] = scale(projection) * params.hidden_state_scale()
    *inputs, real_params = map_tensors(
        (input, *tensors, state, cell, params),
        "",
        lambda one, _: _dequantize(call, one, bias_scales.get(one)),
    )
    real_state, real_cell = _real(call, state), _real(call, cell)
    tanh = ActivationLayerInfo(ActivationFunction.TANH, 1, 1)
    results = (call.temporary(), real_state, real_cell, call.temporary())
    call.layer(
        "LSTMLayer", *inputs, *results, real_params, tanh, params.cell_clip(), params.projection_clip()
    )
    _quantize_to_16_bits(call, real_cell, new_cell)
    # With no projection, the hidden state is the output, as it is stored.
    hidden = QuantizationInfo(params.hidden_state_scale(), params.hidden_state_zero())
    for target in (new_state, output):
        call.layer(
            "QuantizationLayer", real_state, target if projection else target.view(quantization=hidden)
        )
