"""The LSTM, unrolled along its sequence. Its state lasts from call to call, as in LiteRT."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._graph.value import array_of, held_by
from ..._model import xp
from ...ops import State, Value
from .elementwise import ACTIVATIONS
from .table import operator

_GATE_LIMIT = 8  # an int8 LSTM's gates are 16-bit numbers with 12 bits after the point


def _clipped(x: Value, limit: float) -> Value:
    return ops.clip(x, -limit, limit) if limit > 0 else x


def _product(weights: Sequence[Value], is_int8: bool) -> Callable[[Value], Value]:
    """One product for all the gates."""
    if not is_int8:
        return functools.partial(ops.linear, weight=ops.concatenate(weights))
    stored = [weight.inputs[0] for weight in weights if weight.op == "dequantize"]
    require(
        len(stored) == len(weights) and all(held_by(one) and not one.zero_point for one in stored),
        "an int8 LSTM needs constant int8 weights with a zero point of 0",
    )
    matrix = xp.as_value(np.concatenate([array_of(one) for one in stored])).T
    scales = np.concatenate([np.broadcast_to(np.float32(one.type.scale), len(one)) for one in stored])

    def product(x: Value) -> Value:
        steps: Value = x.inputs[0]
        sums = ops.integer_matmul(ops.stored_values(steps), matrix, steps.zero_point)
        return ops.astype(sums, np.float32) * xp.as_value(scales * np.float32(steps.scale))

    return product


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(
    x: Value,
    *tensors: Any,
    states: Sequence[State],
    state_steps: Sequence[tuple[float, int]] = (),
    fused_activation_function: str = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = False,
    diagonal_recurrent_tensors: bool = False,
) -> Value:
    """The tensors come by gate: input, forget, cell and output. Without the first, it is 1 - forget."""
    require(len(tensors) in (19, 23) and x.ndim == 3, "needs a batch of sequences, and 20 or 24 inputs")
    require(not diagonal_recurrent_tensors, "takes no diagonal recurrent weights")
    gates, is_int8 = "fco" if tensors[0] is None else "ifco", bool(state_steps)
    weights, recurrences, biases = (tensors[at + 4 - len(gates) : at + 4] for at in (0, 4, 11))
    peepholes, norms = (
        dict(zip("ifo", tensors[8:11], strict=True)),
        dict(zip("ifco", tensors[19:], strict=False)),
    )
    (projection, projection_bias), has_norms = tensors[15:17], norms.get("f") is not None
    require(
        not is_int8 or (projection is None and not has_norms),
        "in int8, takes no projection and no layer norm",
    )
    require(not is_int8 or x.op == "dequantize", "with a quantized state, needs a quantized input")
    curve = (ACTIVATIONS | {"NONE": lambda y: y})["TANH" if is_int8 else fused_activation_function]
    gate_limit = _GATE_LIMIT if is_int8 else 0

    def on_its_steps(h: Value) -> Value:
        return ops.dequantize(ops.quantize(h, *state_steps[0])) if is_int8 else h

    def gate(name: str, sums: dict[str, Value], c: Value) -> Value:
        total = sums[name] if peepholes.get(name) is None else sums[name] + c * peepholes[name]
        if has_norms:
            total = ops.layer_norm(total, total.shape[1], norms[name], biases[gates.index(name)], 1e-8)
        return curve(total) if name == "c" else ops.sigmoid(total)

    terms = _product(weights, is_int8)(x)
    terms = _clipped(terms if has_norms else terms + ops.concatenate(biases), gate_limit)
    terms, recur = terms if time_major else terms.swapaxes(0, 1), _product(recurrences, is_int8)
    require(len(terms) <= xp.MAX_UNROLLED, f"is unrolled, so it takes at most {xp.MAX_UNROLLED} steps")
    batch, cells = terms.shape[1], weights[0].shape[0]
    require(
        states[1].type.size == batch * cells, f"its state is for a batch of {states[1].type.size // cells}"
    )
    if is_int8:
        cell_clip = min(cell_clip or np.inf, (2**15 - 1) * state_steps[1][0])
    h, c = (state.value.reshape(batch, -1) for state in states)
    h, outputs = on_its_steps(h), []
    for step in range(len(terms)):
        sums = dict(
            zip(gates, ops.split(_clipped(terms[step] + recur(h), gate_limit), len(gates), 1), strict=True)
        )
        forget = gate("f", sums, c)
        c = _clipped(
            forget * c + (gate("i", sums, c) if "i" in gates else 1 - forget) * gate("c", sums, c), cell_clip
        )
        h = gate("o", sums, c) * curve(c)
        h = on_its_steps(
            h if projection is None else _clipped(ops.linear(h, projection, projection_bias), proj_clip)
        )
        outputs.append(h)
    for state, last in zip(states, (h, c), strict=True):
        state.value = last.reshape(state.type.shape)
    return ops.stack(outputs, 0 if time_major else 1)


@operator("LSTM")
def lstm(x: Value, *tensors: Any, kernel_type: int = 0, **attributes: Any) -> Value:
    require(not kernel_type, "takes the full kernel alone")
    return sequence_lstm(x[None], *tensors, time_major=True, **attributes)[0]
