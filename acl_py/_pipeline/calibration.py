"""The ranges and the means that a graph's values take on sample inputs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._graph import primitives as p
from .._graph.graph import Graph
from .._graph.passes import equalizing
from .._graph.passes.lineage import Lineage
from .._graph.passes.matching import does
from .._graph.passes.post_training import Calibration, Range, to_calibrate
from .._graph.trace import State
from .._graph.value import Origin, Value, coming_from
from ..errors import ValidationError
from .rehearsal import Rehearsal
from .variants import Variants

# So few values of each channel, as after global pooling, fall short of the range that other inputs take.
_FEW_ROWS, _HEADROOM = 32, 1.5


def _rows(x: Value) -> float:
    """The values in each of its channels. A bounded curve needs no headroom, so it counts as having many."""
    if any(does(x, function) for function in ("clamp", "sigmoid", "tanh")):
        return math.inf
    return x.size / x.shape[1 if x.ndim == 4 else -1] if x.ndim else 1


def _ends(x: Value, by_channel: bool) -> list[Value]:
    axes = (0, 2, 3) if by_channel else tuple(range(x.ndim))
    with coming_from(x.origin):
        return [p.reduce(x, axes=axes, function=function) for function in ("min", "max")]


def _channel_means(layer: Value) -> Value:
    """Of its input."""
    x = layer.inputs[0]
    axes = (0, 2, 3) if layer.op == "conv" else tuple(range(x.ndim - 1))
    with coming_from(layer.origin):
        return p.reduce(x, axes=axes, function="mean") if axes else x


def _widen(ranges: dict[str, Range], key: str, low: float, high: float) -> None:
    known = ranges.get(key, (low, high))
    ranges[key] = min(low, known[0]), max(high, known[1])


class Layer(NamedTuple):
    """A convolution or a linear layer, in all the rounds of a loop."""

    title: str  # its origin, with a number if others have that too
    origin: Origin
    keys: tuple[str, ...]  # of the ranges of its input, without which it stays float
    work: int  # its multiplications, on all the samples


class _Probe(NamedTuple):
    key: str
    origin: Origin
    work: int  # of the layer whose input it is
    factors: str  # the key of the convolution whose factors it can have, if any
    rows: float


class Calibrator(Rehearsal):
    """ACL finds the ends of each value, and the means of each layer's input."""

    def __init__(self, starts: dict[State, Any]) -> None:
        super().__init__(starts)
        self.count = 0  # of the samples that are done
        self._probes: dict[Variants, list[_Probe]] = {}  # what each stage's first outputs are about
        self._ranges: dict[str, Range] = {}
        self._roles: dict[str, str] = {}
        self._origins: dict[str, Origin] = {}  # of the layers, by the keys of their inputs
        self._sums: dict[str, Any] = {}  # of each sample's channel means
        self._counts = Counter[str]()  # of the terms of those sums
        self._channel_ends: dict[tuple[str, str], tuple[Any, Any, int]] = {}  # and how many samples had them
        self._rows = defaultdict[str, float](float)  # on all the samples
        self._work = Counter[str]()
        self._samples = Counter[str]()  # how many had each key
        self._seen: set[str] = set()

    def changed(self, variants: Variants, graph: Graph) -> Graph:
        lineage, probes, figures = Lineage(graph, self._seen, learning=True), [], []
        origins = equalizing.origins(graph)
        for y, part, value in to_calibrate(graph):
            key, work = f"{part} {lineage.of[y].name}", 0
            self._roles[key] = f"{part} {lineage.of[y].role}"
            factors = f"result {lineage.of[origins[y]].name}" if part == "result" and y in origins else ""
            figures.append(_ends(value, by_channel=bool(factors)))
            if part == "input":
                figures[-1].append(_channel_means(y))
                self._origins[key], work = y.origin, y.size * y.inputs[1].size // y.inputs[1].shape[0]
            probes.append(_Probe(key, value.origin, work, factors, _rows(value)))
        self._seen |= lineage.met
        self._probes[variants] = probes
        return graph._replace(outputs=(figures, graph.outputs))

    def results(self, variants: Variants, outputs: Any) -> Any:
        probes, (all_figures, results) = self._probes[variants], outputs
        for probe, figures in zip(probes, all_figures, strict=True):
            low, high = figures[0].min().item(), figures[1].max().item()
            if np.isnan(low) or np.isnan(high):
                where = str(probe.origin) or "an input"
                raise ValidationError(f"{variants.name}: on sample {self.count}, {where} gives NaN")
            _widen(self._ranges, probe.key, low, high)
            if probe.factors:
                self._widen_channels(probe, figures[0].ravel(), figures[1].ravel())
            self._rows[probe.key] += probe.rows
            self._work[probe.key] += probe.work
            if len(figures) > 2 and np.isfinite(means := figures[2].astype(np.float64).ravel()).all():
                key = f"{probe.key} {means.size}"
                self._sums[key] = self._sums.get(key, 0) + means
                self._counts[key] += 1
        self._samples.update({probe.key for probe in probes})
        return results

    def _widen_channels(self, probe: _Probe, lows: Any, highs: Any) -> None:
        keys = f"{probe.key} {lows.size}", f"{probe.factors} {lows.size}"
        least, most, count = self._channel_ends.get(keys, (lows, highs, 0))
        self._channel_ends[keys] = np.minimum(least, lows), np.maximum(most, highs), count + 1

    def _with_headroom(self, key: str, low: float, high: float) -> Range:
        return (low * _HEADROOM, high * _HEADROOM) if self._rows[key] <= _FEW_ROWS else (low, high)

    def _equalized(self) -> tuple[dict[str, list[int]], dict[str, Range]]:
        """The factors, and the ranges that they leave, of the values that every sample had."""
        factors, ranges = {}, {}
        for (key, origin), (lows, highs, count) in self._channel_ends.items():
            if count != self.count or not np.isfinite([lows, highs]).all():
                continue
            if key == origin:
                factors[key] = equalizing.factors_for(lows, highs)
            if origin in factors:
                gains = equalizing.STEPS / np.array(factors[origin])
                ends = float((lows * gains).min()), float((highs * gains).max())
                ranges[key] = self._with_headroom(key.rpartition(" ")[0], *ends)
        return factors, ranges

    def layers(self) -> list[Layer]:
        """In the order in which they first ran."""
        by_role: dict[str, list[str]] = {}
        for key in self._origins:
            by_role.setdefault(self._roles[key], []).append(key)
        totals, counts = Counter(self._origins[keys[0]] for keys in by_role.values()), Counter[Origin]()
        layers = []
        for keys in by_role.values():
            origin = self._origins[keys[0]]
            counts[origin] += 1
            title = f"{origin} #{counts[origin]}" if totals[origin] > 1 else str(origin)
            layers.append(Layer(title, origin, tuple(keys), sum(self._work[key] for key in keys)))
        return layers

    def calibration(self) -> Calibration:
        """A value that only some samples had, such as an RNN's late step, gets the range of its role."""
        by_role: dict[str, Range] = {}
        for key, ends in self._ranges.items():
            _widen(by_role, self._roles[key], *ends)
        ranges = {
            key: self._with_headroom(key, *ends)
            if self._samples[key] == self.count
            else by_role[self._roles[key]]
            for key, ends in self._ranges.items()
        }
        means = {key: (total / self._counts[key]).tolist() for key, total in self._sums.items()}
        factors, equalized = self._equalized()
        return Calibration(ranges, sorted(self._seen), means=means, factors=factors, equalized=equalized)
