"""RNN, and LSTM in floating point."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine.operand import Operand, operands_in
from ..._generated.enums import ActivationFunction, DataLayout, DataType
from ..._generated.options import ActivationLayerInfo, LSTMParams
from ..._values.build import IS_ARMHF
from ..._values.data_types import LARGEST_F32
from ..._values.option import arguments_of
from ..planner import Steps
from ..problem import Data, Problem, holding, wanted
from ..products import LONGEST_FLOAT_SUM, ends_in_one_pair, test_within, whole_tiles
from ..record import AARCH64, ALL, F16, F32_MMLA, Detour, Fault, Setup, Symptom, Where
from ._cells import GATE_TENSORS, clipped, gates_in, linear, lstm_step
from ._composing import added

_KEEPING_NAN = ("TANH", "LOGISTIC", "IDENTITY")


def _info(name: str) -> ActivationLayerInfo:
    return ActivationLayerInfo(ActivationFunction[name], 1, 1)


def _rnn(
    x: Any,
    result: Any,
    function: str = "IDENTITY",
    kind: str = "F32",
    weight: float | None = None,
    **fields: Any,
) -> Problem:
    """Each unit gets the feature of its own index alone, or with `weight` the sum of all."""
    shape, units = np.shape(result), np.shape(result)[1]
    weights = np.eye(units, np.shape(x)[1]) if weight is None else np.full((units, np.shape(x)[1]), weight)
    zeros = map(np.zeros, [(units, units), units, shape])
    tensors = [holding(one, kind, **fields) for one in (x, weights, *zeros)]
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


def _rnn_in_layers(steps: Steps) -> None:
    input, weights, recurrent, bias, hidden, output, info = map(
        steps.argument, ("input", "weights", "recurrent", "bias", "hidden", "output", "info")
    )
    carried = steps.temporary(hidden)
    steps.layer("GEMM", hidden, recurrent, None, carried, 1, 0)
    steps.layer("ActivationLayer", added(steps, linear(steps, input, weights, bias), carried), hidden, info)
    steps.layer("Copy", hidden, output)


def _lstm_in_layers(steps: Steps) -> None:
    gates, given, info = gates_in(steps), arguments_of(steps.argument("params")), steps.argument("info")
    function = info.activation().name, info.a(), info.b()
    state, parts = lstm_step(
        steps, gates, steps.argument("cell"), steps.argument("cell_clip"), linear, function
    )
    if projection := given.get("projection_weights"):
        state = linear(steps, state, projection, given["projection_bias"])
        state = clipped(steps, state, steps.argument("projection_clip"))
    steps.layer("ConcatenateLayer", parts[-len(gates) :], steps.argument("scratch"), 0)
    for source, name in ((parts[1], "new_cell"), (state, "new_state"), (state, "output")):
        steps.layer("Copy", source, steps.argument(name))


def _in_layers(steps: Steps) -> None:
    (_rnn_in_layers if steps.family == "RNNLayer" else _lstm_in_layers)(steps)


_IN_LAYERS = Detour("the step is made of other layers", _in_layers)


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
    "rnn-activation-cl",
    "CLRNNLayer and CLLSTMLayer overflow in SOFT_RELU, and have no kernel for SWISH",
    Where("RNNLayer", "LSTMLayer", seen="24.11", backends="CL"),
    applies=lambda info: info.activation().name in ("SOFT_RELU", "SWISH"),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn([[100], [100]], [[100], [100]], "SOFT_RELU"),
)


def _normalizing() -> Problem:
    """The cell's gate gets 30000 + 1 and 30000 - 1."""
    norms = [holding([used] * 2) for used in (0, 1, 0)]
    return _lstm(
        [[30001, 29999]],
        [[0.5, -0.5]],
        [[0.25, -0.25]],
        lambda place: LSTMParams().set_layer_normalization_params(None, *map(place, norms)),
    )


Fault(
    "lstm-variance",
    "LSTMLayer's normalization finds a variance that is noise, if a gate's mean is far above its spread",
    Where("LSTMLayer", seen=ALL, backends="NE CL"),
    applies=lambda params: params.use_layer_norm(),
    remedy=_IN_LAYERS,
    reproducer=_normalizing,
)


def _products(steps: Steps) -> list[tuple[int, int]]:
    """The columns and the terms of each product in the layer."""
    features = steps.argument("input").dim(0)
    if steps.family == "RNNLayer":
        units = steps.argument("hidden").dim(0)
        return [(units, features), (units, units)]
    units, outputs = (steps.argument(name).dim(0) for name in ("cell", "state"))
    return [(units, features), (units, outputs), (units, features + outputs), (outputs, units)]


Fault(
    "rnn-long-sum",
    "RNNLayer and LSTMLayer add their terms one by one in F32, so a long sum drifts",
    Where("RNNLayer", "LSTMLayer", seen=ALL, needs=[AARCH64], hidden_by=F32_MMLA),
    applies=lambda steps, input: (
        input.data_type is DataType.F32 and max(terms for _, terms in _products(steps)) > LONGEST_FLOAT_SUM
    ),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.full((2, 16_384), 0.7), [[0.63 * 16_384]] * 2, weight=0.9),
)

Fault(
    "rnn-last-pair",
    "RNNLayer and LSTMLayer crash in F32 if the last block of a sum has two terms, as with 3,950",
    Where("RNNLayer", "LSTMLayer", seen="24.11", needs=[F32_MMLA]),
    applies=lambda steps, input: (
        input.data_type is DataType.F32 and any(ends_in_one_pair(terms) for _, terms in _products(steps))
    ),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.ones((2, 3950)), [[3950]] * 2, weight=1),
)


def _may_lose_nan(steps: Steps, input: Operand, info: ActivationLayerInfo) -> bool:
    """A product of several rows does so after its last whole tile, unless it is narrow."""
    clips = steps.argument("cell_clip") or steps.argument("projection_clip")
    if IS_ARMHF or input.data_type is DataType.F16 or clips or info.activation().name not in _KEEPING_NAN:
        return True
    return input.dim(1) > 1 and any(
        whole_tiles(columns, input.data_type) != columns and (columns > 12 or terms < 4)
        for columns, terms in _products(steps)
    )


def _check_finite(steps: Steps) -> None:
    names = ("input", "weights", "recurrent", "bias", "hidden", "state", "cell", "params", *GATE_TENSORS)
    for operand in operands_in(tuple(map(steps.argument, names))):
        # Only a test can be made once, as that of baked weights is.
        is_baked = steps.roles.is_baked(operand)
        with (
            steps.when(test_within(steps, operand, LARGEST_F32), False)
            if is_baked
            else contextlib.nullcontext()
        ):
            steps.check_range(operand, -LARGEST_F32, LARGEST_F32, "give it finite values")


def _one_nan() -> Problem:
    x = np.zeros((40, 64))
    x[1] = np.nan
    if F32_MMLA.is_met():  # its products keep NaN
        return _rnn(x, x[:, :33] + np.log(2), "SOFT_RELU")
    return _rnn(x, x[:, :33], "TANH")


Fault(
    "rnn-nan",
    "RNNLayer and LSTMLayer turn NaN into a number, in the last columns of a product and in some activations",
    Where("RNNLayer", "LSTMLayer", seen=ALL),
    applies=_may_lose_nan,
    remedy=Detour("values that are not finite are refused", _check_finite, refuses=True),
    reproducer=_one_nan,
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
