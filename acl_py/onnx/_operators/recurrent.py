"""RNN, GRU and LSTM, unrolled along the sequence."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ..._graph.types import require
from ..._graph.value import constant
from ...ops import Value
from .._node import Node, Operand, operator

_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "Relu": ops.relu,
    "Sigmoid": ops.sigmoid,
    "Tanh": ops.tanh,
}
_LONGEST = 2048
States = list[Value]


class _Cell:
    """One direction."""

    def __init__(self, n: Node, side: int, recurrent: Value, bias: Operand, peepholes: Operand) -> None:
        count, limit = len(_USUAL[n.op_type]), n.get("clip", math.inf)
        names = [one.decode() for one in n.get("activations", [])[side * count :][:count]] or _USUAL[
            n.op_type
        ]
        require(set(names) <= _ACTIVATIONS.keys(), f"takes the activations {', '.join(_ACTIVATIONS)}")
        self._functions = [
            lambda x, name=name: _ACTIVATIONS[name](x if limit == math.inf else ops.clip(x, -limit, limit))
            for name in names
        ]
        self._last = _ACTIVATIONS[names[-1]]
        self._n, self._recurrent, self._bias, self._peepholes = n, recurrent, bias, peepholes

    def _terms(self, h: Value, gates: slice = slice(None)) -> Value:
        return ops.linear(h, self._recurrent[gates], None if self._bias is None else self._bias[gates])

    def RNN(self, x: Value, h: Value) -> States:
        return [self._functions[0](x + self._terms(h))]

    def GRU(self, x: Value, h: Value) -> States:
        gates, candidate = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
        z, r = ops.split(self._functions[0](x[:, gates] + self._terms(h, gates)), 2, 1)
        reset = (
            r * self._terms(h, candidate)
            if self._n.get("linear_before_reset")
            else self._terms(r * h, candidate)
        )
        new = self._functions[1](x[:, candidate] + reset)
        return [new + z * (h - new)]

    def LSTM(self, x: Value, h: Value, c: Value) -> States:
        def gate(terms: Value, cell: Value, index: int) -> Value:
            peeped = (
                terms if self._peepholes is None else terms + cell * self._peepholes.reshape(3, -1)[index]
            )
            return self._functions[0](peeped)

        i, o, f, g = ops.split(x + self._terms(h), 4, 1)
        i = gate(i, c, 0)
        c = (1 - i if self._n.get("input_forget") else gate(f, c, 2)) * c + i * self._functions[1](g)
        return [gate(o, c, 1) * self._last(c), c]


@operator(*_USUAL, known=(4,))
def recurrent(n: Node, x: Value, weight: Value, recurrence: Value, *rest: Any) -> list[Value]:
    bias, lengths, *first, peepholes = (*rest, *[None] * 5)[:5]
    batch_first, direction, units = n.get("layout", 0), n.get("direction", "forward"), recurrence.shape[2]
    x = x.swapaxes(0, 1) if batch_first else x
    require(len(x) <= _LONGEST, f"is unrolled, so it takes at most {_LONGEST} steps")
    zeros = constant(np.zeros((x.shape[1], units), x.dtype))
    sequences, lasts = list[Value](), list[States]()
    for side in range(1 + (direction == "bidirectional")):
        own = (None, None) if bias is None else ops.split(bias[side], 2)
        cell = getattr(
            _Cell(n, side, recurrence[side], own[1], None if peepholes is None else peepholes[side]),
            n.op_type,
        )
        states = [
            zeros if one is None else one[:, side] if batch_first else one[side]
            for one in first[: 1 + (n.op_type == "LSTM")]
        ]
        terms, outputs = ops.linear(x, weight[side], own[0]), {}
        for step in range(len(x))[:: -1 if side or direction == "reverse" else 1]:
            new = cell(terms[step], *states)
            is_live = np.ones((1, 1), bool) if lengths is None else (step < lengths)[:, None]
            states = (
                new
                if is_live.all()
                else [ops.where(is_live, *pair) for pair in zip(new, states, strict=True)]
            )
            outputs[step] = new[0] if is_live.all() else ops.where(is_live, new[0], 0)
        sequences.append(ops.stack([outputs[step] for step in range(len(x))]))
        lasts.append(states)
    y = ops.stack(sequences, 1)
    return [
        y.transpose(2, 0, 1, 3) if batch_first else y,
        *[ops.stack([one[at] for one in lasts], batch_first) for at in range(len(lasts[0]))],
    ]
