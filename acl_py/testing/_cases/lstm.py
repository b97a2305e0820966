"""One step of an LSTM, in floating point and in ACL's two quantized forms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._faults.problem import Data, Problem, expect
from ..._generated.enums import DataType
from ..._generated.options import LSTMParams
from ..._values.data_types import Array
from ..._values.scalars import QuantizationInfo
from .._draw import Draw
from . import case
from ._common import FLOATS, activation, sigmoid
from .recurrent import expect_after_sums, feature_count, features_of, weights_of

_FEATURES = ("plain", "cifg", "peephole", "projection", "norm", "clip", "any")
_Make = Callable[[str, tuple[int, ...]], Data]


@dataclass
class _Cell:
    """Tensors by gate: i(nput), f(orget), c(ell) and o(utput)."""

    x: Data
    state: Data
    cell: Data
    weights: dict[str, Data]
    recurrent: dict[str, Data]
    biases: dict[str, Data]
    peepholes: dict[str, Data]
    norms: dict[str, Data]
    projection: Data | None
    projection_bias: Data | None
    cell_clip: float
    projection_clip: float

    def gate_tensors(self, gates: str) -> list[Data]:
        return [group[gate] for group in (self.weights, self.recurrent, self.biases) for gate in gates]

    def params(self, place: Callable[[Data], Any]) -> LSTMParams:
        def placed(*tensors: Data | None) -> list[Any]:
            return [None if one is None else place(one) for one in tensors]

        params = LSTMParams()
        if "i" in self.weights:
            params.set_cifg_params(
                *placed(self.weights["i"], self.recurrent["i"], self.peepholes.get("i"), self.biases["i"])
            )
        if self.peepholes:
            params.set_peephole_params(*placed(self.peepholes["f"], self.peepholes["o"]))
        if self.projection:
            params.set_projection_params(*placed(self.projection, self.projection_bias))
        if self.norms:
            params.set_layer_normalization_params(*placed(*map(self.norms.get, "ifco")))
        return params

    def step(
        self, function: Callable[[Array], Array] = np.tanh, bias_scale: Callable[[str], float] = lambda _: 1
    ) -> tuple[Array, Array, Array]:
        """The new state, the new cell, and ACL's scratch buffer. `bias_scale` takes "p" for the
        projection.
        """

        def total(gate: str, cell: Array) -> Array:
            sums: Array = (
                self.x.real @ self.weights[gate].real.T + self.state.real @ self.recurrent[gate].real.T
            )
            if gate in self.peepholes:
                sums += cell * self.peepholes[gate].real
            if self.norms:
                sums = (sums - sums.mean(-1, keepdims=True)) / np.sqrt(sums.var(-1, keepdims=True) + 1e-8)
                sums *= self.norms[gate].real
            return sums + self.biases[gate].real * bias_scale(gate)

        old = self.cell.real
        forget = sigmoid(total("f", old))
        admit = sigmoid(total("i", old)) if "i" in self.weights else 1 - forget
        cell = _clip(forget * old + admit * function(total("c", old)), self.cell_clip)
        emit = sigmoid(total("o", cell))
        state = emit * function(cell)
        if self.projection:
            bias = self.projection_bias.real * bias_scale("p") if self.projection_bias else 0
            state = _clip(state @ self.projection.real.T + bias, self.projection_clip)
        return state, cell, np.concatenate([admit, cell, forget, emit][4 - len(self.weights) :], -1)


def _clip(values: Array, bound: float) -> Array:
    return np.clip(values, -bound, bound) if bound else values


def _draw_cell(draw: Draw, feature: str, make: _Make, always: str = "") -> _Cell:
    has = {
        name: name == always or (draw.flag() if feature == "any" else feature == name) for name in _FEATURES
    }
    # Normalizing a few nearly equal sums would magnify their rounding errors without bound.
    batch, features, units = draw.choice([1, 2, 5]), feature_count(draw), max(draw.width(), 7 * has["norm"])
    units = min(units, 7) if draw.hard == "long" else units
    projects = has["projection"] or (has["clip"] and draw.flag())
    outputs = draw.choice([units, draw.width()]) if projects else units
    gates = "fco" if has["cifg"] else "ifco"
    return _Cell(
        make("x", (batch, features)),
        make("state", (batch, outputs)),
        make("cell", (batch, units)),
        {gate: make("matrix", (units, features)) for gate in gates},
        {gate: make("matrix", (units, outputs)) for gate in gates},
        {gate: make("bias", (units,)) for gate in gates},
        {gate: make("vector", (units,)) for gate in gates if gate != "c" and has["peephole"]},
        {gate: make("vector", (units,)) for gate in gates if has["norm"]},
        make("matrix", (outputs, units)) if projects else None,
        make("bias", (outputs,)) if projects and draw.flag() else None,
        0.75 * has["clip"],
        0.5 * (has["clip"] and projects),
    )


@case("LSTMLayer", data_type=FLOATS, feature=_FEATURES)
def lstm(draw: Draw, data_type: DataType, feature: str) -> Problem:
    def make(role: str, shape: tuple[int, ...]) -> Data:
        if role == "x":
            return features_of(draw, shape, data_type)
        return weights_of(draw, shape, data_type, 1.5 / np.sqrt(shape[-1]) if role == "matrix" else 1)

    cell = _draw_cell(draw, feature, make)
    info, function = activation(draw, draw.choice(["TANH", "TANH", "RELU"], wild=["LOGISTIC", "IDENTITY"]))
    state, new_cell, scratch = cell.step(function)
    outputs = [expect_after_sums(draw, values, cell.x) for values in (scratch, state, new_cell, state)]
    inputs = [cell.x, *cell.gate_tensors("fco"), cell.state, cell.cell]
    return Problem(*inputs, *outputs, cell.params, info, cell.cell_clip, cell.projection_clip)


def _as_joined(cell: _Cell) -> _Cell:
    """As in Android NN, a row of (recurrent weights, weights) multiplies (x, state)."""
    result = replace(cell, weights={}, recurrent={})
    for gate, weights in cell.weights.items():
        parts = np.hsplit(np.hstack([cell.recurrent[gate].stored, weights.stored]), [cell.x.stored.shape[1]])
        result.weights[gate], result.recurrent[gate] = (replace(weights, values=part) for part in parts)
    return result


@case("LSTMLayerQuantized", weight_scale=(1 / 512, 0.004))
def lstm_quantized(draw: Draw, weight_scale: float) -> Problem:
    weight_scale *= 10.0 ** draw.integer(-6, 6) if draw.hard == "scales" else 1
    weights = QuantizationInfo(weight_scale, draw.integer(110, 140))

    def make(role: str, shape: tuple[int, ...]) -> Data:
        if role == "bias":
            return draw.tensor(shape, DataType.S32, -30000, 30000)
        if role == "cell":
            return draw.tensor(shape, DataType.QSYMM16, -6000, 6000, quantization=QuantizationInfo(1 / 2048))
        return draw.tensor(
            shape,
            DataType.QASYMM8,
            quantization=weights if role == "matrix" else QuantizationInfo(1 / 128, 128),
        )

    cell = _draw_cell(draw, "plain", make)
    state, new_cell, _ = _as_joined(cell).step(bias_scale=lambda _: weight_scale / 128)
    # The gates saturate at 8, where the sigmoid is 1 - 1/3000; with three roundings that is up to 4 steps.
    outputs = expect(new_cell, cell.cell, atol=4), expect(state, cell.state)
    return Problem(cell.x, *cell.gate_tensors("ifco"), cell.cell, cell.state, *outputs)


def _qlstm_problem(
    cell: _Cell, matmul_scale: float, cell_steps: float | None = None, state_steps: float | None = None
) -> Problem:
    def scale(data: Data | None) -> float:
        assert data is not None
        return data.quantization.uniform().scale

    def bias_scale(gate: str) -> float:
        if gate == "p":
            return scale(cell.projection) * hidden.scale
        return scale(cell.norms[gate]) / 1024 if cell.norms else scale(cell.x) * scale(cell.weights[gate])

    def params(place: Callable[[Data], Any]) -> LSTMParams:
        result = cell.params(place).set_hidden_state_params(hidden.offset, hidden.scale)
        result.set_matmul_scale_params(*[matmul_scale] * 4).set_cell_clip_params(cell.cell_clip)
        return result.set_projection_clip_params(cell.projection_clip)

    hidden = (QuantizationInfo(1 / 120, 3) if cell.projection else cell.state.quantization).uniform()
    state, new_cell, _ = cell.step(bias_scale=bias_scale)
    outputs = (
        expect(new_cell, cell.cell, atol=cell_steps),
        *(expect(state, cell.state, atol=state_steps) for _ in range(2)),
    )
    return Problem(cell.x, *cell.gate_tensors("fco"), cell.cell, cell.state, *outputs, params)


def _qlstm_tensor(draw: Draw, role: str, shape: tuple[int, ...], cell_scale: float) -> Data:
    if role == "bias":
        return draw.tensor(shape, DataType.S32, -30000, 30000)
    if role == "cell":
        return draw.tensor(shape, DataType.QSYMM16, -8000, 8000, quantization=QuantizationInfo(cell_scale))
    data_type = {"matrix": DataType.QSYMM8, "vector": DataType.QSYMM16}.get(role, DataType.QASYMM8_SIGNED)
    reach = 1.5 / np.sqrt(shape[-1]) if role == "matrix" else 1
    return draw.tensor(shape, data_type, quantization=draw.quantization(data_type, reach))


@case("QLSTMLayer", feature=_FEATURES)
def qlstm(draw: Draw, feature: str) -> Problem:
    """With an offset in x, so that it runs in floats."""

    def make(role: str, shape: tuple[int, ...]) -> Data:
        data = _qlstm_tensor(draw, role, shape, 2.0 ** draw.choice([-11, -12, -15]))
        if role == "x":
            scale, offset = data.quantization.uniform()
            data.quantization = QuantizationInfo(scale, offset or 1)
        return data

    return _qlstm_problem(_draw_cell(draw, feature, make), 2**-12)


@case("QLSTMLayer", feature=("plain", "cifg", "peephole", "projection"))
def qlstm_in_integers(draw: Draw, feature: str) -> Problem:
    """As Android NN's models are: layer normalization, no offsets, and a cell from -1 to 1."""

    def make(role: str, shape: tuple[int, ...]) -> Data:
        if role in ("x", "state"):
            return draw.tensor(shape, DataType.QASYMM8_SIGNED, quantization=QuantizationInfo(1 / 128))
        return _qlstm_tensor(draw, role, shape, 2**-15)

    draw.needs(
        draw.hard in ("", "specials", "mean"), "ACL's integer LSTM rounds its gates too coarsely to compare"
    )
    cell = _draw_cell(draw, feature, make, always="norm")
    # Three gates are each rounded to 2**-10 twice, and a projection adds up rounded values.
    return _qlstm_problem(cell, 2**-10, cell_steps=2**-8 / 2**-15, state_steps=2 if cell.projection else 1)
