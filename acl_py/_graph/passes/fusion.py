"""Merges a value into the one before it, where nothing else reads what lies between them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import primitives as p
from ..value import Value, array_of, coming_from, held_by, precomputed, remade
from .matching import LONGEST_PATTERN, Readers, as_linear, behind_views, both_orders, does

_WEIGHTED = ("conv", "linear")


def fuse(value: Value, readers: Readers) -> Value | None:
    for rule in _RULES.get(value.op, ()):
        if (result := rule(value, readers)) is not None:
            return result
    return None


def _absorb(first: Value, second: Value, *inputs: Value | None, **changes: Any) -> Value:
    with coming_from(first.origin.joined(second.origin)):
        return remade(first, *inputs, **changes)


def _clamp(y: Value, readers: Readers) -> Value | None:
    """ACL's kernels apply these as they store a result."""
    if (
        not does(y, "clamp")
        or y.type != y.inputs[0].type
        or not (found := behind_views(y.inputs[0], readers))
    ):
        return None
    (x, seen), bounds = found, (y.attributes["a"], y.attributes["b"])
    is_plain = bounds == (0, math.inf) or all(map(math.isfinite, bounds))
    takes_one = x.op in (*_WEIGHTED, "batch_norm") or (does(x, "add") and (x.type.is_float or x.type.scale))
    return seen(_absorb(x, y, clamp=bounds)) if is_plain and takes_one and not x.attributes["clamp"] else None


def _has_plain_weights(x: Value) -> bool:
    return (
        x.op in _WEIGHTED
        and x.type.dtype == "float32"
        and not x.attributes["clamp"]
        and all(one is None or held_by(one) for one in x.inputs[1:])
    )


def _times(values: Any, factors: Any) -> Any:
    return (values.T * factors).T


def _then(x: Value, y: Value, factors: Value | float | None, shifts: Value | float | None) -> Value:
    """x * factors + shifts for each output channel, in x's own weights."""
    source, weight, bias = x.inputs
    if factors is not None:
        weight = precomputed("times", _times, weight, factors)
        bias = None if bias is None else precomputed("times", _times, bias, factors)
    if shifts is not None:
        channels = weight.shape[0]
        bias = precomputed(
            "plus",
            lambda a, b, n: np.zeros(n, np.float32) + a + b,
            0 if bias is None else bias,
            shifts,
            channels,
        )
    return _absorb(x, y, source, weight, bias)


def _batch_norm(y: Value, readers: Readers) -> Value | None:
    x, *statistics = y.inputs
    if (
        y.op != "batch_norm"
        or y.attributes["clamp"]
        or not all(one is None or held_by(one) for one in statistics)
    ):
        return None
    found = behind_views(x, readers)
    if not found or not _has_plain_weights(found[0]) or not _keeps_channels(x, found[0]):
        return None
    (mean, variance, bias, weight), eps = statistics, y.attributes["eps"]
    factors = precomputed(
        "norm's factors",
        lambda v, w, e: np.float32(w / np.sqrt(v.astype("f8") + e)),
        variance,
        1 if weight is None else weight,
        eps,
    )
    shifts = precomputed(
        "norm's shifts",
        lambda b, m, f: np.float32(b - m.astype("f8") * f),
        0 if bias is None else bias,
        mean,
        factors,
    )
    return found[1](_then(found[0], y, factors, shifts))


def _keeps_channels(view: Value, x: Value) -> bool:
    """Whether axis 1 of a view of x is the axis of its output channels."""
    has_channels_there = x.op == "conv" or x.ndim == 2
    return has_channels_there and (
        view is x or (view.op == "reshape" and view.inputs[0] is x and view.shape[:2] == x.shape[:2])
    )


def _by_channel(y: Value, readers: Readers) -> Value | None:
    """A bias or a factor for each output channel."""
    for function in ("add", "multiply"):
        for x, other in both_orders(y, function):
            if x.op not in _WEIGHTED or readers[x] > 1 or not held_by(other) or x.type != y.type:
                continue
            axis = 1 if x.op == "conv" else x.ndim - 1
            if other.size != x.shape[axis] or ((1,) * x.ndim + other.shape)[axis - x.ndim] != other.size:
                continue
            vector = p.reshape(other, shape=(other.size,))
            if function == "add" and x.inputs[2] is None and x.type.is_float and not x.attributes["clamp"]:
                return _absorb(x, y, *x.inputs[:2], vector)
            if _has_plain_weights(x) and _is_moderate(array_of(other), function):
                return _then(x, y, *((None, vector) if function == "add" else (vector, None)))
    return None


def _is_moderate(values: Any, function: str = "multiply") -> bool:
    """Whether weights that are multiplied by these keep their precision."""
    return function == "add" or bool(((np.abs(values) > 1e-6) & (np.abs(values) < 1e6)).all())


def _by_number(y: Value, readers: Readers) -> Value | None:
    if y.op == "softmax" and (linear := as_linear(y.inputs[0])) and linear[1] > 0 and not linear[2]:
        return remade(y, linear[0], beta=y.attributes["beta"] * linear[1])
    if not (linear := as_linear(y)):
        return None
    x, a, b = linear
    if does(x, "linear") and a == 1 and not x.attributes["b"] and readers[x] <= 1:
        return _absorb(x, y, b=b)
    return _scaled(x, y, a, readers) if not b and _is_moderate(a) else None


def _scaled(
    x: Value, y: Value, factor: float, readers: Readers, depth: int = LONGEST_PATTERN
) -> Value | None:
    """x * factor at no cost, as attention's scores can be had through the weights of its queries."""
    if not depth or not (found := behind_views(x, readers)):
        return None
    x, seen = found
    if _has_plain_weights(x):
        return seen(_then(x, y, factor, None))
    if x.op == "matmul" and (first := _scaled(x.inputs[0], y, factor, readers, depth - 1)) is not None:
        return seen(_absorb(x, x, first, x.inputs[1]))
    return None


def _smaller_operand(y: Value, readers: Readers) -> Value | None:
    """Exporters scale a decoder's whole cache of keys, where scaling its one query would do."""
    a, b = y.inputs
    if a.size >= b.size or readers[b] > 1 or not (linear := as_linear(b)):
        return None
    x, factor, offset = linear
    if offset or abs(factor) > 1 or not _is_moderate(factor):
        return None
    with coming_from(b.origin):
        scaled = p.unary(a, function="linear", a=factor)
    return remade(y, scaled, x)


def absorb_padding(y: Value, readers: Readers | None = None) -> Value | None:
    x, axes = y.inputs[0], (0, 1, 2, 3)
    if x.op == "transpose":
        x, axes = x.inputs[0], x.attributes["axes"]
    if y.op != "conv" or x.op != "pad" or x.attributes["value"]:
        return None
    added = [x.attributes["sides"][axis] for axis in axes]
    if any(map(any, added[:2])):
        return None
    pairs = zip(added[2:], y.attributes["sides"], strict=True)
    sides = tuple((outer[0] + inner[0], outer[1] + inner[1]) for outer, inner in pairs)
    return remade(y, p.transpose(x.inputs[0], axes=axes), *y.inputs[1:], sides=sides)


_RULES = {
    "batch_norm": (_batch_norm,),
    "binary": (_by_channel, _by_number),
    "conv": (absorb_padding,),
    "matmul": (_smaller_operand,),
    "softmax": (_by_number,),
    "unary": (_clamp, _by_number),
}
