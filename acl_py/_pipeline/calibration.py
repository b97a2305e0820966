"""The ranges that a graph's values take on sample inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph import primitives as p
from .._graph.executable import Executable
from .._graph.graph import Graph
from .._graph.passes import fused
from .._graph.passes.int8 import to_calibrate
from .._graph.trace import State
from .._graph.value import Value, coming_from
from ..errors import ValidationError
from . import progress
from .source import Example, Key, key_of
from .variants import Variants


def _ends(x: Value) -> list[Value]:
    with coming_from(x.origin):
        return [p.reduce(x, axes=tuple(range(x.ndim)), function=function) for function in ("min", "max")]


def ranges_of(
    variants: Variants, samples: Sequence[Sequence[Example]], shows_progress: bool
) -> dict[str, tuple[float, float]]:
    """ACL finds the ends of each value. States move on from sample to sample, and are then put back."""
    source, built = variants.source, dict[Key, Executable]()
    ranges: dict[str, tuple[float, float]] = {}
    saved: dict[State, Any] = {}
    try:
        for count, examples in enumerate(samples, 1):
            if (key := key_of(source, examples)) not in built:
                graph = fused(source.graph(examples)._replace(names={}))
                outputs = {name: _ends(value) for name, value in to_calibrate(graph).items()}
                built = {
                    key: variants.build(Graph(graph.inputs, outputs, graph.updates, {}), precision="float32")
                }
                saved = {state: state.value for state in built[key].states} | saved
            arrays = [examples[source.inputs.index(name)][0] for name in built[key].graph.inputs]
            for name, ends in built[key].run(arrays).items():
                low, high = (float(np.ravel(end)[0]) for end in ends)
                if np.isnan(low) or np.isnan(high):
                    raise ValidationError(
                        f"{variants.name}: on sample {count - 1}, "
                        f"{name.partition(': ')[0] or 'an input'} gives NaN"
                    )
                known = ranges.get(name, (low, high))
                ranges[name] = min(low, known[0]), max(high, known[1])
            if shows_progress:
                progress.show("calibrate", count, len(samples))
    finally:
        for state, values in saved.items():
            state.value = values
    return ranges
