"""Ops on constants alone run once, while the graph is built."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..arrays import QuantizedArray
from ..constants import derived
from ..executable import Executable
from ..graph import Graph
from ..placed import Target, default_backend
from ..value import Value, constant_of, held_by


def fold(value: Value, readers: Counter[Value] | None = None) -> Value | None:
    inputs = [one for one in value.inputs if one is not None]
    if not inputs or value.op == "apply" or not all(map(held_by, inputs)):
        return None

    def run() -> Any:
        result = Executable(value.op, Graph({}, value, (), {}), Target(default_backend())).run([])
        return result.values if isinstance(result, QuantizedArray) else result

    key = (
        value.op,
        repr(value.attributes),  # unlike ==, it tells 0.0 from -0.0
        *[None if one is None else (held_by(one), one.type) for one in value.inputs],
    )
    return constant_of(derived(key, run), value.type)
