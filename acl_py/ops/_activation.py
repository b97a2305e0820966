"""Activation functions."""

from __future__ import annotations

import math

from .._generated.enums import ActivationFunction
from .._generated.options import ActivationLayerInfo
from .._graph.value import OUT, Value, compute
from ._common import in_memory_order, require, require_floats
from ._eager import Data, op

# erfc(z) = exp(-z*z) * (a1*t + ... + a5*t**5), t = 1 / (1 + p*z), within 1.5e-7: Abramowitz and Stegun
# 7.1.26.
_ERFC_P, _ERFC_A = 0.3275911, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def activate(x: Value, function: str, a: float = 0, b: float = 0) -> Value:
    require_floats(x, or_quantized=True)
    info = ActivationLayerInfo(ActivationFunction[function], a, b)
    return in_memory_order(x, lambda stored: compute("ActivationLayer", stored, OUT, info))


@op("input")
def relu(input: Data) -> Data:
    """max(0, x)."""
    return activate(input, "RELU")


@op("input")
def relu6(input: Data) -> Data:
    """min(max(0, x), 6)."""
    return activate(input, "BOUNDED_RELU", 6)


@op("input")
def leaky_relu(input: Data, negative_slope: float = 0.01) -> Data:
    """x above 0, and negative_slope * x below."""
    return activate(input, "LEAKY_RELU", negative_slope)


@op("input")
def elu(input: Data, alpha: float = 1.0) -> Data:
    """x above 0, and alpha * (exp(x) - 1) below."""
    require_floats(input)
    return activate(input, "ELU", alpha)


@op("input")
def sigmoid(input: Data) -> Data:
    """1 / (1 + exp(-x))."""
    return activate(input, "LOGISTIC")


@op("input")
def tanh(input: Data) -> Data:
    """The hyperbolic tangent."""
    return activate(input, "TANH", 1, 1)


@op("input")
def hardswish(input: Data) -> Data:
    """x * relu6(x + 3) / 6."""
    return activate(input, "HARD_SWISH")


@op("input")
def silu(input: Data) -> Data:
    """x * sigmoid(x)."""
    require_floats(input)
    if "SWISH" in ActivationFunction.__members__ and input.trace.backend == "NE":
        return activate(input, "SWISH", 1)
    return input * sigmoid(input)


@op("input")
def gelu(input: Data, approximate: str = "none") -> Data:
    """x times the normal distribution function of x, or with approximate="tanh" the usual estimate of it."""
    require(approximate in ("none", "tanh"), f"approximate must be 'none' or 'tanh', not {approximate!r}")
    require_floats(input)
    if approximate == "tanh":
        factor = 2 * math.sqrt(2 / math.pi)
        return input * sigmoid(input * activate(input * input, "LINEAR", factor * 0.044715, factor))
    if "GELU" in ActivationFunction.__members__:
        return activate(input, "GELU")
    # gelu(x) = relu(x) - |x| * erfc(|x| / sqrt(2)) / 2, and the second term vanishes well before |x| = 10.
    size = activate(activate(input, "ABS"), "BOUNDED_RELU", 10)
    t = 1 / activate(size, "LINEAR", _ERFC_P / math.sqrt(2), 1)
    series = activate(t, "LINEAR", _ERFC_A[4], _ERFC_A[3])
    for coefficient in _ERFC_A[2::-1]:
        series = series * t + coefficient
    bell = in_memory_order(size * size * -0.5, lambda stored: compute("ExpLayer", stored, OUT))
    return relu(input) - size * 0.5 * series * t * bell
