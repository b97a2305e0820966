"""Functions that ACL has no layer for, composed of those that it has.

Each keeps its relative accuracy near 0, by a polynomial, and has IEEE's values at the edges. Both sides of a
`where` run, so the side that is not taken gets a value that keeps ACL's layers on their quick paths.
"""

import functools
import math
from collections.abc import Callable

from .._graph.primitives.elementwise import odd_polynomial
from .._graph.value import Value
from ._arithmetic import where
from ._common import require_floats
from ._math import clip, cos, exp, floor, log, round, sin, sqrt
from ._op import op

# Of x, x**3 and so on. Each is the minimax fit of the relative error, which is under 2e-7, up to its bound.
_ASINH = (1, -0.166662881, 0.0748475851, -0.0426993335, 0.020121987)  # 1/2
_ATAN = (
    1,
    -0.333323916,
    0.199742141,
    -0.140413277,
    0.0996847295,
    -0.0602031281,
    0.0247340619,
    -4.8225339e-3,
)  # 1
_ATANH = (1, 0.333367417, 0.198179853, 0.169917765)  # 1/3
_SINH = (1, 0.16666716, 8.33028372e-3, 2.03721942e-4)  # 1
_TAN = (1, 0.333331416, 0.133392028, 0.0533773449, 0.0245529901, 2.9202729e-3, 9.50499957e-3)  # 0.79
_TANH = (1, -0.333332401, 0.133242366, -0.051430029)  # 1/4
# pi / 2 in parts. All but the last have 12 bits, so their products with a count of up to 2**12 are exact.
_QUARTER_TURN = (3216 * 2**-11, 4058 * 2**-23, 2594 * 2**-35, 2886 * 2**-50 + 2259 * 2**-65)


def _in_float32(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    @functools.wraps(function)
    def widened(x: Value) -> Value:
        require_floats(x)
        y: Value = function(x.astype("float32")).astype(x.dtype)
        return y

    return widened


def _doubled(coefficients: tuple[float, ...]) -> list[float]:
    """Those of 2 * f(x / 2)."""
    return [coefficient / 4**power for power, coefficient in enumerate(coefficients)]


@op
@_in_float32
def expm1(x: Value) -> Value:
    """exp(x) - 1."""
    twice_tanh = odd_polynomial(x, _doubled(_TANH))
    return where(abs(x) < 0.5, twice_tanh / (1 - twice_tanh * 0.5), exp(x) - 1)


@op
@_in_float32
def log1p(x: Value) -> Value:
    """log(1 + x)."""
    is_small = abs(x) < 0.5
    near = odd_polynomial(x / (x * 0.5 + 1), _doubled(_ATANH))
    return where(is_small, near, log(where(is_small, 2, x + 1)))


def _halved_powers(x: Value) -> tuple[Value, Value]:
    """exp(x) / 2 and exp(-x) / 2, which are finite a little further than exp(x) is."""
    root = exp(x * 0.5)
    return root * 0.5 * root, 0.5 / root / root


@op
@_in_float32
def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    rising, falling = _halved_powers(x)
    return where(abs(x) < 1, odd_polynomial(x, _SINH), rising - falling)


@op
@_in_float32
def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    rising, falling = _halved_powers(x)
    return rising + falling


@op
@_in_float32
def asinh(x: Value) -> Value:
    """The inverse of sinh."""
    size = clip(abs(x), 0.5)
    is_huge = size > 2**20  # the root is then the size itself, whose square might overflow
    total = where(is_huge, size, size + sqrt(size * size + 1))
    far = log(total) + is_huge.astype("float32") * math.log(2)
    return where(abs(x) < 0.5, odd_polynomial(x, _ASINH), where(x < 0, -far, far))


@op
@_in_float32
def acosh(x: Value) -> Value:
    """The inverse of cosh."""
    return asinh(sqrt((x - 1) * 0.5)) * 2


@op
@_in_float32
def atanh(x: Value) -> Value:
    """The inverse of tanh."""
    is_small = abs(x) < 1 / 3
    return where(is_small, odd_polynomial(x, _ATANH), log(where(is_small, 2, (1 + x) / (1 - x))) * 0.5)


@op
@_in_float32
def atan(x: Value) -> Value:
    """The inverse of tan."""
    is_steep = abs(x) > 1
    angle = odd_polynomial(where(is_steep, 1 / x, x), _ATAN)
    return where(is_steep, clip(x, -1, 1) * (math.pi / 2) - angle, angle)


@op
@_in_float32
def asin(x: Value) -> Value:
    """The inverse of sin."""
    return atan(x / sqrt((1 - x) * (1 + x)))


@op
@_in_float32
def acos(x: Value) -> Value:
    """The inverse of cos."""
    return atan(sqrt((1 - x) / (1 + x))) * 2


@op
@_in_float32
def tan(x: Value) -> Value:
    """The tangent, of radians."""
    quarters = round(x * (2 / math.pi)) + 0  # the sum is never -0, so the rest keeps the sign of a zero
    rest = x
    for part in _QUARTER_TURN:
        rest = rest - quarters * part
    slope, halves = odd_polynomial(rest, _TAN), quarters * 0.5
    near = where(floor(halves) == halves, slope, -1 / slope)
    is_near = abs(quarters) <= 2**12
    far = where(is_near, 1, x)
    sine = sin(far)
    # The first form of the cosine is accurate near its zeros, but 2 * x must not overflow.
    cosine = where(abs(far) < 2.0**127, sin(far * 2) / (sine * 2), cos(far))
    return where(is_near, near, sine / cosine)
