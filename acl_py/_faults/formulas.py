"""Functions written out in ACL's plainer layers, for the values on which its own go wrong."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import ConvertPolicy, RoundingPolicy
from .._values.data_types import LARGEST_F32, STORAGE
from .._values.scalars import PixelValue
from .detours import activated, as_f32, convert, plain
from .planner import Steps

LEAST_NORMAL = 2.0**-126
_MOST_MULTIPLES = 2**16  # times an 8-bit piece of pi, this many is still exact
# erfc(z) = exp(-z*z) * (a1*t + ... + a5*t**5), t = 1 / (1 + p*z): Abramowitz and Stegun 7.1.26.
_ERFC_P, _ERFC_A = 0.3275911, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "ArithmeticAddition": (ConvertPolicy.SATURATE,),
    "ArithmeticSubtraction": (ConvertPolicy.SATURATE,),
    "PixelWiseMultiplication": (1.0, ConvertPolicy.SATURATE, RoundingPolicy.TO_ZERO),
}


class Term:
    """A tensor whose operators add steps."""

    def __init__(self, steps: Steps, operand: Operand) -> None:
        self.steps, self.operand = steps, operand

    def _constant(self, value: float) -> Term:
        return Term(self.steps, self.steps.constant(np.array([value]), self.operand))

    def layer(self, family: str, *others: Term | float) -> Term:
        operands = [(one if isinstance(one, Term) else self._constant(one)).operand for one in others]
        result = self.steps.temporary()
        self.steps.layer(family, self.operand, *operands, result, *_OPTIONS.get(family, ()))
        return Term(self.steps, result)

    def activation(self, function: str, a: float = 0, b: float = 0) -> Term:
        return Term(self.steps, activated(self.steps, self.operand, function, a, b))

    def linear(self, factor: float, term: float = 0) -> Term:
        return self.activation("LINEAR", factor, term)

    def polynomial(self, *coefficients: float) -> Term:
        """The highest power's comes first."""
        total = self.linear(*coefficients[:2])
        for coefficient in coefficients[2:]:
            total = total * self + coefficient
        return total

    def clamped(self, low: float, high: float) -> Term:
        return self.activation("LU_BOUNDED_RELU", high, low)

    def filled(self, value: float) -> Term:
        result = self.steps.temporary(self.operand)
        self.steps.layer("Fill", result, PixelValue(value))
        return Term(self.steps, result)

    def __add__(self, other: Term | float) -> Term:
        return self.layer("ArithmeticAddition", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.layer("ArithmeticSubtraction", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.layer("PixelWiseMultiplication", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.layer(
            "ArithmeticDivision" if self.steps.backend == "CL" else "ElementwiseDivision", other
        )

    def __rtruediv__(self, other: float) -> Term:
        return self._constant(other) / self

    def __abs__(self) -> Term:
        return self.activation("ABS")


def write(steps: Steps, output: Operand, formula: Callable[..., Term], *inputs: Operand) -> None:
    """Works `formula` out in F32."""
    result = formula(*[Term(steps, as_f32(steps, one)) for one in inputs])
    convert(steps, result.operand, output)


def own(x: Term) -> Term:
    """The layer that is being remedied."""
    result = plain(x.steps, x.operand)
    x.steps.native(input=x.operand, output=result)
    return Term(x.steps, result)


def reach(operand: Operand) -> float:
    """The largest magnitude that a quantized tensor can stand for."""
    limits, uniform = np.iinfo(STORAGE[operand.data_type]), operand.quantization.uniform()
    return uniform.scale * max(limits.max - uniform.offset, uniform.offset - limits.min)


def in_steps(size: float, operand: Operand) -> float:
    return size / operand.quantization.uniform().scale


def exp(x: Term) -> Term:
    return own(x.linear(0.5)).activation("SQUARE")


def rsqrt(x: Term) -> Term:
    return 1 / x.activation("SQRT")


def log(x: Term) -> Term:
    """A root is never denormal. (x - 1) / root is the logarithm near 1, and at 0, inf and below 0."""
    root = x.activation("SQRT")
    edge = (x - 1) / abs(root).clamped(0, LARGEST_F32)
    size = abs(edge)
    is_plain = size.layer("Equal", size.clamped(0.05, LARGEST_F32))
    return is_plain.layer("Select", own(root).linear(2), edge)


def log_of_normal(x: Term) -> Term:
    """Far cheaper, for positive normal numbers. Near 1 it takes two terms of the series."""
    step = x.linear(1, -1)
    return x.layer("Equal", x.clamped(0.975, 1.025)).layer("Select", step * step.linear(-0.5, 1), own(x))


def _parity(x: Term) -> Term:
    """0 for an even number, 0.5 for an odd one, and in between for a fraction."""
    half = x.linear(0.5)
    return abs(half - half.layer("RoundLayer"))


def sin(x: Term) -> Term:
    """Takes multiples of pi off, by Cody and Waite's method."""
    count, rest = x.linear(1 / math.pi).layer("RoundLayer"), math.pi
    finite = count + (count - count)  # NaN for inf
    advice = f"that counts multiples of pi, and on SVE there is no remedy beyond {_MOST_MULTIPLES} of them"
    x.steps.check_range(finite.operand, -_MOST_MULTIPLES, _MOST_MULTIPLES, advice, allows_nan=True)
    for bits in (8, 8, 8, 24):
        mantissa, exponent = math.frexp(rest)
        piece = math.ldexp(round(mantissa * 2**bits), exponent - bits)
        x, rest = x - count.linear(piece), rest - piece
    return own(x) * _parity(count).linear(-4, 1)


def power(x: Term, y: Term) -> Term:
    size = abs(x)
    scaled = size.layer("LogLayer") * y
    ones = scaled.filled(1)
    is_one = size.layer("Equal", 1).layer("LogicalOr", y.layer("Equal", 0))
    result = is_one.layer("Select", ones, scaled.layer("ExpLayer"))
    parity = _parity(y.clamped(-(2.0**25), 2.0**25))
    is_odd, is_negative = parity.layer("Equal", 0.5), x.layer("Less", 0)
    has_sign = is_negative.layer("LogicalOr", (1 / x).layer("Less", 0))  # -0 too
    result = has_sign.layer("LogicalAnd", is_odd).layer("Select", result.linear(-1), result)
    is_fraction = parity.layer("Equal", 0).layer("LogicalOr", is_odd).layer("LogicalNot")
    is_unreal = is_negative.layer("LogicalAnd", x.layer("Greater", -math.inf)).layer(
        "LogicalAnd", is_fraction
    )
    return is_unreal.layer("Select", ones.filled(math.nan), result)


def soft_relu(x: Term) -> Term:
    """max(x, 0) + log(1 + e) for e = exp(-|x|), by the series of 2 * atanh(e / (2 + e))."""
    small = abs(x).linear(-1).layer("ExpLayer")
    z = small / (small + 2)
    return x.activation("RELU") + z * (z * z).polynomial(2 / 9, 2 / 7, 2 / 5, 2 / 3, 2)


def gelu(x: Term) -> Term:
    t = 1 / abs(x).linear(_ERFC_P / math.sqrt(2), 1)
    tail = t * t.polynomial(*[one / 2 for one in _ERFC_A[::-1]]) * (x * x).linear(-0.5).layer("ExpLayer")
    return x * x.layer("Less", 0).layer("Select", tail, tail.linear(-1, 1))
