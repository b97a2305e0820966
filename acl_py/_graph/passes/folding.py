"""Ops on constants alone run once, while the graph is built."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..arrays import QuantizedArray
from ..constants import derived
from ..executable import Executable, expanded
from ..graph import Graph, rewrite
from ..placed import Target, default_backend
from ..value import Value, constant_of, held_by


def folded(graph: Graph) -> Graph:
    return rewrite(graph, fold) if any(one.is_static and one.inputs for one in graph.everything()) else graph


def fold(value: Value, readers: Counter[Value] | None = None) -> Value | None:
    if not value.is_static or value.op in ("apply", "constant"):
        return None
    if not all(one is None or held_by(one) for one in value.inputs):
        return None

    def run() -> Any:
        backend = default_backend()
        result = Executable(value.op, expanded(Graph({}, value, (), {}), backend), Target(backend)).run([])
        return result.values if isinstance(result, QuantizedArray) else result

    key = (
        value.op,
        repr(value.attributes),  # unlike ==, it tells 0.0 from -0.0
        *[None if one is None else (held_by(one), one.type) for one in value.inputs],
    )
    return constant_of(derived(key, run), value.type)
