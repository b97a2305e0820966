"""Float16 values in float32, for a CPU or a build of ACL that has no F16."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import primitives as p
from .arrays import map_nested
from .graph import Graph, copy_of
from .types import Type
from .value import Primitive, Value, coming_from, constant, held_by, precomputed, remade

_OPAQUE = ("apply", "pick", "retype", "state")  # these need the very bits of a float16


@Primitive
def from_half(x: Value) -> Type:
    """An edge that users see as float16, as the float32 that it is stored in."""
    return Type(x.shape, "float32")


@Primitive
def to_half(x: Value) -> Type:
    return Type(x.shape, "float16", kind="F32")


from_half.lowering(lambda y, x: x)
to_half.lowering(lambda y, x: x)


def _is_half(x: Value | None) -> bool:
    return x is not None and x.type.dtype == "float16" and not x.type.kind


def can_widen(graph: Graph) -> bool:
    touching = [y for y in graph.everything() if any(map(_is_half, (y, *y.inputs)))]
    return bool(touching) and not any(y.op in _OPAQUE for y in touching)


def _rounded(x: Value) -> Value:
    """To the nearest value that float16 has."""

    def linear(x: Value, a: float, b: float = 0) -> Value:
        return p.unary(x, function="linear", a=a, b=b)

    x = p.unary(x, function="clamp", a=-(2**16), b=2**16)
    spread = linear(x, 2**13 + 1)  # Veltkamp's split, to 11 bits
    normal = p.binary(spread, p.binary(spread, x, function="subtract"), function="subtract")
    subnormal = linear(linear(x, 1, 0.75), 1, -0.75)  # float32's steps are 2**-24 there
    is_tiny = p.binary(p.unary(x, function="abs"), constant(2**-14, "float32"), function="less")
    return linear(linear(p.select(is_tiny, subnormal, normal), 2.0**112), 2.0**-112)  # 2**16 overflows


def widened(graph: Graph) -> Graph:
    """Its edges stay float16 for users. Only they, and casts to float16, round."""
    new: dict[Value | None, Any] = {None: None}
    inputs = dict(graph.inputs)
    for name, x in graph.inputs.items():
        if _is_half(x):
            inputs[name] = Value("input", (), x.attributes, x.type._replace(kind="F32"))
            new[x] = from_half(inputs[name])
    for y in graph.everything():
        if y in new:
            continue
        with coming_from(y.origin):
            given = [new[x] for x in y.inputs]
            if not _is_half(y):
                new[y] = copy_of(y, given)
            elif held_by(y):
                new[y] = precomputed("float32", lambda values: values.astype(np.float32), y)
            elif y.op == "cast":
                new[y] = _rounded(p.cast(given[0], dtype="float32"))
            else:
                new[y] = remade(y, *given)

    def at_edge(old: Value) -> Value:
        if not _is_half(old):
            return new[old]  # type: ignore[no-any-return]
        with coming_from(old.origin):
            return old if held_by(old) else to_half(new[old])

    return Graph(
        inputs,
        map_nested(at_edge, graph.outputs),
        tuple((state, new[value]) for state, value in graph.updates),
        {name: at_edge(value) for name, value in graph.names.items()},
    )
