"""Float16 inside a graph whose edges stay float32."""

from __future__ import annotations

import numpy as np

from .. import primitives as p
from ..arrays import map_nested
from ..graph import Graph
from ..value import Value, array_of, coming_from, held_by, precomputed, remade

_LARGEST = float(np.finfo(np.float16).max)
_LARGEST_FOR_WINOGRAD = 100  # its transform of the weights multiplies them by up to 576
# These always run in float16. Sums, norms, softmax and curves that use exp never do.
_PRODUCTS = ("conv", "conv_transposed", "linear", "matmul")
# These do if their inputs are float16 already, so that a mask or a residual sum in float32 stays so.
_FOLLOWERS = (
    "concatenate", "gather", "pad", "reorg", "reshape", "resize", "select", "slice", "tile", "transpose",
    "abs", "add", "clamp", "hardswish", "leaky_relu", "linear", "max", "maximum", "min", "minimum",
    "multiply", "negative", "subtract",
)  # fmt: skip


def _fits(x: Value) -> bool:
    """Whether a constant neither overflows nor is all lost."""
    largest = np.abs(array_of(x)).max()
    return bool(largest == 0 or 1e-3 <= largest <= _LARGEST)


def _may_overflow_once(y: Value) -> bool:
    """In packing its weights, which the first run alone does, and so no later run would notice."""
    if y.op != "conv" or y.attributes["groups"] > 1 or y.inputs[1].shape[2:] != (3, 3):
        return False
    return not held_by(y.inputs[1]) or bool(np.abs(array_of(y.inputs[1])).max() > _LARGEST_FOR_WINOGRAD)


def _runs_in_half(y: Value, new: dict[Value | None, Value | None]) -> bool:
    floats = [x for x in y.inputs if x is not None and x.type.dtype == "float32"]
    if y.type.dtype != "float32" or not floats:
        return False
    numbers = [
        *(y.attributes.get(name, 0) for name in ("a", "b", "value")),
        *(y.attributes.get("clamp") or ()),
    ]
    if any(_LARGEST < abs(one) < np.inf for one in numbers) or _may_overflow_once(y):
        return False
    if y.op in _PRODUCTS:
        factors, bias = [x for x in y.inputs[:2] if held_by(x)], [x for x in y.inputs[2:] if held_by(x)]
        return all(map(_fits, factors)) and all(np.abs(array_of(x)).max() <= _LARGEST for x in bias)
    if y.attributes.get("function", y.op) not in _FOLLOWERS:
        return False
    return all(_fits(x) if held_by(x) else new[x].type.dtype == "float16" for x in floats)  # type: ignore[union-attr]


def in_float16(graph: Graph) -> Graph:
    new: dict[Value | None, Value | None] = {None: None}
    casts: dict[tuple[int, str], Value] = {}

    def seen_as(old: Value | None, dtype: str) -> Value | None:
        x = new[old]
        if old is None or x is None or old.type.dtype != "float32" or x.type.dtype == dtype:
            return x
        if (x.serial, dtype) not in casts:
            halved = (
                precomputed("float16", lambda values: values.astype(np.float16), x) if held_by(x) else None
            )
            casts[x.serial, dtype] = p.cast(x, dtype=dtype) if halved is None else halved
        return casts[x.serial, dtype]

    for y in graph.everything():
        with coming_from(y.origin):
            dtype = "float16" if _runs_in_half(y, new) else "float32"
            new[y] = remade(y, *[seen_as(x, dtype) for x in y.inputs]) if y.inputs else y

    def at_edge(old: Value) -> Value:
        with coming_from(old.origin):
            return seen_as(old, "float32")  # type: ignore[return-value]

    return Graph(
        graph.inputs,
        map_nested(at_edge, graph.outputs),
        tuple((state, at_edge(value)) for state, value in graph.updates),
        {name: at_edge(value) for name, value in graph.names.items()},
        graph.rest,
    )
