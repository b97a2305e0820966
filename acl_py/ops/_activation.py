"""Activation functions. On quantized values, scale= and zero_point= are those of the result."""

import math

from .._graph import primitives as p
from .._graph.types import require
from .._graph.value import Value
from .._values.scalars import as_real
from ._common import require_floats, reshaped, result_scale
from ._op import op, value
from ._typing import Data


def _curve(
    x: Value, function: str, scale: float | None = None, zero_point: int = 0, **numbers: float
) -> Value:
    require_floats(x, or_quantized=True)
    return p.unary(x, function=function, to=result_scale(x, scale, zero_point, needed=False), **numbers)


@op
def relu(input: Value) -> Value:
    """max(0, x)."""
    return _curve(input, "clamp", a=0, b=math.inf)


@op
def relu6(input: Value) -> Value:
    """min(max(0, x), 6)."""
    return _curve(input, "clamp", a=0, b=6)


@op
def leaky_relu(input: Value, negative_slope: float = 0.01) -> Value:
    """x above 0, and negative_slope * x below."""
    return _curve(input, "leaky_relu", a=as_real(negative_slope, "negative_slope"))


@op
def prelu(input: Value, weight: Data) -> Value:
    """x above 0, and weight * x below, with one weight or one for each channel."""
    slopes = value(weight)
    require_floats(input, slopes)
    fits = slopes.size == 1 or (input.ndim > 1 and slopes.shape == input.shape[1:2])
    require(fits, "weight must have one element, or one for each index of axis 1")
    shape = () if slopes.size == 1 else (-1, *[1] * (input.ndim - 2))
    return p.binary(input, reshaped(slopes, *shape), function="prelu")


@op
def elu(input: Value, alpha: float = 1.0) -> Value:
    """x above 0, and alpha * (exp(x) - 1) below."""
    return _curve(input, "elu", a=as_real(alpha, "alpha"))


@op
def sigmoid(input: Value) -> Value:
    """1 / (1 + exp(-x))."""
    return _curve(input, "sigmoid")


@op
def hardsigmoid(input: Value) -> Value:
    """relu6(x + 3) / 6."""
    require_floats(input)
    return _curve(_curve(input, "linear", a=1 / 6, b=0.5), "clamp", a=0, b=1)


@op
def tanh(input: Value) -> Value:
    """The hyperbolic tangent."""
    return _curve(input, "tanh")


@op
def softplus(input: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x is above the threshold."""
    require_floats(input)
    require(as_real(beta, "beta"), "beta cannot be 0")
    x = input if beta == 1 else input * beta
    y = _curve(x, "softplus") if beta == 1 else _curve(x, "softplus") / beta
    return y if as_real(threshold, "threshold") >= 15 else p.select(x > threshold, input, y)


@op
def mish(input: Value) -> Value:
    """x * tanh(softplus(x))."""
    return input * tanh(softplus(input))


@op
def hardswish(input: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """x * relu6(x + 3) / 6."""
    return _curve(input, "hardswish", scale, zero_point)


@op
def silu(input: Value, *, scale: float | None = None, zero_point: int = 0) -> Value:
    """x * sigmoid(x)."""
    return _curve(input, "silu", scale, zero_point)


@op
def gelu(
    input: Value, approximate: str = "none", *, scale: float | None = None, zero_point: int = 0
) -> Value:
    """x times the normal distribution function of x, or with approximate="tanh" the usual estimate of it."""
    require(approximate in ("none", "tanh"), f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _curve(input, "gelu" if approximate == "none" else "gelu_tanh", scale, zero_point)
