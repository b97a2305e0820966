"""RNN, and LSTM in floating point."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._generated.options import ActivationLayerInfo, LSTMParams
from ..._values.build import IS_ARMHF
from ..._values.option import arguments_of
from ..products import LONGEST_FLOAT_SUM, ends_in_one_pair, whole_tiles
from ._cells import GATE_TENSORS, clipped, gates_in, linear, lstm_step
from ._vocabulary import *

_KEEPING_NAN = ("TANH", "LOGISTIC", "IDENTITY")
_BOTH = ("RNNLayer", "LSTMLayer")


def _rnn(
    x: Any, result: Any, function: str = "IDENTITY", kind: str = "F32", weight: float = 0, **fields: Any
) -> Problem:
    """Each unit gets the feature of its own index alone, or with `weight` the sum of all."""
    shape, units = np.shape(result), np.shape(result)[1]
    weights = np.full((units, np.shape(x)[1]), weight) if weight else np.eye(units, np.shape(x)[1])
    tensors = [
        given(one, kind, **fields) for one in (x, weights, *map(np.zeros, [(units, units), units, shape]))
    ]
    output = expect(result, kind, **fields)
    tensors[-1].expected = output.expected
    return Problem(*tensors, output, fused(function, 1, 1))


def _lstm(x: Any, cell: Any, state: Any, params: Any = None, clips: Any = (0, 0)) -> Problem:
    """The cell's gate gets x, the other gates are 1/2, and the old states are 0."""
    units = np.shape(x)[1]
    weights = [np.eye(units) * (index == 1) for index in range(6)]
    inputs = map(given, (x, *weights, *np.zeros((3, units)), *np.zeros((2, *np.shape(x)))))
    scratch = np.hstack([cell, *np.full((2, *np.shape(x)), 0.5)])
    return Problem(
        *inputs,
        *map(expect, (scratch, state, cell, state)),
        params or LSTMParams(),
        fused("IDENTITY", 1, 1),
        *clips,
    )


def _rnn_in_layers(steps: Steps, info: ActivationLayerInfo) -> None:
    input, weights, recurrent, bias, hidden, output = steps.tensors()
    steps.layer("GEMM", hidden, recurrent, None, carried := hidden.blank(), 1, 0)
    (linear(steps, input, weights, bias) + carried).layer("ActivationLayer", info, into=hidden).store(output)


def _lstm_in_layers(steps: Steps, info: ActivationLayerInfo, cell: Term, cell_clip: float) -> None:
    gates, params = gates_in(steps), arguments_of(steps.argument("params"))
    state, parts = lstm_step(steps, gates, cell, cell_clip, linear, (function_of(info), info.a(), info.b()))
    if projection := params.get("projection_weights"):
        state = clipped(
            linear(steps, state, projection, params["projection_bias"]), steps.argument("projection_clip")
        )
    steps.layer("ConcatenateLayer", parts[-len(gates) :], steps.argument("scratch"), 0)
    for source, name in ((parts[1], "new_cell"), (state, "new_state"), (state, "output")):
        source.store(steps.argument(name))


def _in_layers(steps: Steps, info: ActivationLayerInfo) -> None:
    if steps.family == "RNNLayer":
        return _rnn_in_layers(steps, info)
    _lstm_in_layers(steps, info, steps.argument("cell"), steps.argument("cell_clip"))


_IN_LAYERS = Detour("the step is made of other layers", _in_layers)


Defect(
    "rnn-soft-relu-f16",
    "RNNLayer and LSTMLayer overflow in SOFT_RELU in F16, between 11 and 12",
    with_f16(*_BOTH),
    applies=lambda input, info: input.is_f16 and function_of(info) == "SOFT_RELU",
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.full((2, 9), 11.5), np.full((2, 9), 11.5), "SOFT_RELU", "F16"),
    source="activation/generic/neon/impl.h: fp_neon_activation_impl",
)

Defect(
    "rnn-soft-relu",
    "RNNLayer and LSTMLayer overflow in SOFT_RELU from 88 up, and on CL have no kernel for SWISH",
    on_cl(*_BOTH),
    before_24_11(*_BOTH),
    applies=lambda info: function_of(info) in ("SOFT_RELU", "SWISH"),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn([[100], [100]], [[100], [100]], "SOFT_RELU"),
    source="activation_float_helpers.h: srelu_op",
)


def _normalizing() -> Problem:
    """The cell's gate gets 30000 + 1 and 30000 - 1."""
    norms = [given([used] * 2) for used in (0, 1, 0)]
    return _lstm(
        [[30001, 29999]],
        [[0.5, -0.5]],
        [[0.25, -0.25]],
        lambda place: LSTMParams().set_layer_normalization_params(None, *map(place, norms)),
    )


Precision(
    "lstm-variance",
    "LSTMLayer's normalization finds its variance in one pass, which loses its digits if a gate's mean "
    "is far above its spread",
    on_cpu_and_cl("LSTMLayer"),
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


Precision(
    "rnn-long-sum",
    "RNNLayer and LSTMLayer add their terms one by one in F32, so a long sum drifts",
    on_cpu(*_BOTH, needs=[AARCH64], hidden_by=F32_MMLA),
    applies=lambda steps, input: (
        input.is_f32 and max(terms for _, terms in _products(steps)) > LONGEST_FLOAT_SUM
    ),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.full((2, 16_384), 0.7), [[0.63 * 16_384]] * 2, weight=0.9),
)

Defect(
    "rnn-last-pair",
    "RNNLayer and LSTMLayer crash in F32 if the last block of a sum has two terms, as with 3,950",
    Where(*_BOTH, seen="24.11", needs=[F32_MMLA]),
    applies=lambda steps, input: (
        input.is_f32 and any(ends_in_one_pair(terms) for _, terms in _products(steps))
    ),
    remedy=_IN_LAYERS,
    reproducer=lambda: _rnn(np.ones((2, 3950)), [[3950]] * 2, weight=1),
    symptom=CRASH,
    source="sve_interleaved_fp32_mmla_8x3VL/generic.cpp: sve_interleaved_fp32_mmla_8x3VL",
)


def _may_lose_nan(steps: Steps, input: Term, info: ActivationLayerInfo) -> bool:
    """A product of several rows does so after its last whole tile, unless it is narrow."""
    clips = steps.argument("cell_clip") or steps.argument("projection_clip")
    if IS_ARMHF or input.is_f16 or clips or info.activation().name not in _KEEPING_NAN:
        return True
    return input.dim(1) > 1 and any(
        whole_tiles(columns, input.data_type) != columns and (columns > 12 or terms < 4)
        for columns, terms in _products(steps)
    )


def _check_finite(steps: Steps) -> None:
    for tensor in steps.tensors(
        "input", "weights", "recurrent", "bias", "hidden", "state", "cell", "params", *GATE_TENSORS
    ):
        check = functools.partial(
            steps.check_range, tensor, -LARGEST_F32, LARGEST_F32, "give it finite values"
        )
        if steps.roles.is_baked(tensor):  # only a branch's test can be made once
            steps.branch(tensor.within(LARGEST_F32), failed=check)
        else:
            check()


def _one_nan() -> Problem:
    x = np.zeros((40, 64))
    x[1] = np.nan
    if F32_MMLA.is_met():  # its products keep NaN
        return _rnn(x, x[:, :33] + np.log(2), "SOFT_RELU")
    return _rnn(x, x[:, :33], "TANH")


Limit(
    "rnn-nan",
    "RNNLayer and LSTMLayer turn NaN into a number, in the last columns of a product and in some activations",
    on_cpu(*_BOTH),
    applies=_may_lose_nan,
    remedy=Detour("values that are not finite are refused", _check_finite, refuses=True),
    reproducer=_one_nan,
)

Limit(
    "rnn-input-form",
    "RNNLayer refuses a batch of 1, and looks for rows and columns through the input's layout",
    on_cpu_and_cl("RNNLayer"),
    applies=lambda input: input.used_rank < 2 or input.layout is not NCHW,
    remedy=viewing(
        "the input is described as NCHW, with two dimensions",
        lambda tensor: tensor.view(layout=NCHW, keep_rank=2),
        "input",
    ),
    reproducer=lambda: _rnn([[1, 2]], [[1, 2]], layout=NHWC),
    symptom=REFUSED,
)

Defect(
    "lstm-cell-clip",
    "LSTMLayer swaps the bounds of the cell's clipping, so every value becomes the lower one",
    before_24_11("LSTMLayer", backends="NE CL"),
    applies=lambda cell_clip: cell_clip,
    remedy=_IN_LAYERS,
    reproducer=lambda: _lstm([[1, 8]], [[0.5, 2]], [[0.25, 1]], clips=(2, 0)),
    source="NELSTMLayer.cpp: configure",
    usual=True,
)


def _clip_afterwards(steps: Steps, new_state: Term, output: Term, projection_clip: float) -> None:
    steps.native(projection_clip=0.0, output=(unclipped := output.blank()))
    unclipped.clamped(-projection_clip, projection_clip, new_state).store(output)


def _projecting(weights: Data) -> Callable[..., LSTMParams]:
    return lambda place: LSTMParams().set_projection_params(place(weights), None)


Defect(
    "lstm-projection-clip",
    "LSTMLayer swaps the bounds of the projection's clipping, so every output is the lower one",
    on_cpu_and_cl("LSTMLayer"),
    applies=lambda params, projection_clip: projection_clip and params.has_projection(),
    remedy=Detour("an activation clips the output", _clip_afterwards),
    reproducer=lambda: _lstm([[1, 8]], [[0.5, 4]], [[0.25, 1]], _projecting(given(np.eye(2))), (0, 1)),
    source="NELSTMLayer.cpp: configure",
    usual=True,
)

Defect(
    "lstm-manager",
    "LSTMLayer hangs or crashes with a memory manager",
    before_24_11("LSTMLayer", backends="NE CL"),
    applies=lambda steps: steps.is_managed,
    remedy=UNMANAGED,
    reproducer=lambda: Setup([_lstm([[1, 8]], [[0.5, 4]], [[0.25, 2]])], managed=True),
    symptom=CRASH,
    source="erratum COMPMID-7011",
    usual=True,
)
