"""A call of an op as text, for a tape: it is made later, and may be stored in a file meanwhile."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph.arrays import QuantizedArray, pack, unpack
from .._graph.methods import OPS
from .._graph.tape import Later
from .._graph.trace import Trace
from .._graph.value import Value, array_of

_PAIRS = ("lstm_cell", "sort", "topk")


def _count_of(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> int | None:
    """Of the results, for an op that gives several."""
    if name == "apply":
        raise TypeError("apply cannot take a value whose size depends on the data")
    if name == "split":
        cuts = args[1] if len(args) > 1 else kwargs["indices_or_sections"]
        return len(cuts) + 1 if np.ndim(cuts) else int(cuts)
    return 2 if name in _PAIRS else None


def record(
    trace: Trace, kind: str, name: str, place: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    inputs: list[Value | Later] = []

    def encoded(item: Any) -> Any:
        if isinstance(item, (Value, Later, np.ndarray, QuantizedArray)):
            is_traced = isinstance(item, (Value, Later))
            inputs.append(item if isinstance(item, (Value, Later)) else trace.constant(*unpack(item)))
            return {"value" if is_traced else "array": len(inputs) - 1}
        if isinstance(item, (list, tuple, range)):
            return {"tuple" if isinstance(item, tuple) else "list": [encoded(inner) for inner in item]}
        if isinstance(item, slice):
            return {"slice": [encoded(end) for end in (item.start, item.stop, item.step)]}
        if isinstance(item, (type, np.dtype)):
            return np.dtype(item).name
        if item is Ellipsis:
            return {"ellipsis": None}
        return item.item() if isinstance(item, np.generic) else item

    text = json.dumps(
        [[encoded(item) for item in args], {key: encoded(item) for key, item in kwargs.items()}]
    )
    count = _count_of(name, args, kwargs)
    results = trace.tape.add(kind, place, inputs, count or 1, name=name, arguments=text)
    return results[0] if count is None else tuple(results) if name in _PAIRS else results


def replay(*inputs: Any, name: str, arguments: str) -> Any:
    def decoded(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((tag, inner),) = item.items()
        if tag == "array" and isinstance(value := inputs[inner], Value) and value.op == "constant":
            return pack(array_of(value), value.type)
        if tag in ("value", "array"):
            return inputs[inner]
        if tag == "ellipsis":
            return ...
        items = [decoded(one) for one in inner]
        if tag == "slice":
            return slice(*items)
        return tuple(items) if tag == "tuple" else items

    args, kwargs = json.loads(arguments)
    return OPS[name](*map(decoded, args), **{key: decoded(item) for key, item in kwargs.items()})
