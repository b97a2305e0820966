"""What Pipeline.quantize does: calibrate, measure against float, and keep harmful layers in float."""

from __future__ import annotations

import itertools
import math
import numbers
import random
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import Any

from .._graph.arrays import leaves
from .._graph.graph import Graph
from .._graph.passes.post_training import Calibration, with_quantization
from .._graph.trace import State
from .._graph.types import require
from . import accuracy
from .calibration import Calibrator, Layer
from .parts import LaterStages
from .progress import report
from .rehearsal import Rehearsal
from .source import Example
from .variants import Variants

MEASURED_SAMPLES = 8


class _Trial(Rehearsal):
    """In float, if there is no calibration."""

    def __init__(self, starts: dict[State, Any], calibration: Calibration | None) -> None:
        super().__init__(starts)
        self._calibration = calibration

    def changed(self, variants: Variants, graph: Graph) -> Graph:
        if graph.updates and not leaves(graph.outputs):  # its states are all that it gives
            graph = graph._replace(outputs=[new for _, new in graph.updates])
        return graph if self._calibration is None else with_quantization(graph, self._calibration)


def _matches(layer: Layer, pattern: str) -> bool:
    op, place = layer.origin
    names = [layer.title, place, *(f"{one} at {place}" for one in (op, *op.split("+")))]
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


class Quantizer:
    def __init__(
        self,
        variants: Variants,
        later: LaterStages,
        lock: AbstractContextManager[Any],
        tolerance: float | None,
        keep_float: str | Iterable[str],
    ) -> None:
        require(
            tolerance is None or (isinstance(tolerance, numbers.Real) and tolerance >= 0),
            f"{variants.name}: tolerance must be None or a number from 0 up, not {tolerance!r}",
        )
        self._patterns = [keep_float] if isinstance(keep_float, str) else list(keep_float)
        if not all(isinstance(pattern, str) for pattern in self._patterns):
            raise TypeError(f"{variants.name}: keep_float takes layers' names, or globs of them")
        self._variants, self._later, self._lock = variants, later, lock
        self._tolerance = math.inf if tolerance is None else tolerance
        self._starts: dict[State, Any] = {}
        self._measured: list[Sequence[Example]] = []
        self.latest: Sequence[Example] = ()  # the last sample

    def calibration(self, samples: Iterable[Sequence[Example]], progress: bool) -> Calibration:
        whole, layers = self._calibrate(samples)
        free = self._not_named(layers)
        exact, trials = self._results(None), itertools.count(1)

        def only(chosen: Sequence[int]) -> Calibration:
            in_int8 = {free[at] for at in chosen}
            kept = [layer for layer in layers if layer not in in_int8]
            dropped = {key for layer in kept for key in layer.keys}
            ranges = {key: ends for key, ends in whole.ranges.items() if key not in dropped}
            return whole._replace(ranges=ranges, kept=[layer.title for layer in kept])

        def measure(chosen: Sequence[int]) -> float:
            reached = accuracy.distance(exact, self._results(only(chosen)))
            if progress:
                line = f"trial {next(trials)}: {len(chosen)} of {len(layers)} layer(s) in int8"
                report(f"{line}, distance {reached:.2g}")
            return reached

        chosen, reached = accuracy.choose([layer.work for layer in free], measure, self._tolerance)
        return only(chosen)._replace(distance=reached)

    def _calibrate(self, samples: Iterable[Sequence[Example]]) -> tuple[Calibration, list[Layer]]:
        calibrator, chance = Calibrator(self._starts), random.Random(0)
        for examples in samples:
            with self._lock:
                calibrator.run(self._variants, self._later, examples)
            calibrator.count += 1
            self.latest = [(array.copy(), kind) for array, kind in examples]  # a generator may use it again
            # Each sample has the same chance to be measured. States need an unbroken run, so the first are.
            if calibrator.count <= MEASURED_SAMPLES:
                self._measured.append(self.latest)
            elif not self._starts and (at := chance.randrange(calibrator.count)) < MEASURED_SAMPLES:
                del self._measured[at]
                self._measured.append(self.latest)
        require(calibrator.count, f"{self._variants.name}: quantize needs at least one sample")
        return calibrator.calibration(), calibrator.layers()

    def _not_named(self, layers: list[Layer]) -> list[Layer]:
        listed = ", ".join(repr(layer.title) for layer in layers[:8]) + " ..." * (len(layers) > 8)
        for pattern in self._patterns:
            require(
                any(_matches(layer, pattern) for layer in layers),
                f"{self._variants.name}: keep_float has {pattern!r}, which names no convolution or linear "
                f"layer that the samples reach. There are: {listed or 'none'}",
            )
        return [layer for layer in layers if not any(_matches(layer, pattern) for pattern in self._patterns)]

    def _results(self, calibration: Calibration | None) -> list[Any]:
        trial = _Trial(self._starts, calibration)
        with self._lock:
            return [trial.run(self._variants, self._later, examples) for examples in self._measured]
