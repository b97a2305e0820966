"""Looking back from a value at how it was made."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator

from ..value import Value, remade, scalar_of

Readers = Counter[Value]
LONGEST_PATTERN = 8  # no rule looks further back, so that a pass takes time in proportion to the graph


def does(x: Value, function: str) -> bool:
    return (
        x.op in ("unary", "binary", "reduce")
        and x.attributes["function"] == function
        and not x.attributes.get("clamp")
    )


def both_orders(x: Value, function: str) -> Iterator[tuple[Value, Value]]:
    if does(x, function):
        yield x.inputs[0], x.inputs[1]
        yield x.inputs[1], x.inputs[0]


def as_linear(x: Value) -> tuple[Value, float, float] | None:
    """(y, a, b) if x is a * y + b, in one step."""
    if not x.type.is_float:
        return None
    if does(x, "linear"):
        return x.inputs[0], x.attributes["a"], x.attributes["b"]
    for at, operand in enumerate(x.inputs if x.op == "binary" and not x.attributes["clamp"] else ()):
        number = scalar_of(x.inputs[1 - at])
        if number and math.isfinite(number) and operand.shape == x.shape:
            forms = {
                "add": (1, number),
                "multiply": (number, 0),
                "subtract": (-1, number) if at else (1, -number),
            }
            if form := (forms | {"divide": (1 / number, 0)} if not at else forms).get(
                x.attributes["function"]
            ):
                return operand, *form
    return None


def factors(x: Value, depth: int = 3) -> tuple[list[Value], float]:
    """The values and the number that x is the product of."""
    linear = as_linear(x)
    if depth and linear and not linear[2]:
        values, number = factors(linear[0], depth - 1)
        return values, number * linear[1]
    if depth and does(x, "multiply") and all(one.shape == x.shape for one in x.inputs):
        (first, a), (second, b) = (factors(one, depth - 1) for one in x.inputs)
        return first + second, a * b
    return [x], 1.0


def polynomial(y: Value, x: Value, depth: int = LONGEST_PATTERN) -> dict[int, float] | None:
    """The coefficients of y in x, by power."""
    if y is x or not depth:
        return {1: 1.0} if y is x else None
    if linear := as_linear(y):
        inner = polynomial(linear[0], x, depth - 1)
        return inner and {
            **{n: c * linear[1] for n, c in inner.items()},
            0: inner.get(0, 0) * linear[1] + linear[2],
        }
    if not (does(y, "square") or does(y, "multiply") or does(y, "add")):
        return None
    first = polynomial(y.inputs[0], x, depth - 1)
    second = first and polynomial(y.inputs[-1], x, depth - 1)
    if not first or not second:
        return None
    if does(y, "add"):
        return {n: first.get(n, 0) + second.get(n, 0) for n in {*first, *second}}
    return {
        n: sum(c * second.get(n - m, 0) for m, c in first.items())
        for n in range(max(first) + max(second) + 1)
    }


def is_polynomial(y: Value, x: Value, *coefficients: float) -> bool:
    found, wanted = polynomial(y, x), dict(enumerate(coefficients))
    return bool(
        found
        and all(math.isclose(found.get(n, 0), wanted.get(n, 0), rel_tol=1e-5) for n in {*found, *wanted})
    )


def behind_views(x: Value, readers: Readers) -> tuple[Value, Callable[[Value], Value]] | None:
    """What x is a reshape or transpose of, and how to see another value so. None if others read any of it."""
    views: list[Value] = []
    while readers[x] <= 1 and x.op in ("reshape", "transpose") and len(views) < LONGEST_PATTERN:
        views.append(x)
        x = x.inputs[0]

    def seen(value: Value) -> Value:
        for view in reversed(views):
            value = remade(view, value)
        return value

    return (x, seen) if readers[x] <= 1 else None
