"""Makes a float graph into one with quantize and dequantize, from what its values were on samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._values.data_types import Array
from .. import primitives as p
from ..graph import Graph, rewrite
from ..quantization import covering, is_weighted, round_trip, rounded_weights
from ..types import To
from ..value import Value, remade
from . import equalizing
from .int8 import computes_in_int8, only_moves
from .lineage import Lineage
from .matching import Readers, does

Range = tuple[float, float]


class Calibration(NamedTuple):
    """Plain text and numbers, which suit a fresh trace of the same function on any machine."""

    ranges: dict[str, Range]  # by "input NAME" or "result NAME", with the name that a Lineage gives an op
    seen: list[str]  # what those lineages met
    kept: Sequence[str] = ()  # the titles of the layers whose ranges are left out, so that they stay float
    distance: float | None = None  # from float, as it was measured
    means: dict[str, list[float]] = {}  # of the channels of each layer's input, by "input NAME CHANNELS"
    factors: dict[str, list[int]] = {}  # of a convolution's channels, by "result NAME CHANNELS"
    equalized: dict[str, Range] = {}  # of values that are divided by factors, by "result NAME CHANNELS"


def to_calibrate(graph: Graph) -> Iterator[tuple[Value, str, Value]]:
    """The values whose ranges may be wanted, each after the op whose "input" or "result" it is."""
    for y in graph.values():
        if y.type.dtype == "float32" and (is_weighted(y) or computes_in_int8(y)) and not y.is_static:
            if is_weighted(y):
                yield y, "input", y.inputs[0]
            yield y, "result", y


def with_quantization(graph: Graph, calibration: Calibration) -> Graph:
    """Puts quantize and dequantize around each weighted layer, and around what follows one in int8."""
    live = set(graph.values())  # another name would keep the float weights
    graph = graph._replace(names={name: x for name, x in graph.names.items() if x in live})
    return rewrite(graph, _Rounding(graph, calibration).rule)


class _Rounding:
    """Its tables are by the values of the float graph."""

    def __init__(self, graph: Graph, calibration: Calibration) -> None:
        self._olds, self._means = iter(graph.everything()), calibration.means
        self._lineage = Lineage(graph, set(calibration.seen))
        self._inputs: dict[Value, To] = {}
        self._results: dict[Value, To] = {}
        self._factors: dict[Value, Array] = {}
        self._rounded: dict[Value, Value] = {}  # what is in int8, divided by its factors if it has any
        for y, part, _ in to_calibrate(graph):
            ends = calibration.ranges.get(self._key(part, y))
            if ends is not None and all(map(math.isfinite, ends)):
                (self._inputs if part == "input" else self._results)[y] = covering(*ends, "int8")
        origins = equalizing.origins(graph)
        keys = {y: f"{self._key('result', y)} {y.shape[1]}" for y in origins}
        unknown = {origin for y, origin in origins.items() if keys[y] not in calibration.equalized}
        for y, origin in origins.items():
            if origin not in unknown:
                self._factors[y] = np.array(calibration.factors[keys[origin]], np.float32) / equalizing.STEPS
                self._results[y] = covering(*calibration.equalized[keys[y]], "int8")

    def _key(self, part: str, old: Value) -> str:
        return f"{part} {self._lineage.of[old].name}"

    def rule(self, y: Value, readers: Readers) -> Value | None:
        old = next(self._olds)
        if only_moves(old) and self._is_plain(old.inputs[0]):
            self._rounded[old] = y
            return None
        if old not in self._results:
            return None
        result = self._layer(old, y) if old in self._inputs else self._between_layers(old, y)
        if result is None:
            return None
        self._rounded[old] = result = round_trip(result, self._results[old])
        return equalizing.times(result, self._factors[old]) if old in self._factors else result

    def _is_plain(self, old: Value) -> bool:
        return old in self._rounded and old not in self._factors

    def _layer(self, old: Value, y: Value) -> Value:
        (x, weight, bias), source = y.inputs, old.inputs[0]
        before, after = self._factors.get(source), self._factors.get(old)
        if source in self._rounded:
            x = self._rounded[source]
        elif before is None:
            x = round_trip(x, self._inputs[old])
        else:
            x = round_trip(equalizing.times(x, 1 / before), self._results[source])
        means = self._means.get(f"{self._key('input', old)} {x.shape[1 if y.op == 'conv' else -1]}")
        steps, bias = rounded_weights(weight, bias, means, before, after)
        return remade(y, x, p.dequantize(steps), bias)

    def _between_layers(self, old: Value, y: Value) -> Value | None:
        """In int8, if its operands are."""
        if not computes_in_int8(old):
            return None
        carried, factors, operands = equalizing.carried(old), self._factors.get(old), []
        for source, x in zip(old.inputs, y.inputs, strict=True):
            if self._is_plain(source) or (
                source is carried and source in self._rounded and old in self._factors
            ):
                operands.append(self._rounded[source])
            elif carried in self._rounded and source in self._results and source not in self._factors:
                operands.append(round_trip(x, self._results[source]))  # a small gate keeps no image in float
            else:
                return None
        if does(old, "silu") or (does(old, "hardswish") and factors is not None):
            return equalizing.gated(operands[0], old.attributes["function"], factors)
        return remade(y, *operands)
