"""RNN, GRU and LSTM, unrolled along the sequence."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._model import xp
from ..._model.xp import Data
from ...ops import Value
from .table import chosen, operator

Curve = Callable[[Value], Value]
States = list[Value]
# Each function, and the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "elu": (ops.elu, (1,)),
    "hardsigmoid": (lambda x, alpha, beta: ops.clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "leakyrelu": (ops.leaky_relu, (0.01,)),
    "relu": (ops.relu, ()),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, (1, 1)),
    "sigmoid": (ops.sigmoid, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "tanh": (ops.tanh, ()),
    "thresholdedrelu": (lambda x, alpha: ops.where(x <= alpha, 0, x), (1,)),
}
_DIRECTIONS = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}


def _curves(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[Curve]:
    """Each takes as many of the alphas and betas as it needs."""

    def curve(function: Callable[..., Value], numbers: list[float], x: Value) -> Value:
        return function(x, *numbers)

    given = iter(alphas), iter(betas)
    for name in names:
        function, defaults = chosen("an activation", name.lower(), _ACTIVATIONS)
        numbers = [next(source, default) for source, default in zip(given, defaults, strict=False)]
        yield functools.partial(curve, function, numbers)


class _Side(NamedTuple):
    """What one direction has."""

    number: int
    recurrence: Value
    bias: Value | None
    curves: list[Curve]
    limit: float

    def terms(self, h: Value, gates: slice = slice(None)) -> Value:
        return ops.linear(h, self.recurrence[gates], None if self.bias is None else self.bias[gates])

    def activated(self, which: int, x: Value) -> Value:
        return self.curves[which](x if self.limit == math.inf else ops.clip(x, -self.limit, self.limit))


def _unrolled(
    cell: Callable[..., States],
    usual: list[str],
    x: Value,
    weights: tuple[Value, Value, Value | None],
    lengths: Data,
    first: list[Value | None],
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    clip: float = math.inf,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> list[Value]:
    """cell(side, the input's terms, *states) gives the next states."""
    (weight, recurrence, bias), strides = weights, chosen("direction", direction, _DIRECTIONS)
    x, units = x.swapaxes(0, 1) if layout else x, recurrence.shape[2]
    require(hidden_size in (0, units), f"hidden_size must be {units}, as in the weights")
    require(len(x) <= xp.MAX_UNROLLED, f"is unrolled, so it takes at most {xp.MAX_UNROLLED} steps")
    curves = list(_curves(activations or usual * len(strides), activation_alpha, activation_beta))
    zeros = xp.as_value(np.zeros((x.shape[1], units), x.dtype))
    lengths = xp.as_array(lengths)
    sequences, lasts = list[Value](), list[States]()
    for index, stride in enumerate(strides):
        biases = (None, None) if bias is None else ops.split(bias[index], 2)
        side = _Side(index, recurrence[index], biases[1], curves[index * len(usual) :][: len(usual)], clip)
        states = [zeros if one is None else one[:, index] if layout else one[index] for one in first]
        terms, outputs = ops.linear(x, weight[index], biases[0]), {}
        for step in range(len(x))[::stride]:
            new = cell(side, terms[step], *states)
            is_live = np.ones((1, 1), bool) if lengths is None else (lengths > step)[:, None]
            if not xp.is_traced(is_live) and is_live.all():
                states, outputs[step] = new, new[0]
            else:
                states = [ops.where(is_live, *pair) for pair in zip(new, states, strict=True)]
                outputs[step] = ops.where(is_live, new[0], 0)
        if lengths is not None and (xp.is_traced(lengths) or not lengths.all()):  # as in onnxruntime
            states = [ops.where((lengths > 0)[:, None], one, 0) for one in states]
        sequences.append(ops.stack([outputs[step] for step in range(len(x))]))
        lasts.append(states)
    y = ops.stack(sequences, 1)
    return [
        y.transpose(2, 0, 1, 3) if layout else y,
        *[ops.stack([one[at] for one in lasts], layout) for at in range(len(first))],
    ]


@operator("RNN")
def rnn(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    def cell(side: _Side, terms: Value, h: Value) -> States:
        return [side.activated(0, terms + side.terms(h))]

    return _unrolled(cell, ["Tanh"], x, (weight, recurrence, bias), lengths, [first_h], **attributes)


@operator("GRU")
def gru(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(side: _Side, terms: Value, h: Value) -> States:
        gates, candidate = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
        z, r = ops.split(side.activated(0, terms[:, gates] + side.terms(h, gates)), 2, 1)
        reset = r * side.terms(h, candidate) if linear_before_reset else side.terms(r * h, candidate)
        new = side.activated(1, terms[:, candidate] + reset)
        return [new + z * (h - new)]

    return _unrolled(
        cell, ["Sigmoid", "Tanh"], x, (weight, recurrence, bias), lengths, [first_h], **attributes
    )


@operator("LSTM")
def lstm(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    first_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(side: _Side, terms: Value, h: Value, c: Value) -> States:
        def gate(own: Value, seen: Value, row: int) -> Value:
            peeped = own if peepholes is None else own + seen * peepholes[side.number].reshape(3, -1)[row]
            return side.activated(0, peeped)

        sums, units = terms + side.terms(h), h.shape[1]
        if peepholes is None and not input_forget:  # the usual case, with one layer for three gates
            i, o, f = ops.split(side.activated(0, sums[:, : 3 * units]), 3, 1)
            c = f * c + i * side.activated(1, sums[:, 3 * units :])
            return [o * side.curves[2](c), c]
        i, o, f, g = ops.split(sums, 4, 1)
        i = gate(i, c, 0)
        c = (1 - i if input_forget else gate(f, c, 2)) * c + i * side.activated(1, g)
        return [gate(o, c, 1) * side.curves[2](c), c]

    usual, weights = ["Sigmoid", "Tanh", "Tanh"], (weight, recurrence, bias)
    return _unrolled(cell, usual, x, weights, lengths, [first_h, first_c], **attributes)
