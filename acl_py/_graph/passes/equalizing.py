"""A factor for each channel of an int8 image, so that its narrow channels keep more of their steps.

ACL gives an image one scale. So a convolution divides each channel by a factor, in its weights, and those
that read the image multiply by it, in theirs. What lies between them must leave the factors as they are.
"""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from ..._values.data_types import Array
from .. import primitives as p
from ..graph import Graph
from ..primitives.elementwise import natural_scale
from ..quantization import is_weighted, round_trip
from ..types import Type
from ..value import Value, constant
from .matching import both_orders, does

STEPS = 255  # a factor is a whole number of these parts of 1, which int8 holds exactly
_FEWEST_STEPS = 16
_RELU = (0, math.inf)
_GATE_SPANS = {"hardswish": 6, "silu": 13}  # around 0. Beyond them, a gate of 8 bits is 0 or 1


def factors_for(lows: Array, highs: Array) -> list[int]:
    """In STEPS. The root leaves a channel room for values that no sample had, and spares the next weights."""
    widths = np.maximum(-lows, highs)
    return [max(round(STEPS * math.sqrt(one)), _FEWEST_STEPS) for one in widths / (widths.max() or 1)]


def carried(y: Value) -> Value | None:
    """The operand whose factors y would have too."""
    for x, gate in both_orders(y, "multiply"):
        if gate.size < x.size and x.shape == y.shape:
            return x
    is_relu = does(y, "clamp") and (y.attributes["a"], y.attributes["b"]) == _RELU
    is_pooled = does(y, "mean") and y.attributes["axes"] == (2, 3)
    is_gated = any(does(y, function) for function in _GATE_SPANS)
    return y.inputs[0] if is_relu or is_pooled or is_gated else None


def _is_convolution(y: Value) -> bool:
    return y.op == "conv" and is_weighted(y)


def origins(graph: Graph) -> dict[Value, Value]:
    """Each value that can have factors, and the convolution that would divide by them."""
    values, results = graph.values(), set(graph.results)
    readers = defaultdict[Value | None, list[Value]](list)
    able: set[Value] = set()
    for x in reversed(values):
        is_small = does(x, "mean")  # whoever reads it can have its real values for little work
        is_absorbed = all(_is_convolution(y) or (y in able and carried(y) is x) for y in readers[x])
        if is_small or (is_absorbed and x not in results):
            able.add(x)
        for source in x.inputs:
            readers[source].append(x)
    found: dict[Value, Value] = {}
    for y in filter(able.__contains__, values):
        # One pixel a sample would say too little of a channel's range.
        if _is_convolution(y) and y.attributes["clamp"] in (None, _RELU) and max(y.shape[2:]) > 1:
            found[y] = y
        elif (operand := carried(y)) in found:
            found[y] = found[operand]
    return found


def times(x: Value, factors: Array) -> Value:
    return p.binary(x, constant(factors.reshape(-1, 1, 1), "float32"), function="multiply")


def _as_fraction(steps: Value) -> Value:
    """int8, read as running from 0 to 1."""
    return p.dequantize(p.retype(steps, dtype="int8", scale=(1 / STEPS,), zero_point=-128))


def gated(x: Value, function: str, factors: Array | None) -> Value:
    """SiLU or hard swish is x times a gate. That is of the real values, and the product keeps the factors.

    ACL has no SiLU of int8, so this serves without factors too.
    """
    real = x
    if factors is not None:
        steps = constant(np.rint(factors * STEPS - 128).reshape(-1, 1, 1), "int8")
        real = p.binary(x, _as_fraction(steps), function="multiply")
        real = round_trip(real, (_GATE_SPANS[function] / STEPS, 0))
    if function == "silu":
        to = natural_scale("sigmoid", Type((), "int8").quantized((1.0, 0)))
        real = round_trip(p.unary(real, function="sigmoid"), to)
    return p.binary(x, _as_fraction(real.inputs[0]), function="multiply")
