"""RNN, and LSTM in floating point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine.operand import Operand
from ..._generated.enums import ActivationFunction, ConvertPolicy, DataLayout, DataType, RoundingPolicy
from ..._generated.options import ActivationLayerInfo, LSTMParams
from ..._rules.lstm import Gate
from ..._values.option import arguments_of
from ..detours import activated
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..record import F16, Detour, Fault, Setup, Symptom, Where
from ._cells import ALL, clipped, gates_in


def _info(name: str) -> ActivationLayerInfo:
    return ActivationLayerInfo(ActivationFunction[name], 1, 1)


def _rnn(x: Any, result: Any, function: str = "IDENTITY", kind: str = "F32", **fields: Any) -> Problem:
    """One unit for each feature, which gets that feature alone."""
    units = np.shape(x)[1]
    weights, recurrent, bias = np.eye(units), np.zeros((units, units)), np.zeros(units)
    tensors = [holding(one, kind, **fields) for one in (x, weights, recurrent, bias, np.zeros_like(x))]
    output = wanted(result, kind, **fields)
    tensors[-1].expected = output.expected
    return Problem(*tensors, output, _info(function))


def _lstm(
    x: Any,
    cell: Any,
    state: Any,
    params: Any = None,
    clips: Any = (0, 0),
    function: str = "IDENTITY",
    kind: str = "F32",
) -> Problem:
    """The cell's gate gets x, the other gates are 1/2, and the old states are 0."""
    units = np.shape(x)[1]
    weights = [np.eye(units) * (index == 1) for index in range(6)]
    inputs = [
        holding(one, kind) for one in (x, *weights, *np.zeros((3, units)), *np.zeros((2, *np.shape(x))))
    ]
    scratch = np.hstack([cell, *np.full((2, *np.shape(x)), 0.5)])
    outputs = [wanted(one, kind) for one in (scratch, state, cell, state)]
    return Problem(*inputs, *outputs, params or LSTMParams(), _info(function), *clips)


def _joined(steps: Steps, family: str, first: Operand, second: Operand, *options: Any) -> Operand:
    result = steps.temporary(first)
    steps.layer(family, first, second, result, *options)
    return result


def _sum(steps: Steps, first: Operand, second: Operand) -> Operand:
    return _joined(steps, "ArithmeticAddition", first, second, ConvertPolicy.SATURATE)


def _product(steps: Steps, first: Operand, second: Operand) -> Operand:
    return _joined(
        steps, "PixelWiseMultiplication", first, second, 1, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO
    )


def _linear(steps: Steps, input: Operand, weights: Operand, bias: Operand | None) -> Operand:
    result = steps.temporary(input, shape=(weights.dim(1), input.dim(1)))
    steps.layer("FullyConnectedLayer", input, weights, bias, result)
    return result


def _rnn_in_layers(steps: Steps) -> None:
    input, weights, recurrent, bias, hidden, output, info = map(
        steps.argument, ("input", "weights", "recurrent", "bias", "hidden", "output", "info")
    )
    carried = steps.temporary(hidden)
    steps.layer("GEMM", hidden, recurrent, None, carried, 1, 0)
    steps.layer("ActivationLayer", _sum(steps, _linear(steps, input, weights, bias), carried), hidden, info)
    steps.layer("Copy", hidden, output)


def _gate_total(steps: Steps, gate: Gate, cell: Operand) -> Operand:
    total = _sum(
        steps,
        _linear(steps, steps.argument("input"), gate.weights, None),
        _linear(steps, steps.argument("state"), gate.recurrent, None),
    )
    if gate.peephole:
        total = _sum(steps, total, _product(steps, cell, gate.peephole))
    if gate.norm:
        normalized = steps.temporary(total)
        steps.layer("MeanStdDevNormalizationLayer", total, normalized)
        total = _product(steps, normalized, gate.norm)
    return _sum(steps, total, gate.bias)


def _lstm_in_layers(steps: Steps) -> None:
    gates, given, info = gates_in(steps), arguments_of(steps.argument("params")), steps.argument("info")

    def opened(name: str, cell: Operand) -> Operand:
        return activated(steps, _gate_total(steps, gates[name], cell), "LOGISTIC")

    def squashed(values: Operand) -> Operand:
        return activated(steps, values, info.activation().name, info.a(), info.b())

    old = steps.argument("cell")
    forget = opened("forget", old)
    admit = opened("input", old) if "input" in gates else activated(steps, forget, "LINEAR", -1, 1)
    added = _product(steps, admit, squashed(_gate_total(steps, gates["cell"], old)))
    cell = clipped(steps, _sum(steps, _product(steps, forget, old), added), steps.argument("cell_clip"))
    emit = opened("output", cell)
    state = _product(steps, emit, squashed(cell))
    if projection := given.get("projection_weights"):
        state = _linear(steps, state, projection, given["projection_bias"])
        state = clipped(steps, state, steps.argument("projection_clip"))
    steps.layer("ConcatenateLayer", [admit, cell, forget, emit][-len(gates) :], steps.argument("scratch"), 0)
    for source, name in ((cell, "new_cell"), (state, "new_state"), (state, "output")):
        steps.layer("Copy", source, steps.argument(name))


def _in_layers(steps: Steps) -> None:
    (_rnn_in_layers if steps.family == "RNNLayer" else _lstm_in_layers)(steps)


_IN_LAYERS = Detour("the step is made of other layers", _in_layers, refuses=True)


def _is_soft_relu(info: ActivationLayerInfo) -> bool:
    return info.activation() is ActivationFunction.SOFT_RELU


Fault(
    "rnn-soft-relu",
    "RNNLayer and LSTMLayer overflow in SOFT_RELU, from 88 up",
    Where("RNNLayer", "LSTMLayer", seen="20.08", fixed="24.11"),
    applies=_is_soft_relu,
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn([[100], [100]], [[100], [100]], "SOFT_RELU"),
)
Fault(
    "rnn-soft-relu-f16",
    "RNNLayer and LSTMLayer overflow in SOFT_RELU in F16, from 11 up",
    Where("RNNLayer", "LSTMLayer", seen="24.11 52.3.0", needs=[F16]),
    applies=lambda input, info: input.data_type is DataType.F16 and _is_soft_relu(info),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.full((2, 9), 11.5), np.full((2, 9), 11.5), "SOFT_RELU", "F16"),
)
Fault(
    "rnn-soft-relu-cl",
    "CLRNNLayer and CLLSTMLayer overflow in SOFT_RELU",
    Where("RNNLayer", "LSTMLayer", seen="24.11", backends="CL"),
    applies=_is_soft_relu,
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn([[100], [100]], [[100], [100]], "SOFT_RELU"),
)
Fault(
    "rnn-input-form",
    "RNNLayer refuses a batch of 1, and looks for rows and columns through the input's layout",
    Where("RNNLayer", seen=ALL, backends="NE CL"),
    applies=lambda input: input.used_rank < 2 or input.layout is not DataLayout.NCHW,
    remedy=Detour(
        "the input is described as NCHW, with two dimensions",
        lambda steps, input: steps.native(input=input.view(layout=DataLayout.NCHW, keep_rank=2)),
    ),
    reproducer=lambda: _rnn([[1, 2]], [[1, 2]], layout=DataLayout.NHWC),
    symptom=Symptom.REFUSED,
)
Fault(
    "lstm-cell-clip",
    "LSTMLayer swaps the bounds of the cell's clipping, so every value becomes the lower one",
    Where("LSTMLayer", seen="20.08", fixed="24.11", backends="NE CL"),
    applies=lambda cell_clip: cell_clip,
    remedy=_IN_LAYERS,
    reproducer=lambda: _lstm([[1, 8]], [[0.5, 2]], [[0.25, 1]], clips=(2, 0)),
)


def _clip_afterwards(steps: Steps, new_state: Operand, output: Operand, projection_clip: float) -> None:
    unclipped = steps.temporary(output)
    steps.native(projection_clip=0.0, output=unclipped)
    clipped(steps, unclipped, projection_clip, into=new_state)
    steps.layer("Copy", new_state, output)


def _projecting(weights: Data) -> Callable[..., LSTMParams]:
    return lambda place: LSTMParams().set_projection_params(place(weights), None)


Fault(
    "lstm-projection-clip",
    "LSTMLayer swaps the bounds of the projection's clipping, so every output is the lower one",
    Where("LSTMLayer", seen=ALL, backends="NE CL"),
    applies=lambda params, projection_clip: projection_clip and params.has_projection(),
    remedy=Detour("an activation clips the output", _clip_afterwards),
    reproducer=lambda: _lstm([[1, 8]], [[0.5, 4]], [[0.25, 1]], _projecting(holding(np.eye(2))), (0, 1)),
)
Fault(
    "lstm-manager",
    "LSTMLayer hangs or crashes with a memory manager",
    Where("LSTMLayer", seen="20.08", fixed="24.11", backends="NE CL"),
    applies=lambda steps: steps.is_managed,
    remedy=Detour("it keeps its own memory", lambda steps: steps.roles.unmanaged()),
    reproducer=lambda: Setup([_lstm([[1, 8]], [[0.5, 4]], [[0.25, 2]])], managed=True),
)
