"""Functions written out in ACL's plainer layers, for the values on which its own go wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._values.data_types import LARGEST_F32
from .planner import Steps
from .term import Term

LEAST_NORMAL = 2.0**-126
_MOST_MULTIPLES = 2**16  # times an 8-bit piece of pi, this many is still exact
# erf(x) = tanh(x * p(x * x)) to 1e-6 of itself, for this p, fitted from 0 to 4, beyond which erf is 1.
ERF = (1.12837804, 0.102788725, -2.34641802e-4, -5.91385819e-4, 8.05630335e-5, -4.97898589e-6, 1.21093934e-7)
# So GELU's gate, (1 + erf(x / sqrt(2))) / 2, is sigmoid(x * q(x * x)) from -8 to 8, for this q.
GELU_GATE = tuple(math.sqrt(2) * factor / 2**power for power, factor in enumerate(ERF))


def _odd_polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """x * p(x * x), with the lowest power's coefficient first."""
    square = x * x
    total = square.linear(coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = total * square + coefficient
    return total * x


def gelu(x: Term) -> Term:
    return x * _odd_polynomial(x.clamped(-8, 8), GELU_GATE).activation("LOGISTIC")


def soft_relu(x: Term) -> Term:
    """max(x, 0) + log(1 + e) for e = exp(-|x|), by the series of 2 * atanh(e / (2 + e))."""
    small = abs(x).linear(-1).layer("ExpLayer")
    return x.activation("RELU") + _odd_polynomial(small / (small + 2), (2, 2 / 3, 2 / 5, 2 / 7, 2 / 9))


def log(x: Term) -> Term:
    """A root is never denormal. (x - 1) / root is the logarithm near 1, and at 0, inf and below 0."""
    root = x.activation("SQRT")
    edge = (x - 1) / abs(root).clamped(0, LARGEST_F32)
    size = abs(edge)
    return size.equals(size.clamped(0.05, LARGEST_F32)).select(root.native().linear(2), edge)


def log_of_normal(x: Term) -> Term:
    """Far cheaper, for positive normal numbers. Near 1 it takes two terms of the series."""
    step = x.linear(1, -1)
    return x.equals(x.clamped(0.975, 1.025)).select(step * step.linear(-0.5, 1), x.native())


def _parity(x: Term) -> Term:
    """0 for an even number, 0.5 for an odd one, and in between for a fraction."""
    half = x.linear(0.5)
    return abs(half - half.layer("RoundLayer"))


def sin(steps: Steps, x: Term) -> Term:
    """Takes multiples of pi off, by Cody and Waite's method."""
    count, rest = x.linear(1 / math.pi).layer("RoundLayer"), math.pi
    finite = count + (count - count)  # NaN for inf
    advice = f"that counts multiples of pi, and on SVE there is no remedy beyond {_MOST_MULTIPLES} of them"
    steps.check_range(finite, -_MOST_MULTIPLES, _MOST_MULTIPLES, advice, allows_nan=True)
    for bits in (8, 8, 8, 24):
        mantissa, exponent = math.frexp(rest)
        piece = math.ldexp(round(mantissa * 2**bits), exponent - bits)
        x, rest = x - count.linear(piece), rest - piece
    return x.native() * _parity(count).linear(-4, 1)


def power(x: Term, y: Term) -> Term:
    size = abs(x)
    scaled = size.layer("LogLayer") * y
    result = (size.equals(1) | y.equals(0)).select(scaled.filled(1), scaled.layer("ExpLayer"))
    parity = _parity(y.clamped(-(2.0**25), 2.0**25))
    is_odd, is_negative = parity.equals(0.5), x < 0
    has_sign = is_negative | (1 / x < 0)  # -0 too
    result = (has_sign & is_odd).select(result.linear(-1), result)
    is_fraction = (parity.equals(0) | is_odd).layer("LogicalNot")
    return (is_negative & (x > -math.inf) & is_fraction).select(result.filled(math.nan), result)
